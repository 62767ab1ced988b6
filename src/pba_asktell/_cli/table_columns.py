"""The columns of a table that hold the level, the answer, the trials and the groups."""

import csv
from reprlib import repr as brief
from typing import NamedTuple

from .table_cells import OUTCOME_WORDS, is_missing
from .table_rows import DELIMITERS, LineError, Row, TableRows

_LEVEL_NAMES = "x", "level"
_ANSWER_NAMES = "z", "answer", "hits", "successes"
_TRIALS_NAMES = "trials", "n", "n_trials", "ntrials", "total"
_NAMES_BY_ROLE = _LEVEL_NAMES, _ANSWER_NAMES, _TRIALS_NAMES


class TableOptions(NamedTuple):
    """The command-line options that describe a table."""

    columns: str | None
    failures: str | None
    trials: int | None
    skip_missing: bool
    by: str | None


class Selection(NamedTuple):
    columns: list[int]  # the level, the answer, and any trials or failures
    group_columns: list[int]
    header: Row


def select_columns(rows: TableRows, options: TableOptions) -> Selection:
    """Also moves invalid first readings from the header of `rows` to its data."""
    _reclaim_readings(rows, [0, 0])
    is_ambiguous, header_rows = _align_header(rows), rows.header_rows
    if is_ambiguous:
        given = ",".join(filter(None, (options.columns, options.failures, options.by)))
        if not (options.columns and given.replace(",", "").isdecimal()):
            raise LineError(
                header_rows[-1].line,
                "the header lacks a name, so the first column may be row numbers: name every "
                "column, quote any decimal commas, or select by number, as in --columns 2,3",
            )
        header_rows.clear()
    groups = _find_columns(options.by, header_rows)
    failures = [] if options.failures is None else [_find_column(options.failures, header_rows)]
    role_count = 2 if failures or options.trials else 3
    if options.columns is not None:
        columns = _find_columns(options.columns, header_rows)
        if not 2 <= len(columns) <= role_count:
            other = "--failures" if failures else "--trials"
            forms = " or LEVEL,ANSWER,TRIALS" if role_count == 3 else f" with {other}"
            raise ValueError(f"--columns takes LEVEL,ANSWER{forms}, got {options.columns}")
    else:
        columns = _infer_columns(rows, failures + groups, role_count)
    selected = [*columns, *failures, *groups]
    if repeated := [column for column in selected if selected.count(column) > 1]:
        raise ValueError(f"column {repeated[0] + 1} is selected twice: give each role its own")
    _reclaim_readings(rows, columns)
    return Selection(columns + failures, groups, _find_header(header_rows, selected))


def _reclaim_readings(rows: TableRows, columns: list[int]) -> None:
    """An invalid first reading must be reported, and not pass for a header or a title."""
    while rows.header_rows:
        row = rows.header_rows[-1]
        level, answer = map(row.get_cell, columns[:2])
        names = _find_names(row)  # The name n is also an answer.
        is_level = rows.is_data(level) and level not in names
        # A word such as pass is also a name, unless another row can be the header.
        has_other_header = any(len(r.cells) == len(row.cells) for r in rows.header_rows[-2:-1])
        is_outcome = answer.lower() in OUTCOME_WORDS and (has_other_header or is_missing(level))
        is_reading = is_level or ((rows.is_data(answer) or is_outcome) and not names)
        if not is_reading or len(row.cells) != len(rows.sample[0].cells):
            return
        rows.move_header_row_to_data()


def _split_header(rows: TableRows) -> None:
    """Remove NumPy's comment mark. NumPy writes a header as it is given, with any delimiter."""
    (line, cells), column_count = rows.header_rows[-1], len(rows.sample[0].cells)
    text = rows.lines[line - 1].strip()
    if (is_comment := text.startswith("#")) and len(cells) > column_count - (cells[0] != "#"):
        cells[:1] = filter(None, [cells[0][1:].strip()])
    if is_comment or len(cells) != column_count:
        for delimiter in DELIMITERS if is_comment else DELIMITERS.strip(" "):  # Words are a title.
            names = list(filter(None, map(str.strip, text.lstrip("#").split(delimiter))))
            if delimiter != rows.delimiter and len(names) == column_count:
                cells[:] = names
                return


def _align_header(rows: TableRows) -> bool:
    """Add the cell that R omits above its row names, and pandas between spaces.

    Return whether the header lacks a name that may be that of the first or of the last column.
    """
    if not rows.header_rows:
        return False
    _split_header(rows)
    header, first = rows.header_rows[-1], rows.sample[0]
    name_count, first_column = len(header.cells), [row.cells[0] for row in rows.sample]
    long_count = sum(
        len(row.cells) == name_count + 1 and row.cells[-1] != "" for row in rows.sample
    )
    if name_count < 2 or 2 * long_count < len(rows.sample):  # A truncated row must not decide it.
        return False
    header_text, first_text = rows.lines[header.line - 1], rows.lines[first.line - 1]
    numbers = list(map(str, range(len(first_column) + 1)))
    is_numbered = first_column == numbers[1:]
    is_indexed = first_column == numbers[:-1] and header_text.startswith(" ")
    is_quoted = first_text.startswith('"') and first_text.count('"') < 2 * len(first.cells)
    if name_count == 2:  # This may also be a title above three columns.
        has_row_names = is_indexed or (is_quoted and first_column[0].isdecimal())
    else:
        has_row_names = is_indexed or is_quoted or is_numbered
    if has_row_names:
        header.cells.insert(0, "")
    return not has_row_names and (name_count > 2 or is_numbered or bool(_find_names(header)))


