"""The grammar and help of the command line, and the spelling of its options in messages."""

import argparse
from argparse import (
    SUPPRESS,
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    RawDescriptionHelpFormatter,
)
from functools import partial
from reprlib import repr as brief
from typing import Any, NoReturn
lazy from importlib.metadata import version

from .._checks import LARGEST_COUNT, Number
from .._words import Action, Words
from .parsing import (
    describe_answer_format,
    parse_number,
)

_EXAMPLES = """\
examples:
  pba-asktell run 0 3.3 --tol 0.001 --journal trip.jsonl -- ./probe --volts {x}
  pba-asktell run --over versions.txt --exit-code -- ./test-version {x}
  pba-asktell git v1.4 HEAD --setup make -- ./flaky-test
  pba-asktell fit sweep.csv --plot sweep.png

  pba-asktell start bench.jsonl 0 255 --step 1
  pba-asktell ask bench.jsonl
  pba-asktell tell bench.jsonl yes

With git and --exit-code, true means a failing command. In PowerShell, quote '{x}'.

exit codes: 0 done, 1 no threshold found, 2 error, 130 interrupted"""

_COMMANDS = {
    "run": "call a command for each level until the search is done",
    "git": "find the commit at which a command's failure rate, number or time changed",
    "fit": "estimate the threshold from a table of readings",
    "start": "create a journal, for the ask and tell commands",
    "ask": "print the next level to measure",
    "tell": "record an answer",
    "skip": "record that a level cannot be measured",
    "undo": "undo the last answer or skip",
    "status": "print the result so far",
    "plot": "draw the search into an image file",
}
_USAGE = {
    "run": "%(prog)s (LO HI | --over FILE) [options] -- COMMAND {x} ...",
    "git": "%(prog)s OLD NEW [--setup COMMAND] [--values | --time] [options] -- COMMAND ...",
    "fit": "%(prog)s TABLE [LO HI] [--by COLUMN] [--target N[,N...]] [--plot OUT.png] [options]",
    "start": "%(prog)s FILE (LO HI | --over FILE) [options]",
}
_MAX_JOB_COUNT = 256
_NAMES = {"lo": "LO", "hi": "HI", "increasing": "the direction"}
_NAMES |= {"items": "--over", "targets": "--target"}
_DIRECTIONS: dict[object, str] = {
    True: "the default direction (no --decreasing)",
    False: "--decreasing",
    None: "--either-direction",
}
_ACTIONS: dict[Action, str] = {
    "ask": "run `pba-asktell ask`",
    "name_level": "--x",
    "name_skip": "--x",
    "keep_readings": "--readings FILE",
    "find_window": "`pba-asktell run --window`",
}


