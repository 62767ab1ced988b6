"""Where the readings show a window, without a model of its edges.

A reading scores its z-score against the target, so true answers are positive. The window is the
run of levels with the largest total score. A reading belongs to the level that was asked for, since
only that level can be measured again.
"""

from collections import Counter, deque
from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from ..._checks import Level
from ..._config import Settings
from ..._domain.axis import READ_BACK_MARGIN, Axis
from ..._domain.domain import Domain
from ..._domain.levels import SLACK, Steps
from ..._elementwise import Floats, Indices, Mask
from ..._observations import Observations
from ..._reading import Entry, get_asked_level
from ..estimate import compute_default_tolerance
from ..parameters import PARAMETERS

_LEVELS_PER_OPENING = 2  # so that one wrong answer hides no window, and one level is off its edges
_MAX_MISS_COUNT = 3


class Location(NamedTuple):
    split: float | None  # a point inside the window, if one is found
    probe: Level | None  # a level to measure before any other


class LevelScores(NamedTuple):
    """An entry for each distinct level that was asked for, in ascending order."""

    asked_points: Floats
    applied_points: Floats  # of its first reading
    first_indices: Indices
    scores: Floats


class WindowScan:
    def __init__(self, settings: Settings, axis: Axis, min_opening: float | None) -> None:
        self._settings, self._axis, self._domain = settings, axis, Domain(axis)
        self.min_opening = _resolve_min_opening(axis, min_opening)
        self._rows = Observations()  # the asked point, the applied point and the score
        self._asked_levels: list[Level] = []
        self._skipped: list[float] = []
        self._miss_counts: Counter[float] = Counter()
        self._scores: LevelScores | None = None

    def extend(self, entries: Sequence[Entry]) -> None:
        axis, rate = self._axis, self._settings.crossing_rate
        max_score = PARAMETERS.max_reading_score
        for entry in entries:
            level, z, trials = entry
            asked = applied = axis.get_point(level)
            if not trials:
                self._exclude(applied)
                continue
            requested = axis.get_point(get_asked_level(entry))
            if abs(requested - applied) <= READ_BACK_MARGIN * (axis.end - axis.start):
                level, asked = get_asked_level(entry), requested
            else:  # The caller chose another level or, if that recurs, cannot reach this one.
                self._miss_counts[requested] += 1
                if self._miss_counts[requested] == _MAX_MISS_COUNT:
                    self._exclude(requested)
            excess = self._settings.to_successes(z) - rate * trials
            score = excess / (trials * rate * (1.0 - rate)) ** 0.5
            self._rows.rows.fromlist([asked, applied, min(max(score, -max_score), max_score)])
            self._asked_levels.append(level)
            self._scores = None

    def _exclude(self, point: float) -> None:
        self._skipped.append(point)
        self._domain.exclude(point, compute_default_tolerance(self._domain, point))

    def _get_scores(self) -> LevelScores:
        if self._scores is None:
            asked, applied, scores = self._rows.get_columns()
            points, first, indices = np.unique(asked, return_index=True, return_inverse=True)
            self._scores = LevelScores(points, applied[first], first, np.bincount(indices, scores))
        return self._scores

    def _select_probe(self, is_suspect: Mask) -> Level | None:
        """Return the measurable suspect level that is nearest to a verdict."""
        levels = self._get_scores()
        [indices] = is_suspect.nonzero()
        for index in indices[(-np.abs(levels.scores[indices])).argsort(kind="stable")].tolist():
            if self._domain.find_nearest(point := levels.asked_points.item(index)) == point:
                return self._asked_levels[int(levels.first_indices[index])]
        return None

    # The window

    def locate_window(self) -> Location:
        axis = self._axis
        points, applied_points, first_indices, scores = self._get_scores()
        sums = np.cumulative_sum(scores, include_initial=True)
        gains = sums - np.minimum.accumulate(sums)
        if gains[stop := gains.argmax()] < PARAMETERS.window_score:
            return Location(None, self._select_probe(scores > 0.0))
        first, last = points[stop - sums[stop::-1].argmin()], points[stop - 1]
        middle = float(0.5 * (first + last))
        center = self._domain.find_nearest(middle)
        radius = max(0.25 * (last - first), abs(center - middle)) + axis.get_resolution(middle)
        [central] = ((np.abs(points - middle) <= radius) & (scores > 0.0)).nonzero()
        if not len(central):
            return Location(center, axis.find_nearest_level(center))
        # The earliest, so that the split seldom moves.
        index = central[first_indices[central].argmin()]
        split = self._domain.find_nearest(applied_points.item(index))
        # At an end, this level is all the evidence that the window reaches it.
        is_unconfirmed = split in axis.support and scores[index] < PARAMETERS.certain_score
        return Location(split, self._select_probe((points == points[index]) & is_unconfirmed))

    def find_contradiction(
        self, outer: Sequence[float], inner: Sequence[float]
    ) -> tuple[Level | None, bool]:
        """Return a level that is true outside `outer` or false inside `inner`, and if certainly."""
        _, points, first_indices, scores = self._get_scores()
        is_outside = (points < outer[0]) | (outer[1] < points)
        is_inside = (inner[0] < points) & (points < inner[1])
        is_suspect = is_outside & (scores > 0.0) | is_inside & (scores < 0.0)
        if (is_certain := is_suspect & (np.abs(scores) >= PARAMETERS.certain_score)).any():
            return self._asked_levels[first_indices[is_certain.argmax()]], True
        return self._select_probe(is_suspect), False

    def find_unmeasured_level(self, point: float) -> Level | None:
        """Return the level nearest `point`, unless one about as near was measured."""
        nearest = self._domain.find_nearest(point)
        radius = max(abs(nearest - point), compute_default_tolerance(self._domain, point))
        is_measured = np.abs(self._get_scores().asked_points - point) <= radius * (1.0 + SLACK)
        return None if is_measured.any() else self._axis.find_nearest_level(nearest)

    # The grid, from coarse to fine

    @cached_property
    def _grid(self) -> tuple[Floats, Indices, Indices]:
        """Return the points, their ranks in time, and the false answers that each one needs."""
        axis, domain = self._axis, Domain(self._axis)
        gap_count = ceil(_LEVELS_PER_OPENING * (axis.end - axis.start) / self.min_opening - SLACK)
        points = np.linspace(axis.start, axis.end, gap_count + 1)
        if axis.levels is not None:
            points = np.array(list(map(domain.find_nearest, points.tolist())))
        points, counts = np.unique(points, return_counts=True)
        return points, _rank_by_bisection(len(points)), counts.clip(max=_LEVELS_PER_OPENING)

    def _sum_by_grid_point(
        self, points: Sequence[float] | Floats, weights: Floats | None
    ) -> Floats:
        grid = self._grid[0]
        indices = (0.5 * (grid[1:] + grid[:-1])).searchsorted(points)
        return np.bincount(indices, weights, len(grid)).astype(float)

    def _find_skipped(self) -> Mask:
        return self._sum_by_grid_point(self._skipped, None) > 0

    def _compute_deficits(self) -> Floats:
        """Return the number of false answers that each grid point still needs."""
        levels = self._get_scores()
        scores = self._sum_by_grid_point(levels.asked_points, levels.scores)
        return np.maximum(self._grid[2] + scores - SLACK, 0.0)

    def is_grid_complete(self) -> bool:
        return not self.count_remaining_readings()

    def count_remaining_readings(self) -> int:
        return int(np.ceil(self._compute_deficits()[~self._find_skipped()]).sum())

    def could_skips_hide_window(self) -> bool:
        deficits = np.ceil(self._compute_deficits())
        return bool((deficits[1:] + deficits[:-1] >= _LEVELS_PER_OPENING).any())

    def select_grid_levels(self, count: int, pending: Sequence[float]) -> list[Level]:
        """Return the next levels of the grid. Every one is measured before any is repeated."""
        points, ranks, required = self._grid
        deficits = self._compute_deficits() - self._sum_by_grid_point(pending, None)
        rounds = np.where(
            deficits > 0.0, np.floor(required - deficits).clip(0), _LEVELS_PER_OPENING
        )
        rounds[self._find_skipped()] = inf
        priorities = rounds * len(points) + ranks
        size = max(min(count, int(np.isfinite(rounds).sum())), 1)
        order = priorities.argpartition(size - 1)[:size]
        order = order[priorities[order].argsort()]
        return list(map(self._axis.find_nearest_level, points[np.resize(order, count)].tolist()))


def _resolve_min_opening(axis: Axis, given: float | None) -> float:
    """Return it as a distance between points, of at least the smallest gap between levels."""
    opening = PARAMETERS.min_opening_fraction * (axis.end - axis.start)
    if given is not None:
        opening = given * axis.width_unit
    if (levels := axis.levels) is None:
        return opening
    indices = np.arange(levels.count - 2 if isinstance(levels, Steps) else 0, levels.count)
    values = levels.take(indices).astype(float)
    return max(opening, float(np.diff(np.log(values) if axis.logarithmic else values).min()))


@lru_cache(maxsize=16)
def _rank_by_bisection(count: int) -> Indices:
    """Return the rank of each index, in the breadth-first order of repeated halving."""
    order, ranges = [], deque([range(count)])
    while ranges:
        if indices := ranges.popleft():
            middle = len(indices) // 2
            order.append(indices[middle])
            ranges += indices[:middle], indices[middle + 1 :]
    return np.argsort(order)
