"""Readings from a journal or a delimited table, by group."""

import re
from array import array
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import MutableSequence, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import compress
from os.path import isfile
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np

from .._channel import ChannelSearch
from .._checks import Level, Number
from .parsing import build_label_parser, open_text
from .searches import convert_if_integral, load_search
from .table_cells import (
    AmbiguousCellError,
    NumberParser,
    Unit,
    build_number_parser,
    detect_decimal_mark,
    detect_unit,
    find_named_unit,
    is_missing,
    parse_answer_cell,
    parse_count,
)
from .table_columns import Selection, TableOptions, select_columns
from .table_rows import LineError, TableRows

_MAX_TABLE_BYTES, _MAX_TABLE_LINES = 64 * 2**20, 1_000_000
_CACHE_SIZE = 2**16  # distinct cells


@dataclass(slots=True)
class Readings:
    """The readings of one group, in columns."""

    x: MutableSequence[Any]
    z: list[Any] = field(default_factory=list)
    trials: list[Any] = field(default_factory=list)
    lines: array[int] = field(default_factory=lambda: array("i"))  # empty for a journal
    error: str | None = None  # of the first invalid row

    def add_to_search(self, search: ChannelSearch[Any, Any]) -> None:
        if self.error:
            raise ValueError(self.error)
        try:
            levels = np.asarray(self.x) if isinstance(self.x, array) else self.x
            search.tell_many(self.z, x=levels, trials=self.trials)
        except (ValueError, TypeError) as error:
            raise ValueError(re.sub(r"^row (\d+)", self._describe_row, str(error))) from None

    def _describe_row(self, row: re.Match[str]) -> str:
        index = int(row[1])
        return f"line {self.lines[index]}" if self.lines else f"reading {index + 1}"

    def select_rows(self, mask: Sequence[bool]) -> Readings:
        x, z, trials = (list(compress(column, mask)) for column in (self.x, self.z, self.trials))
        return Readings(x, z, trials, array("i", compress(self.lines, mask)), self.error)

    def get_level_range(self) -> list[Number]:
        if str in set(map(type, self.x)):
            raise ValueError("the levels are labels: list them with --over")
        if not self.x or min(self.x) == max(self.x):
            raise ValueError("there are fewer than two different levels: give LO and HI")
        return convert_if_integral([min(self.x), max(self.x)])


class Table(NamedTuple):
    groups: dict[tuple[str, ...], Readings]  # Without --by, the only key is ().
    group_names: Sequence[str] = ()
    notes: Sequence[str] = ()  # how the table was read


def read_table(
    path: str, options: TableOptions, values: bool, labels: Sequence[Level] | None
) -> Table:
    if _is_journal(path):
        if any(options):
            raise ValueError(f"{path} is a journal, so the options for a table do not apply")
        history = load_search(path).history
        columns = ([getattr(reading, name) for reading in history] for name in ("x", "z", "trials"))
        return Table({(): Readings(next(columns), next(columns), next(columns))})
    given = {"--failures": options.failures, "--trials": options.trials, "--values": values}
    if len(names := [name for name in given if given[name]]) > 1:
        raise ValueError(f"give {names[0]} or {names[1]}, not both")
    # Only text can have other than ASCII in it. Distinct groups must not decode to one name.
    text = open_text(path, "a table", _MAX_TABLE_BYTES, _MAX_TABLE_LINES, "backslashreplace")
    try:
        with text:
            cells = _TableCells(text.readlines(), options, labels)
        return _parse_cells(cells, options, values, labels)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _is_journal(path: str) -> bool:
    if path == "-" or not isfile(path):  # A pipe can be read only once.
        return False
    with open(path, "rb") as file:
        return file.read(100).removeprefix(BOM_UTF8).lstrip().startswith(b'{"')