def _parse_number_argument(text: str) -> Number:
    try:
        return parse_number(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _parse_seconds(text: str) -> Number:
    if not 0 < (seconds := _parse_number_argument(text)) < 1e9:
        raise ArgumentTypeError(f"must be a positive number of seconds, got {seconds}")
    return seconds


def _parse_count(maximum: int, text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= maximum):
        raise ArgumentTypeError(f"must be an integer from 1 to {maximum:,}, got {brief(text)}")
    return int(text)


def _parse_numbers(text: str) -> list[Number]:
    return [_parse_number_argument(part) for part in text.replace(",", " ").split()]


def _parse_number_or_list(text: str) -> Number | list[Number]:
    numbers = _parse_numbers(text)
    return numbers[0] if len(numbers) == 1 else numbers


def _parse_optional_number(text: str) -> Number | None:
    return None if text.strip().lower() in ("", "none") else _parse_number_argument(text)


def _parse_limits(text: str) -> list[Number | None]:
    return [_parse_optional_number(part) for part in text.split(",")]


def _parse_assignment(text: str) -> tuple[str, str]:
    key, separator, value = text.partition("=")
    if not (key and separator):
        raise ArgumentTypeError(f"must be KEY=VALUE, got {brief(text)}")
    return key, value


def _define_option(
    description: str, converter: Any = _parse_number_argument, metavar: Any = "N", **kwargs: Any
) -> dict[str, Any]:
    return {"help": description, "type": converter, "metavar": metavar, **kwargs}


def _define_flag(description: str, name: str, value: object = True) -> dict[str, Any]:
    return {"help": description, "action": "store_const", "dest": name, "const": value}


def _define_list(description: str) -> dict[str, Any]:
    return _define_option(description, _parse_numbers, nargs="+")


_RESPONSE_OPTIONS = {
    "target": _define_option(
        "find where P(true) crosses each of these (default: halfway; 0 with --values)",
        _parse_number_or_list,
        "N[,N...]",
    ),
    "floor": _define_option(
        "the lowest P(true), or its lower and upper bounds", _parse_number_or_list, "N[,N]"
    ),
    "ceiling": _define_option("the highest P(true)", _parse_number_or_list, "N[,N]"),
    "width": _define_option(
        "from 10%% to 90%% of the rise; 0 is a step", _parse_number_or_list, "N[,N]"
    ),
    "p": _define_option("the probability of a correct answer (default: learn the noise)"),
    "rates": _define_list("P(true) below and above the threshold, instead of --p"),
    "values": _define_flag("answers are numbers, not yes or no", "values"),
    "independent-trials": _define_flag(
        "the trials of a count are independent", "independent_trials"
    ),
    "decreasing": _define_flag("true answers, or high values, come below", "increasing", False),
    "either-direction": _define_flag("with --width 0: find any change", "increasing", None),
}
_LEVEL_OPTIONS = {
    "over": _define_option(
        "search a list, with one label a line; - is standard input", str, "FILE"
    ),
    "step": _define_option("only LO, LO + STEP, ... can be set"),
    "levels": _define_list("the levels that can be set, instead of --step"),
    "scale": {"choices": ("linear", "log"), "help": "default: linear"},
    "prior": _define_option("as in 0,1,3 4,1", _parse_numbers, ("EDGES", "DENSITIES"), nargs=2),
    "weights": _define_list(
        "with --over: a prior for each label being the first past the threshold"
    ),
}
_PRECISION_OPTIONS = {
    "tol": _define_option("stop once the interval's half-width is this small"),
    "rtol": _define_option("the same, as a fraction of the estimate"),
    "width-rtol": _define_option("and once the width is known to this relative tolerance"),
    "limits": _define_option(
        "pass or fail: is it between these? One may be none", _parse_limits, "LOW,HIGH"
    ),
    "confidence": _define_option("of the interval (default: 0.95)"),
}
_BUDGET_OPTIONS = {
    "max-readings": _define_option("the budget, or none (default: 1000)", _parse_optional_number),
    "move-cost": _define_option("what changing the level costs, counted in trials"),
    "resume": _define_flag("resume the journal if it exists", "resume"),
}
_DEVICE_OPTIONS = {
    "window": _define_flag("true answers lie inside a window: find both edges", "window"),
    "min-opening": _define_option("with --window: the narrowest (default: a 32nd of the range)"),
    "start": _define_option("the first level; move outward only in bounded steps", str, "LEVEL"),
    "metadata": _define_option(
        "store this in the journal, and require it on --resume; may be repeated",
        _parse_assignment,
        "KEY=VALUE",
        action="append",
    ),
}
_SEARCH_OPTIONS = (
    _RESPONSE_OPTIONS | _LEVEL_OPTIONS | _PRECISION_OPTIONS | _BUDGET_OPTIONS | _DEVICE_OPTIONS
)
_OPTIONS_BY_COMMAND = {
    "run": _SEARCH_OPTIONS,
    "start": _SEARCH_OPTIONS,
    "fit": _RESPONSE_OPTIONS | _LEVEL_OPTIONS | _PRECISION_OPTIONS,
    "git": _RESPONSE_OPTIONS
    | {name: _PRECISION_OPTIONS[name] for name in ("tol", "confidence")}
    | _BUDGET_OPTIONS,
}


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(
            epilog=_EXAMPLES,
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,
            **options,
        )

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


class _VersionAction(argparse.Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        print(parser.prog, version("pba-asktell"))
        parser.exit()


def parse_arguments(argv: list[str]) -> Namespace:
    name = argv[0] if argv else ""
    if name not in _COMMANDS:
        root_parser = _Parser(prog="pba-asktell", description="Find where a noisy yes/no flips.")
        root_parser.add_argument(
            "--version", action=_VersionAction, nargs=0, help="print the version"
        )
        choices = root_parser.add_subparsers(metavar="COMMAND", required=True)
        for command, description in _COMMANDS.items():
            choices.add_parser(command, help=description)
        root_parser.parse_args(argv[:1])
    separator_index = argv.index("--") if name in ("run", "git") and "--" in argv else len(argv)
    namespace = Namespace(name=name, command=argv[separator_index + 1 :])
    arguments = _build_parser(name).parse_intermixed_args(argv[1:separator_index], namespace)
    if name in ("run", "git"):
        _check_probe_options(arguments)
    return arguments


def _check_probe_options(arguments: Namespace) -> None:
    is_timed = getattr(arguments, "time", False)
    if is_timed and arguments.jobs > 1:
        raise ValueError("give --time or --jobs, not both: parallel calls distort the timings")
    if arguments.on_timeout != "stop" and arguments.timeout is None:
        raise ValueError(f"--on-timeout {arguments.on_timeout} needs --timeout SECONDS")
    policies = {"--on-crash": arguments.on_crash, "--on-timeout": arguments.on_timeout}
    for option, policy in policies.items():
        if policy == "fail" and (is_timed or "values" in arguments):
            raise ValueError(
                f"{option} fail gives no number for {'--time' if is_timed else '--values'}: "
                f"use {option} skip, or search for the failure by exit code"
            )


def _build_parser(name: str) -> ArgumentParser:
    parser = _Parser(
        prog=f"pba-asktell {name}", usage=_USAGE.get(name), description=_COMMANDS[name]
    )
    add = parser.add_argument
    match name:
        case "run":
            add("--journal", metavar="FILE", help="record every reading, to resume after a crash")
            add(
                "--exit-code",
                action="store_true",
                help="answer by exit code, not by the last line: 0 is false, a failure (1 to 124) "
                "is true, and 125 skips",
            )
        case "git":
            add("old", metavar="OLD", help="a commit before the change")
            add("new", metavar="NEW", help="a commit after it")
            add("--setup", metavar="COMMAND", help="a shell line to run after each checkout")
            add("--time", action="store_true", help="answer with the time that the command takes")
            for option, metavar, description in (
                ("--skip", "REVISIONS", "never test this commit, or this range A..B"),
                ("--path", "PATH", "search only the commits that change this path"),
            ):
                help_text = f"{description}; may be repeated"
                add(option, metavar=metavar, action="append", default=[], help=help_text)
        case "fit":
            add("table", metavar="TABLE", help="a CSV file or a journal; - is standard input")
            add("--plot", metavar="OUT.png", help="also draw the fit")
            add("--by", metavar="COLUMN[,COLUMN]", help="fit each group of rows on its own")
        case _:
            add("journal", metavar="FILE", help="the journal")
    if name in ("run", "git"):
        parse_job_count = partial(_parse_count, _MAX_JOB_COUNT)
        add("--jobs", **_define_option("calls at a time (default: 1)", parse_job_count, default=1))
        add(
            "--timeout", **_define_option("end a call that takes longer", _parse_seconds, "SECONDS")
        )
        for option, event in (
            ("--on-crash", "a signal, or an exit code that is not an answer"),
            ("--on-timeout", "a timeout"),
        ):
            add(
                option,
                choices=("fail", "skip", "stop"),
                default="stop",
                help=f"after {event}: record a failure (true), skip, or stop (the default)",
            )
    if name in ("run", "start"):
        add("--readings", metavar="FILE", help="begin with those of a journal or a table")
    if name in ("run", "start", "fit"):
        add("bounds", **_define_option("the range", metavar="LO HI", nargs="*"))
        add("--columns", metavar="LEVEL,ANSWER[,TRIALS]", help="the table's, by name or from 1")
        add("--failures", metavar="COLUMN", help="the table's count of false answers")
        parse_trials = partial(_parse_count, LARGEST_COUNT)
        add(
            "--trials",
            **_define_option("the trials behind each proportion or percentage", parse_trials),
        )
        add("--skip-missing", action="store_true", help="drop the rows that lack a value")
    if name == "tell":
        add(
            "answer",
            metavar="ANSWER",
            help=f"{describe_answer_format(False)}; with --values, a number",
        )
    if name in ("tell", "skip"):
        add("--x", help="the level, if it is not the one that was asked")
    if name == "ask":
        add("--unless-done", action="store_true", help="once done, print nothing and exit with 1")
    elif name == "plot":
        add("image", metavar="OUT.png", help="the image to write: PNG, SVG or PDF")
    else:
        add("--json", action="store_true", help="print the result as JSON")
    group = parser.add_argument_group("search options", argument_default=SUPPRESS)
    for option, definition in _OPTIONS_BY_COMMAND.get(name, {}).items():
        group.add_argument(f"--{option}", **definition)
    return parser


def get_search_options(arguments: Namespace) -> dict[str, Any]:
    """Return the options that were given, keyed by the parameter names of `Search`."""
    options = {}
    for option, definition in _SEARCH_OPTIONS.items():
        if (name := definition.get("dest", option.replace("-", "_"))) in arguments:
            value = getattr(arguments, name)
            is_list = definition.get("nargs") == "+"
            options[name] = [number for part in value for number in part] if is_list else value
    if options.pop("window", False):
        options.setdefault("min_opening", None)
    elif "min_opening" in options:
        raise ValueError("--min-opening needs --window")
    if "start" in options and "over" not in options:
        try:
            options["start"] = parse_number(arguments.start)
        except ValueError as error:
            raise ValueError(f"--start: {error}") from None
    if assignments := options.get("metadata"):
        options["metadata"] = dict(assignments)
        if len(options["metadata"]) < len(assignments):
            raise ValueError("--metadata gives a key twice")
    return options


def get_table_options(arguments: Namespace) -> dict[str, Any]:
    names = "columns", "failures", "trials", "skip_missing", "by"
    return {name: getattr(arguments, name, None) for name in names}


class CommandWords(Words):
    def option(self, name: str) -> str:
        return _NAMES.get(name) or "--" + name.replace("_", "-")

    def setting(self, name: str, value: object) -> str:
        if name == "increasing":
            return _DIRECTIONS[value]
        if value is True:
            return self.option(name)
        if value is False or (value is None and name != "max_readings"):
            return f"no {self.option(name)}"
        return f"{self.option(name)} {_format_value(value)}"

    def action(self, action: Action) -> str:
        return _ACTIONS[action]


def _format_value(value: object) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(_format_value, value)) if len(value) <= 6 else brief(tuple(value))
    return "none" if value is None else str(value)
