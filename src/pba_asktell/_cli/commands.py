"""The subcommands that measure: `run`, and one step at a time."""

import os
from argparse import Namespace
from copy import copy
from dataclasses import asdict
from functools import partial
from typing import Any
lazy from tempfile import mkstemp

from .._base import SearchInternals
from .._config import take_rule
from .._errors import Skip
from .._journal.file import Journal
from .._plot import plot
from .._runner import run
from .._words import option
from .arguments import get_search_options, get_table_options
from .output import (
    EXIT_ERROR,
    EXIT_FOUND,
    EXIT_INTERRUPTED,
    EXIT_NOT_FOUND,
    REPORTED_ERRORS,
    RESUME_HINT,
    format_error,
    format_result,
    get_exit_code,
    open_progress_line,
    print_error,
    print_output,
    print_result,
    save_figure,
)
from .parsing import build_label_parser, parse_answer_text, parse_number
from .searches import AnySearch, build_search_factory, find_stored_class, load_search
lazy from .jobs import run_in_threads
lazy from .processes import AnswerSource, Probe, defer_signals, find_executable, supervise_processes
lazy from .table_columns import TableOptions
lazy from .tables import read_table


def execute_run(arguments: Namespace) -> int:
    command = arguments.command
    if not any("{x}" in word for word in command):
        raise ValueError(
            "give the command after --, with {x} where the level goes; in PowerShell, quote '{x}'"
        )
    if "{x}" not in command[0]:
        find_executable(command[0])
    if arguments.exit_code and "values" in arguments:
        raise ValueError("give --exit-code or --values, not both")
    search = create_search(arguments)
    source: AnswerSource = "value" if SearchInternals(search).settings.values else "answer"
    probe = Probe(
        command,
        "exit-code" if arguments.exit_code else source,
        arguments.timeout,
        on_crash=arguments.on_crash,
        on_timeout=arguments.on_timeout,
    )
    with defer_signals() as signals:  # A second Ctrl-C must not interrupt saving the readings.
        try:
            with (
                supervise_processes(signals, arguments.jobs) as supervisor,
                open_progress_line() as progress,
            ):
                oracle = partial(probe.measure_level, supervisor)
                if arguments.jobs == 1:
                    result = run(search, oracle, on_step=progress)
                else:
                    result = run_in_threads(search, oracle, arguments.jobs, progress)
        except KeyboardInterrupt:
            resume_hint = _prepare_resume(search, arguments.journal)
            print_result(format_result(search.result(), arguments.json))
            print_error(f"interrupted{resume_hint}")
            return EXIT_INTERRUPTED
        except REPORTED_ERRORS as error:
            print_error(format_error(error) + _prepare_resume(search, arguments.journal))
            return EXIT_ERROR
        print_result(format_result(result, arguments.json))
    return get_exit_code(search)


def _prepare_resume(search: AnySearch, journal: str | None) -> str:
    """Return how to resume. Without a `journal`, save the readings to a temporary one first."""
    if journal is not None:
        return RESUME_HINT
    if not search.history:
        return ""
    try:
        descriptor, recovery_path = mkstemp(prefix="pba-asktell-", suffix=".jsonl")
        os.close(descriptor)
        stored = search.to_dict()
        Journal(recovery_path).append([stored["header"], *stored["records"]])
    except REPORTED_ERRORS as error:
        return f". The readings could not be saved: {format_error(error)}"
    return f". The readings are saved: to resume, add --journal {recovery_path} --resume"


def execute_step(arguments: Namespace) -> int:
    search = (
        create_search(arguments) if arguments.name == "start" else load_search(arguments.journal)
    )
    match arguments.name:
        case "ask" if arguments.unless_done and search.done:
            return EXIT_NOT_FOUND
        case "ask":
            if search.pending is None:  # Try a copy, so that a failure to print opens no ask.
                print_output(str(copy(search).ask()))
                search.ask()
            else:
                print_output(str(search.pending))
        case "plot":
            save_figure(plot(search), arguments.image)
        case "status":
            print_output(format_result(search.result(), arguments.json))
            return get_exit_code(search)
        case _:
            with defer_signals():  # From here on, the exit code says whether it was recorded.
                _record_step(search, arguments)
                try:
                    print_result(format_result(search.result(), arguments.json))
                except REPORTED_ERRORS as error:
                    print_error(f"recorded, but there is no result to show: {format_error(error)}")
    return EXIT_FOUND


def _record_step(search: AnySearch, arguments: Namespace) -> None:
    if arguments.name == "undo":
        search.undo()
    elif arguments.name != "start":
        text = arguments.answer if arguments.name == "tell" else "skip"
        settings, level = SearchInternals(search).settings, arguments.x
        answer = parse_answer_text(text, settings.values)
        if level is not None:
            level = (build_label_parser(settings.items) if settings.items else parse_number)(level)
        if isinstance(answer, Skip):
            search.skip(level)
        else:
            search.tell(answer, x=level)


def create_search(arguments: Namespace) -> AnySearch:
    """Create or resume the search of `run` or `start`. Validate every input before writing."""
    options = get_search_options(arguments)
    path, resume = arguments.journal, options.pop("resume", False)
    table_options = get_table_options(arguments)
    if (
        names := [name for name in table_options if table_options[name]]
    ) and not arguments.readings:
        raise ValueError(f"{option(names[0])} needs --readings, the table that it describes")
    rule = take_rule(options)
    stored = read_stopping_rule(path) if resume and path else None
    rule = (stored or {}) | rule
    if stored and not (arguments.bounds or options.keys() - {"metadata"} or arguments.readings):
        search = load_search(path)
        if "metadata" in options:
            Journal(path).check_metadata(search.metadata, options["metadata"])
        search.set_stopping(**rule)
        return search
    factory = build_search_factory(arguments.bounds, options | rule)
    if not arguments.readings:
        return factory(journal=path, resume=resume)
    unjournaled = factory()
    settings = SearchInternals(unjournaled).settings
    values, labels = settings.values, settings.items
    table = read_table(arguments.readings, TableOptions(**table_options), values, labels)
    try:
        table.groups[()].add_to_search(unjournaled)
    except ValueError as error:
        raise ValueError(f"{arguments.readings}: {error}") from None
    if arguments.skip_missing:
        print_error(table.notes[-1])
    if path is None and not resume:
        return unjournaled
    initial_readings = list(unjournaled.history)
    history = load_search(path).history if stored else []
    if history and history[: len(initial_readings)] != initial_readings:
        raise ValueError(
            f"{path} did not begin with the readings of {arguments.readings}: "
            "resume it without --readings, or choose a new file"
        )
    search = factory(journal=path, resume=resume)
    if not history:
        search.tell_many(initial_readings)
    return search


def read_stopping_rule(path: str) -> dict[str, Any] | None:
    """Return the stopping options of the journal at `path`, if it exists, without replay."""
    state = (
        Journal(path).read(find_stored_class(path)._schema_type) if os.path.exists(path) else None
    )
    return state and asdict(state.rule)
