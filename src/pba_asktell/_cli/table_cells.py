"""The cells of a table: numbers in the table's notation, and answers as counts."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from math import inf
from reprlib import repr as brief
from typing import Literal

from .._checks import Number, number
from .._reading import Reading
from .parsing import BOOLEAN_WORDS, COUNT_PATTERN, parse_answer_text, parse_number

type Unit = Literal["counts", "proportions", "percentages"]
type NumberParser = Callable[[str], Number]

NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(?:\d(?:[.,'\s]?\d)*[.,]?|[.,]\d+)(?:[eE][-+]?\d+)?")
_PLAIN_DECIMAL = re.compile(r"-?\d+\.\d+(?:e[-+]\d+)?")
_OTHER_MARK = {",": ".", ".": ","}
_THOUSANDS = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{separators}'\s]\d{{3}})+(?:[{mark}]\d*)?")
    for mark, separators in _OTHER_MARK.items()
}
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # such as 1,250 and 1.250
_UNIT_PATTERNS: dict[Unit, re.Pattern[str]] = {
    "percentages": re.compile(r"(?<!\d)(?<!\d )%|(?<![a-z])(per ?cent(age)?|pct)s?(?![a-z])"),
    "proportions": re.compile(r"(?<![a-z])(proportion|fraction)s?(?![a-z])"),
    "counts": re.compile(r"^(hits|successes|counts?)$"),
}
_FLOAT32_ERROR = 1e-7
OUTCOME_WORDS = dict.fromkeys(("pass", "passed", "success", "correct"), True) | dict.fromkeys(
    ("fail", "failed", "failure", "incorrect"), False
)
MISSING_WORDS = {"--", "---", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"}
_MISSING_CELLS = MISSING_WORDS | {"", "-", "\N{EN DASH}", "\N{EM DASH}", ".", "?"}


def is_numeric(cell: str) -> bool:
    return bool(NUMBER.fullmatch(strip_percent_sign(cell)) or COUNT_PATTERN.fullmatch(cell))


def is_answer_word(cell: str) -> bool:
    return cell.lower() in BOOLEAN_WORDS or cell.lower() == "skip"


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING_CELLS


def strip_percent_sign(cell: str) -> str:
    return cell.removesuffix("%").rstrip()


class AmbiguousCellError(ValueError):
    def __init__(self, cell: str, problem: str) -> None:
        super().__init__(problem)
        self.cell = cell


def detect_decimal_mark(columns: Iterable[tuple[Iterable[str], bool]], delimiter: str) -> str:
    """Return one decimal mark for the whole table, so that 0,5 disambiguates 1,250.

    Each of `columns` is its cells, and whether they are counts.
    """
    ambiguous_cell, could_be_thousands = None, False
    for cells, are_counts in columns:
        first_ambiguous, has_three_digits = None, False
        for cell in cells:
            text = strip_percent_sign(cell)
            if _AMBIGUOUS_NUMBER.fullmatch(text):
                if are_counts and text == cell and not text.endswith("000"):
                    return _OTHER_MARK[text[-4]]
                first_ambiguous = first_ambiguous or cell
            elif (marks := re.findall("[.,]", text)) and NUMBER.fullmatch(text):
                return marks[-1] if marks.count(marks[-1]) == 1 else _OTHER_MARK[marks[-1]]
            has_three_digits = has_three_digits or bool(re.fullmatch(r"-?\d{3}", cell))
        if ambiguous_cell is None:
            ambiguous_cell, could_be_thousands = first_ambiguous, has_three_digits
    if ambiguous_cell is None:
        return "."
    text = strip_percent_sign(ambiguous_cell)
    # 900 beside 1,250 suggests thousands. Otherwise the mark that goes with the delimiter wins.
    if (mark := text[-4]) == "." and (delimiter == "," or not could_be_thousands):
        return mark
    if mark == "," and delimiter == ";" and not could_be_thousands:
        return mark
    raise AmbiguousCellError(
        ambiguous_cell,
        f"{text} could be {text.replace(mark, '')} or {float(text.replace(mark, '.')):g}: "
        "save the table with no thousands separators, or with another decimal place",
    )


def build_number_parser(mark: str) -> NumberParser:
    def parse_cell(cell: str) -> Number:
        if mark == "." and _PLAIN_DECIMAL.fullmatch(cell):  # the usual case, five times as fast
            return float(cell)
        normalized = cell.replace("\N{MINUS SIGN}", "-")
        if not NUMBER.fullmatch(normalized):
            raise ValueError(f"{brief(cell)} is not a number")
        if _THOUSANDS[mark].fullmatch(normalized):
            normalized = re.sub(rf"[^-\d{mark}]", "", normalized)
        elif _OTHER_MARK[mark] in normalized:
            raise ValueError(f"{brief(cell)} does not have the table's decimal mark, {mark!r}")
        return number("a cell", parse_number(normalized.replace(mark, ".")))

    return parse_cell


def find_named_unit(header_cells: Sequence[str]) -> Unit | None:
    """Return the unit that the header of the answers names, if any."""
    for unit, pattern in _UNIT_PATTERNS.items():
        if any(pattern.search(cell.lower()) for cell in header_cells):
            return unit
    return None


def detect_unit(
    cells: Collection[str], parse_value: NumberParser, trials: int | None, named_unit: Unit | None
) -> Unit:
    """Return the unit of the answers. `trials` is that of --trials."""
    if named_unit == "percentages" or any(cell.endswith("%") for cell in cells):
        return "percentages"
    numbers = set()
    for cell in cells:
        with suppress(ValueError):
            numbers.add(parse_value(cell))
    maximum, non_counts = max(numbers, default=inf), {value for value in numbers if value % 1}
    if maximum <= 1 and (non_counts or trials == 1):
        return "proportions"
    if named_unit or not trials or maximum > 100:
        return named_unit or "counts"
    non_counts |= {value for value in numbers if value > trials}
    are_percentages = all(_to_count(value, 100, trials) is not None for value in numbers)
    if len(non_counts) > 1:  # One may be a mistyped count.
        return "percentages"
    if maximum == 1 or (are_percentages and trials != 100 and maximum):
        other = "proportion" if maximum == 1 else "percent"
        raise ValueError(
            f"the answers could be counts of {trials} trials or "
            f"{'proportions' if maximum == 1 else 'percentages'}: "
            f"name their column 'hits' or '{other}' in a header"
        )
    return "counts"


def _to_count(value: Number, scale: int, trials: int) -> int | None:
    """Return the count for which `scale * count / trials` rounds to `value`, if there is one."""
    if not (trials and 0 <= value <= scale):
        return None
    count = round(value / scale * trials)
    exponent = int(Decimal(repr(value)).normalize().as_tuple().exponent)  # of the last digit
    rounding = 0.5 * 10.0 ** min(exponent, 0) + _FLOAT32_ERROR * scale
    return count if abs(scale * count / trials - value) <= rounding else None


def parse_count(cell: str, parse_value: NumberParser, hint: str = "") -> int:
    if (value := parse_value(cell)) % 1 or value < 0:
        raise ValueError(f"{cell} is not a count{hint}")
    return int(value)


def parse_answer_cell(
    cell: str, trials: int | None, parse_value: NumberParser, unit: Unit
) -> tuple[int, int]:
    """Return the true answers and the trials. `trials` is None if the table does not give it."""
    text = strip_percent_sign(cell)
    if not NUMBER.fullmatch(text):
        outcome = OUTCOME_WORDS.get(cell.lower())
        reading = parse_answer_text(cell, False) if outcome is None else Reading(outcome)
        assert isinstance(reading, Reading)
        if trials not in (None, reading.trials):
            raise ValueError(f"{cell!r} does not say how many of {trials} trials were true")
        return int(reading.z), reading.trials
    if text != cell or unit != "counts":
        scale = 1 if text == cell and unit == "proportions" else 100
        name = f"the {'proportion' if scale == 1 else 'percentage'} {cell}"
        if trials is None:
            raise ValueError(f"{name} needs its number of trials: add --trials N")
        if (count := _to_count(parse_value(text), scale, trials)) is None:
            raise ValueError(f"{name} is no count of {trials} trials: check it, and the trials")
        return count, trials
    hint = ": for proportions or percentages add --trials N, and for measurements --values"
    count, total = parse_count(cell, parse_value, hint), 1 if trials is None else trials
    if count > total:
        hint = "check this row, and that the columns are level, answer and trials"
        hint = "add a column of trials or --trials N" if trials is None else hint
        raise ValueError(f"{count} true answers in {total}: {hint}, or pass --values")
    return count, total
