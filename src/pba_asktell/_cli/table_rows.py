"""The rows of a delimited table: its delimiter, its header and its data."""

import csv
from collections import Counter, deque
from collections.abc import Collection, Iterator
from itertools import filterfalse, islice
from typing import NamedTuple

from .table_cells import MISSING_WORDS, OUTCOME_WORDS, is_answer_word, is_numeric

DELIMITERS = "\t;,| "  # the first wins a tie
_SAMPLE_SIZE = 1000  # rows


class Row(NamedTuple):
    line: int
    cells: list[str]

    def get_cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class LineError(ValueError):
    def __init__(self, line: int, problem: object) -> None:
        super().__init__(f"line {line}: {problem}")


class TableRows:
    """Data rows are parsed again on each iteration, since a million of them are large."""

    def __init__(self, lines: list[str], labels: Collection[str]) -> None:
        self.lines, self._labels = lines, labels
        self.delimiter = max(DELIMITERS, key=self._count_data_rows)
        header_rows: deque[Row] = deque(maxlen=_SAMPLE_SIZE)
        for row in (rows := self._read_rows(self.delimiter)):
            if self._is_data_row(row):
                break
            header_rows.append(row)
        else:
            raise ValueError("no line has both a level and an answer")
        self.header_rows = list(header_rows)
        self.sample = [row, *islice(filterfalse(self._is_comment, rows), _SAMPLE_SIZE)]

    def __iter__(self) -> Iterator[Row]:
        first_line = self.sample[0].line
        rows = self._read_rows(self.delimiter)
        return (row for row in rows if row.line >= first_line and not self._is_comment(row))

    def iterate_aligned(self, header: Row) -> Iterator[Row]:
        """Yield the rows, and allow for a cell count that puts their numbers in other columns."""
        [(width, _)] = Counter(map(_count_to_last_number, self.sample)).most_common(1)
        max_width = max(width, len(header.cells))
        for row in self:
            is_long = self.delimiter == "," and len(row.cells) > max_width
            if is_long and _count_to_last_number(row) > max_width:
                raise LineError(
                    row.line, "it has more cells than the others: quote a decimal comma"
                )
            # Between spaces, nothing shows which cell is the empty one.
            is_short = self.delimiter == " " and len(row.cells) < width and "skip" not in row.cells
            yield Row(row.line, []) if is_short else row

    def move_header_row_to_data(self) -> None:
        self.sample.insert(0, self.header_rows.pop())

    def is_data(self, cell: str) -> bool:
        return is_numeric(cell) or cell in self._labels or is_answer_word(cell)

    def _is_data_row(self, row: Row) -> bool:
        """Words such as pass and fail also name columns, so they count only beside a level."""
        level_count = sum(is_numeric(cell) or cell in self._labels for cell in row.cells)
        return level_count > 1 or (level_count == 1 and any(map(_is_data_word, row.cells)))

    def _is_comment(self, row: Row) -> bool:
        return row.cells[0][:2] in ("#", "# ") and not self._is_data_row(row)

    def _is_data_line(self, line: str) -> bool:
        return self._is_data_row(Row(0, [c.strip('" \r\n') for c in line.split(self.delimiter)]))

    def _count_data_rows(self, delimiter: str) -> int:
        rows = islice(self._read_rows(delimiter, check_quotes=False), _SAMPLE_SIZE)
        return sum(map(self._is_data_row, rows))

    def _read_rows(self, delimiter: str, *, check_quotes: bool = True) -> Iterator[Row]:
        reader, start = csv.reader(self.lines, delimiter=delimiter, skipinitialspace=True), 0
        try:
            for cells in reader:
                end = reader.line_num
                # A quoted note may span lines, but not ones that look like further rows.
                is_multiline = check_quotes and end > start + 1
                if is_multiline and any(map(self._is_data_line, self.lines[start + 1 : end])):
                    raise LineError(start + 1, "a quote is not closed, so it hides the next rows")
                start = end
                if any(cells := list(map(str.strip, cells))):
                    yield Row(end, cells)
        except csv.Error as error:
            raise LineError(start + 1, f"{error}: check that each quote is closed") from None


def _count_to_last_number(row: Row) -> int:
    return max((count for count, cell in enumerate(row.cells, 1) if is_numeric(cell)), default=0)


def _is_data_word(cell: str) -> bool:
    word = cell.lower()
    return (
        word in OUTCOME_WORDS or word in MISSING_WORDS or (word.isalpha() and is_answer_word(word))
    )
