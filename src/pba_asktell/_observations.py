"""The validator of answers, and the store of observations that models and policy read."""

from array import array
from collections.abc import Awaitable
from numbers import Integral, Real
from reprlib import repr as brief
from typing import Any, Self, cast

import numpy as np

from ._checks import LARGEST, Column, are_counts, integer, number
from ._elementwise import Floats, Mask
from ._words import setting

_NO_ROWS = memoryview(array("d"))


def parse_answer(z: object, trials: object, is_numeric: bool) -> tuple[Any, int]:
    """Return `z` and `trials` as plain Python values, or raise an error that names the cause.

    A single yes/no answer becomes a bool, a count an int, and a numeric answer a float.
    """
    z, trial_count = _to_scalar(z), integer("trials", _to_integer(_to_scalar(trials)), 1)
    if is_numeric:
        return _parse_number(z, trial_count), 1
    if isinstance(z, bool | np.bool):
        if trial_count > 1:
            raise TypeError(f"z must be the number of true answers when trials={trials}, got {z}")
        return bool(z), 1
    if not isinstance(z := _to_integer(z), Integral):
        hint = _get_await_hint(z)
        if isinstance(z, Real):
            hint = (
                ": compare it with a limit, pass a count through int(), "
                f"or search on the numbers themselves with {setting('values', True)}"
            )
        raise TypeError(f"z must be a bool, an integer count or a Reading, got {brief(z)}{hint}")
    success_count = int(z)
    if not 0 <= success_count <= trial_count:
        hint = ": for a count, pass trials too" if trial_count == 1 and success_count > 1 else ""
        raise ValueError(f"z must be from 0 to trials={trial_count}, got {success_count}{hint}")
    return bool(success_count) if trial_count == 1 else success_count, trial_count


def are_valid_answers(z: Column, trials: Column, is_numeric: bool) -> Mask:
    """Return where `parse_answer` accepts the elements of two numeric arrays."""
    if z.dtype.kind not in ("iuf" if is_numeric else "biuf") or trials.dtype.kind not in "iuf":
        return np.zeros(z.shape, bool)
    is_valid: Mask
    if is_numeric:
        is_valid = (trials == 1) & (np.abs(z.astype(float)) <= LARGEST)
    elif z.dtype.kind == "b":
        is_valid = trials == 1
    else:
        is_valid = are_counts(trials, 1) & are_counts(z, 0) & (z <= trials)
    return is_valid


def _parse_number(z: object, trials: int) -> float:
    if trials > 1:
        raise ValueError(
            f"trials must be 1 with {setting('values', True)}, got {trials}: "
            "tell each number as a reading of its own"
        )
    is_bool = isinstance(z, bool | np.bool)
    if is_bool or not isinstance(z, Real):
        hint = ": tell the measurement itself, not a comparison" if is_bool else _get_await_hint(z)
        raise TypeError(f"z must be a number with {setting('values', True)}, got {brief(z)}{hint}")
    return float(number("z", z))


def _to_scalar(value: object) -> object:
    return value[()] if isinstance(value, np.ndarray) and not value.ndim else value


def _to_integer(value: object) -> object:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return int(value)
    return value


def _get_await_hint(z: object) -> str:
    return ": await it, or use pba_asktell.aio" if isinstance(z, Awaitable) else ""


class Observations:
    """The point, answer and trials of each reading, in the order of arrival.

    Answers are oriented by `Settings.orient`, so the response increases for every model.
    """

    __slots__ = ("_snapshot", "rows")

    def __init__(self) -> None:
        self.rows = array("d")  # Flat, because an append to it costs less than one to an ndarray.
        self._snapshot = _NO_ROWS

    def __len__(self) -> int:
        return len(self.rows) // 3

    def extend(self, points: Floats, answers: Floats, trials: Floats) -> None:
        self.rows.frombytes(np.column_stack((points, answers, trials)).tobytes())

    def get_columns(self, start: int = 0) -> Floats:
        """Return the points, the answers and the trials, from the reading at index `start`."""
        return np.frombuffer(self.rows[3 * start :]).reshape(-1, 3).T

    def get_prefix(self, count: int) -> Self:
        """Return a read-only snapshot. Snapshots and their columns share one copy of the rows."""
        if len(self._snapshot) < 3 * count:
            self._snapshot = memoryview(self.rows[: 3 * count]).toreadonly()
        prefix = type(self)()
        prefix.rows = cast("array[float]", self._snapshot[: 3 * count])
        return prefix


def keep_leading_bits(count: int, bits: int) -> int:
    """Round a number of observations down, for work that is repeated ever more rarely."""
    dropped = max(count.bit_length() - bits, 0)
    return count >> dropped << dropped
