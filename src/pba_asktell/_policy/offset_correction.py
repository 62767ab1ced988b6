"""A source with an offset: what to ask for, so that the applied level is the selected one."""

from collections import deque
from math import inf
from statistics import median

from .._domain.axis import READ_BACK_MARGIN
from .._domain.domain import Domain

WINDOW_SIZE = 9  # readings: short enough to follow an offset that changes with level or time


class OffsetCorrection:
    def __init__(self, span: float) -> None:
        self._max_offset = READ_BACK_MARGIN * span
        self._read_backs: deque[tuple[int, float, float]] = deque(maxlen=WINDOW_SIZE)
        self._asked_range = inf, -inf

    def add_read_back(self, reading_count: int, asked: float, applied: float) -> None:
        self._read_backs.append((reading_count, asked, applied))
        self._asked_range = min(self._asked_range[0], asked), max(self._asked_range[1], asked)

    def estimate_reached_range(self, reading_count: int) -> tuple[float, float]:
        """Return the points that the outermost asks stand for, under the current correction."""
        offset = self.estimate_offset(reading_count)
        return self._asked_range[0] + offset, self._asked_range[1] + offset

    def estimate_offset(self, reading_count: int) -> float:
        """Return the median of applied less asked, or 0 unless most of the window agrees on it."""
        first = reading_count - WINDOW_SIZE
        errors = [applied - asked for count, asked, applied in self._read_backs if count > first]
        majority = WINDOW_SIZE // 2 + 1
        if len(errors) < majority:
            return 0.0
        offset = median(errors)
        agreeing_count = sum(abs(error - offset) < abs(offset) for error in errors)
        is_steady = agreeing_count >= max(majority, len(errors) - 1)
        return offset if is_steady and abs(offset) <= self._max_offset else 0.0

    def correct_points(
        self, points: list[float], reading_count: int, domain: Domain, move_cost: float
    ) -> list[float]:
        """Return the points to ask for. None of them is out of range."""
        if not self._read_backs:
            return points
        offset = self.estimate_offset(reading_count)
        fixed = {end: end for end in domain.outermost}  # An end must be reached exactly.
        count, asked, applied = self._read_backs[-1]
        if move_cost and count == reading_count:  # To stay is to ask for the same level again.
            fixed[domain.find_nearest(applied)] = domain.find_nearest(asked)
        return [
            fixed[point] if point in fixed else domain.find_nearest(point - offset)
            for point in points
        ]
