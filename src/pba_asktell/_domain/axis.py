"""From the user's units to the belief's and back.

A *level* is what users set: a number or a label. Its *value* is that number, or the label's
position. Its *point* is where it lies on the belief's line: the value, or its logarithm.
"""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from math import exp, log, ulp
from reprlib import repr as brief
from typing import Any, Self

import numpy as np

from .._checks import LARGEST, Column, Floats, Level, Number, number
from .._config import Settings
from .._distribution import PiecewiseDistribution
from .._prior import Prior, build_even_grid
from .._words import option
from .levels import SLACK, Listed, Steps

_MIN_RESOLUTION = 1e-280
READ_BACK_MARGIN = 0.1  # of the range: how far beyond an end a level that was applied may lie
_BOUNDARY_WIDTH, _END_SLACK = 1e-3, 1e-12  # of the range
_LABEL_TYPES = str, int, float, np.number
_GAP_CACHE_SIZE = 256  # A search keeps returning to a few gaps.


class Axis:
    def __init__(self, settings: Settings) -> None:
        self.lo, self.hi = settings.lo, settings.hi
        self.logarithmic = settings.scale == "log"
        self.width_unit = settings.width_unit
        self.labels = settings.items
        self._positions = {label: index for index, label in enumerate(self.labels or ())}
        self.levels: Listed | Steps | None = None
        if settings.step is not None:
            self.levels = Steps(self.lo, self.hi, settings.step)
        elif settings.levels is not None:
            self.levels = Listed(settings.levels)
        levels = self.levels
        self.first = float(self.lo if levels is None else levels[0])
        self.last = float(self.hi if levels is None else levels[levels.count - 1])
        self.start, self.end = self.to_point(self.first), self.to_point(self.last)
        self.is_identity = levels is None and not self.logarithmic
        self._lowest, self._highest = self._compute_read_back_range()
        self._gaps: dict[int, tuple[int, float, float]] = {}
        self._check_resolution(settings)
        self._set_prior(self._build_prior(settings.prior))
        self.start_level = None if settings.start is None else self._parse_start(settings.start)

    def _set_prior(self, prior: PiecewiseDistribution) -> None:
        self.prior = prior
        # The belief lives here: the range, less any ends that the prior rules out.
        self.support = float(self.prior.edges[0]), float(self.prior.edges[-1])
        span = self.support[1] - self.support[0]
        self.boundary_width = _BOUNDARY_WIDTH * span  # by which an instrument may miss an end
        self.end_slack = _END_SLACK * span  # A point this near an end is at it, even with tol=0.

    def restrict(self, start: float, end: float) -> Self:
        """Return this axis with a uniform prior between two measurable points."""
        axis = copy(self)
        axis._set_prior(PiecewiseDistribution(np.array([start, end]), np.ones(1)))
        return axis

    def _parse_start(self, start: Level) -> Level:
        with suppress(ValueError):
            level, point = self.locate(start)
            self.require_level(level, point)
            if self.support[0] <= point <= self.support[1]:
                return level
        first, last = map(self.find_nearest_level, self.support)
        kind = "" if self.levels is None else "one of the levels "
        raise ValueError(
            f"{option('start')} must be {kind}from {first} to {last}, got {brief(start)}"
        )

    def _compute_read_back_range(self) -> tuple[float, float]:
        lo, hi = float(self.lo), float(self.hi)
        margin = READ_BACK_MARGIN * (1 + SLACK) * (self.to_point(hi) - self.to_point(lo))
        if self.logarithmic:
            return max(lo / exp(margin), ulp(0.0)), min(hi * exp(margin), LARGEST)
        return max(lo - margin, -LARGEST), min(hi + margin, LARGEST)

    def _check_resolution(self, settings: Settings) -> None:
        resolution = self.get_resolution(max(-self.start, self.end))
        if settings.step is not None:
            if settings.step < resolution * (self.last if self.logarithmic else 2):
                raise ValueError(f"step={settings.step} is too fine for floats of this size")
        elif self.logarithmic:
            values = np.array(settings.levels or (self.lo, self.hi), float)
            if np.diff(np.log(values)).min() < resolution:
                raise ValueError("the levels are too close for scale='log': use a linear scale")

    def _build_prior(self, prior: Prior | None) -> PiecewiseDistribution:
        if prior is None:
            return PiecewiseDistribution(np.array([self.start, self.end]), np.ones(1))
        given = np.array(prior.edges, float)
        # A density that is flat in the user's units is not flat on a log scale.
        grid = build_even_grid(self.first, self.last, True) if self.logarithmic else np.empty(0)
        inner = np.unique(np.concatenate((given[1:-1], grid)))
        inner = inner[(self.first < inner) & (inner < self.last)]
        edges = np.concatenate(([self.first], inner, [self.last]))
        densities = np.array(prior.densities, float)[given[1:-1].searchsorted(edges[:-1], "right")]
        if not densities.any():
            raise ValueError(f"prior is zero everywhere from {self.first} to {self.last}")
        masses = densities / densities.max() * np.diff(edges)
        if self.logarithmic:
            edges[0], edges[-1] = self.start, self.end
            edges[1:-1] = np.log(inner).clip(self.start, self.end)
            masses, edges = masses[np.diff(edges) > 0], np.unique(edges)
        return self._trim_prior(edges, masses)

    def _trim_prior(self, edges: Floats, masses: Floats) -> PiecewiseDistribution:
        first, last = masses.nonzero()[0][[0, -1]]
        edges, masses = edges[first : last + 2], masses[first : last + 1]
        if self.levels is not None:  # Both ends must be levels, so that they can be measured.
            if (level := self.find_gap(edges[0])[1]) < edges[0]:
                edges, masses = np.append(level, edges), np.append(0.0, masses)
            _, below, above = self.find_gap(edges[-1])
            if below < edges[-1] < above:
                edges, masses = np.append(edges, above), np.append(masses, 0.0)
        return PiecewiseDistribution(edges, masses)

    def to_point(self, value: Number) -> float:
        return log(value) if self.logarithmic else float(value)

    def get_point(self, level: Any) -> float:
        """The point of a level that is in its canonical form already."""
        if self.labels is not None:
            return float(self._positions[level])
        return log(level) if self.logarithmic else float(level)

    def get_points(self, levels: Sequence[Any]) -> Floats:
        """`get_point` for many, to the last bit."""
        if self.labels is not None:
            return np.fromiter(map(self._positions.__getitem__, levels), float, len(levels))
        return self._to_points(np.array(levels, float))

    def _to_points(self, values: Floats) -> Floats:
        # NumPy's logarithm may differ in the last bit, and a point must not depend on its way in.
        return np.fromiter(map(log, values.tolist()), float) if self.logarithmic else values

    def to_value(self, point: float) -> float:
        if not self.start < point < self.end:
            return self.first if point <= self.start else self.last
        return min(max(exp(point), self.first), self.last) if self.logarithmic else point

    def get_resolution(self, point: float) -> float:
        """Points closer together than this may not map to different values."""
        return (
            4 * ulp(max(abs(point), 1.0)) if self.logarithmic else max(ulp(point), _MIN_RESOLUTION)
        )

    def find_gap(self, point: float) -> tuple[int, float, float]:
        """The index of the level that starts the point's gap, and the gap's two ends."""
        levels = self.levels
        assert levels is not None
        is_interior = self.start < point < self.end and not self.logarithmic
        index = levels.estimate_index(point if is_interior else self.to_value(point))
        gap = self._gaps.get(index)
        if gap is None or not (gap[1] <= point < gap[2] or point == gap[2] == self.end):
            if len(self._gaps) >= _GAP_CACHE_SIZE:
                self._gaps.clear()
            gap = self._gaps[index] = self._search_gap(levels, point, index)
        return gap

    def _search_gap(
        self, levels: Listed | Steps, point: float, nearest_index: int
    ) -> tuple[int, float, float]:
        last = levels.count - 2
        index = min(max(nearest_index, 0), last)
        while True:
            below, above = self.to_point(levels[index]), self.to_point(levels[index + 1])
            if point < below and index > 0:
                index -= 1
            elif point >= above and index < last:
                index += 1
            else:
                return index, below, above

    def to_exact_value(self, point: float) -> Number:
        """Like `to_value`, but a level comes back just as it was given."""
        if self.levels is not None:
            index, below, above = self.find_gap(point)
            if point in (below, above):
                return self.levels[index + (point == above)]
        return self.to_value(point)

    def get_level(self, index: int) -> Level:
        assert self.levels is not None
        return (self.labels or self.levels)[index]

    def find_nearest_level(self, point: float) -> Level:
        if self.levels is None:
            return self.to_value(point)
        index, below, above = self.find_gap(point)
        return self.get_level(index + (above - point < point - below))

    def position(self, label: Any) -> int:
        if not _can_be_label(type(label)) or label not in self._positions:
            raise ValueError(f"x must be one of the items, got {brief(label)}")
        return self._positions[label]

    def as_values(self, levels: Any) -> Any:
        """Strings become their positions. Numbers are values already."""
        if self.labels is not None and np.asarray(levels).dtype.kind in "UO":
            return np.vectorize(self.position, [float])(np.asarray(levels, object))
        return levels

    def require_level(self, level: Level, point: float) -> None:
        """Refuse what can only be a read-back, since it is never asked."""
        if self.levels is None and not self.start <= point <= self.end:
            raise ValueError(f"x must be from lo={self.lo} to hi={self.hi}, got {level}")
        if self.levels is not None and point not in self.find_gap(point)[1:]:
            raise ValueError(f"x must be one of the levels, got {level}")

    def locate(self, x: object) -> tuple[Level, float]:
        """A level that a user gave, in its canonical form, and its point."""
        if self.labels is not None:
            position = self.position(x)
            return self.labels[position], float(position)
        value = float(number("x", x))
        if not self._lowest <= value <= self._highest:
            raise ValueError(
                f"x must be from lo={self.lo} to hi={self.hi}, "
                f"or at most a tenth of that range beyond, got {value}"
            )
        point = log(value) if self.logarithmic else value
        if self.levels is not None:
            index, below, above = self.find_gap(point)
            slack = SLACK * (above - below)
            if abs(point - below) <= slack:
                return self.levels[index], below
            if abs(point - above) <= slack:
                return self.levels[index + 1], above
        return value, point

    def locate_many(self, x: Column) -> list[Level] | None:
        """The canonical form of each, or None if they need `locate`, one by one."""
        if self.labels is not None:
            return self._canonicalize_labels(self.labels, x)
        if x.dtype.kind not in "iuf":
            return None
        values = x.astype(float)
        if not ((self._lowest <= values) & (values <= self._highest)).all():
            return None
        canonical = values if self.levels is None else self._snap_to_levels(self.levels, values)
        return list(canonical.tolist())

    def _canonicalize_labels(self, labels: Sequence[Level], x: Column) -> list[Level] | None:
        given, positions = x.tolist(), self._positions
        if x.dtype.kind in "mM" or not all(map(_can_be_label, set(map(type, given)))):
            return None
        try:
            return [labels[positions[label]] for label in given]
        except KeyError:
            return None

    def _snap_to_levels(self, levels: Listed | Steps, values: Floats) -> Column:
        index = levels.estimate_indices(values).clip(0, levels.count - 2)
        lower, upper = levels.take(index), levels.take(index + 1)
        below, points, above = lower.astype(float), values, upper.astype(float)
        if self.logarithmic:  # The last bit does not matter here.
            below, points, above = np.log(below), np.log(points), np.log(above)
        canonical = values.astype(object)
        for level, neighbour in ((upper, above), (lower, below)):
            is_match = abs(points - neighbour) <= SLACK * (above - below)
            canonical[is_match] = level[is_match]
        return canonical


def _can_be_label(kind: type) -> bool:
    return kind is str or (kind is not bool and issubclass(kind, _LABEL_TYPES))