def _infer_columns(rows: TableRows, excluded: list[int], role_count: int) -> list[int]:
    """Select by known names, or else by position."""
    rows_by_pattern: dict[tuple[bool, ...], Row] = {}
    for row in rows:
        rows_by_pattern.setdefault(tuple(map(bool, row.cells)), row)
    filled = sorted({n for row in rows_by_pattern for n, has_text in enumerate(row) if has_text})
    full_rows = [row for row in rows.header_rows if len(row.cells) == len(rows.sample[0].cells)]
    header = _find_header(rows.header_rows, filled[-2:])
    header = header if header.cells else _find_header(full_rows, filled[-1:])
    keys = Row(0, [cell.casefold() for cell in header.cells])
    if keys.cells[:1] == [""] and all(keys.cells[1:]) and len(filled) == len(keys.cells) > 2:
        filled = filled[1:]  # the row numbers that pandas and R write
    total_count, filled = len(filled), [column for column in filled if column not in excluded]
    named = [[n for n in filled if keys.get_cell(n) in names] for names in _NAMES_BY_ROLE]
    named[2] = [n for n in named[2] if keys.get_cell(n) == "trials"] or named[2]
    is_named = all(len(found) == 1 for found in named[:role_count])
    if is_named and not any(named[role_count:]):
        return [column for [column] in named[:role_count]]
    if not 2 <= len(filled) <= role_count:
        widest = max(rows_by_pattern.values(), key=lambda row: sum(map(bool, row.cells)))
        raise LineError(
            widest.line,
            f"there are {total_count} columns: choose with --columns "
            f"LEVEL,ANSWER{'[,TRIALS]' * (role_count == 3)}, by name or by number, "
            "or name a column of groups with --by",
        )
    if len(filled) == 3 and keys.cells and len(named[2]) != 1:
        raise _build_third_column_error(header, filled)
    # A lone x or z may as well be a coordinate, and a lone level that of a signal.
    found = [keys.get_cell(n) for columns in named for n in columns]
    is_positional = role_count == 3 and found in (["x"], ["z"], ["level"])
    columns = filled if is_positional else _order_columns(filled, named)
    if role_count == 2 and columns[1] in named[2]:
        raise LineError(
            header.line,
            f"column {columns[1] + 1} is named as the trials, but would be the true answers: "
            "choose with --columns LEVEL,ANSWER,TRIALS",
        )
    return columns


def _find_header(header_rows: list[Row], columns: list[int]) -> Row:
    """Return the last row that fills `columns`. One with known names precedes one of units."""
    rows = [row for row in reversed(header_rows) if all(map(row.get_cell, columns))]
    return max(rows, key=lambda row: bool(_find_names(row)), default=Row(0, []))


def _find_names(row: Row) -> set[str]:
    return {cell for cell in row.cells if any(cell.casefold() in n for n in _NAMES_BY_ROLE)}


def _build_third_column_error(header: Row, columns: list[int]) -> LineError:
    level, answer, third = (column + 1 for column in columns)
    return LineError(
        header.line,
        f"the meaning of column {third}, {brief(header.get_cell(columns[2]))}, is not known. "
        f"For trials, add --columns {level},{answer},{third}; for false answers, --failures "
        f"{third}; to ignore it, --columns {level},{answer}. For a column of groups, add --by",
    )


def _order_columns(columns: list[int], named: list[list[int]]) -> list[int]:
    """Give each named column its role, and the other roles to the rest in order."""
    by_role = {role: found[-1] for role, found in enumerate(named[: len(columns)]) if found}
    others = (column for column in columns if column not in by_role.values())
    return [by_role[role] if role in by_role else next(others) for role in range(len(columns))]


def _find_columns(names: str | None, header_rows: list[Row]) -> list[int]:
    cells = next(csv.reader([names or ""]), [])
    return [_find_column(name.strip(), header_rows) for name in cells]


def _find_column(name: str, header_rows: list[Row]) -> int:
    for row in reversed(header_rows):
        found = [n for n, cell in enumerate(row.cells) if cell.casefold() == name.casefold()]
        if len(found) > 1:
            raise LineError(row.line, f"{len(found)} columns are named {name!r}: give its number")
        if found:
            return found[0]
    if name.isdecimal() and int(name) > 0:
        return int(name) - 1
    known = (
        f"the header has {brief(header_rows[-1].cells)}" if header_rows else "there is no header"
    )
    raise ValueError(f"no column is named {name!r}: {known}, and numbers count from 1")