class _TableCells:
    """The text of the selected columns. Equal cells are one object."""

    def __init__(
        self, lines: list[str], options: TableOptions, labels: Sequence[Level] | None
    ) -> None:
        rows = TableRows(lines, set(map(str, labels or ())))
        self.selection = selection = select_columns(rows, options)
        self.delimiter = rows.delimiter
        answer_column, header_line = selection.columns[1], selection.header.line
        self.named_unit = find_named_unit(
            [r.get_cell(answer_column) for r in rows.header_rows if r.line >= header_line > 0]
        )
        indices = selection.columns + selection.group_columns
        self.lines, intern = array("i"), lru_cache(_CACHE_SIZE)(str)
        self.columns: list[list[str]] = [[] for _ in indices]
        for row in rows.iterate_aligned(selection.header):
            if row.get_cell(answer_column).lower() != "skip":
                self.lines.append(row.line)
                for column, index in zip(self.columns, indices, strict=True):
                    column.append(intern(row.get_cell(index)))

    def detect_notation(self, numeric: Sequence[int], counts: Sequence[int]) -> NumberParser:
        """`numeric` and `counts` are indices into `columns`."""
        columns = ((dict.fromkeys(self.columns[n]), n in counts) for n in numeric)
        try:
            return build_number_parser(detect_decimal_mark(columns, self.delimiter))
        except AmbiguousCellError as error:
            column = next(self.columns[n] for n in numeric if error.cell in self.columns[n])
            raise LineError(self.lines[column.index(error.cell)], error) from None


def _parse_cells(
    cells: _TableCells, options: TableOptions, values: bool, labels: Sequence[Level] | None
) -> Table:
    role_count, unit = len(cells.selection.columns), cells.named_unit or "counts"
    counts = [2] if values or options.trials or unit != "counts" else [1, 2]
    parse_value = cells.detect_notation(range(bool(labels), role_count), counts)
    if values or options.failures or not (options.trials or role_count == 3):
        unit = "counts"
    else:
        unit = detect_unit(set(cells.columns[1]), parse_value, options.trials, cells.named_unit)
    cache = lru_cache(_CACHE_SIZE)
    parse_level = cache(build_label_parser(labels) if labels else parse_value)
    parse_answer = cache(partial(_parse_answer, options, values, parse_value, unit))
    # An array holds a million levels in a quarter of the memory of a list.
    groups = defaultdict[tuple[str, ...], Readings](lambda: Readings([] if labels else array("d")))
    skipped_count = 0
    for line, row in zip(cells.lines, zip(*cells.columns, strict=True), strict=True):
        key = row[role_count:]
        if not all(key):  # The row belongs to no group, so it is an error of the table.
            if not options.skip_missing:
                raise LineError(line, _describe_missing(""))
            skipped_count += 1
            continue
        readings = groups[key]
        try:
            x, (z, trials) = parse_level(row[0]), parse_answer(*row[1:role_count])
        except ValueError as error:
            missing = next(filter(is_missing, row[:role_count]), None)
            if missing is not None and options.skip_missing:
                skipped_count += 1
                continue
            failure = LineError(line, error if missing is None else _describe_missing(missing))
            if not key:
                raise failure from None
            readings.error = readings.error or str(failure)
            continue
        readings.x.append(x)
        readings.z.append(z)
        readings.trials.append(trials)
        readings.lines.append(line)
    if not groups:
        groups[("",) * len(cells.selection.group_columns)] = Readings([])
    notes = [_describe_columns(cells.selection, options, unit)]
    if options.skip_missing:
        notes.append(f"rows dropped for missing values: {skipped_count:,} of {len(cells.lines):,}")
    header, group_columns = cells.selection.header, cells.selection.group_columns
    return Table(groups, [header.get_cell(n) or str(n + 1) for n in group_columns], notes)


def _parse_answer(
    options: TableOptions,
    values: bool,
    parse_value: NumberParser,
    unit: Unit,
    answer: str,
    third_cell: str | None = None,
) -> tuple[Number, int]:
    trials = options.trials
    if options.failures and third_cell is not None:
        trials = parse_count(answer, parse_value) + parse_count(third_cell, parse_value)
    elif third_cell is not None:
        trials = parse_count(third_cell, parse_value, " of trials: choose with --columns")
    if values:
        return parse_value(answer), 1 if trials is None else trials
    return parse_answer_cell(answer, trials, parse_value, unit)


def _describe_missing(cell: str) -> str:
    problem = f"{cell!r} is a missing value" if cell else "a cell is empty"
    return f"{problem}: to drop such rows, add --skip-missing"


def _describe_columns(selection: Selection, options: TableOptions, unit: Unit) -> str:
    def format_source(column: int) -> str:
        name = selection.header.get_cell(column)
        return brief(name) if name else f"column {column + 1}"

    roles = "level", "answer", "failures" if options.failures else "trials"
    parts = [f"{r} from {format_source(n)}" for r, n in zip(roles, selection.columns, strict=False)]
    if options.trials or unit != "counts":
        parts[1] += f" as {unit}" + (f" of {options.trials} trials" if options.trials else "")
    return ", ".join(parts + [f"groups from {format_source(n)}" for n in selection.group_columns])
