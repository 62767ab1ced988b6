"""The response of one channel as its plots draw it, with one threshold or several."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import Any

import numpy as np

from .._base import SearchInternals
from .._channel import ChannelSearch
from .._checks import Floats
from .._result import Result, Status
from .figure import (
    CURVE_COLOR,
    GUIDE_COLOR,
    INTERVAL_COLOR,
    LIMIT_COLOR,
    AnswerTransform,
    LevelTransform,
)

type View = tuple[float, float]  # the points at the ends of a panel

_CURVE_POINT_COUNT, _READING_BIN_COUNT = 241, 24


class Response:
    """`readings` has a row for each reading: its point, its answer and its trials."""

    def __init__(
        self,
        search: ChannelSearch[Any, Any],
        results: Sequence[Result],
        targets: Iterable[float | None],
    ) -> None:
        self._internals = internals = SearchInternals(search)
        self.axis, self.settings, self._results = internals.axis, internals.settings, results
        self._targets = [t for t in targets if t is not None and self.settings.learns]
        self._intervals = [list(map(self.axis.to_point, r.interval)) for r in results if r.interval]
        entries = [entry for entry in internals.log.entries if entry[2]]
        answers = np.array([entry[1:] for entry in entries], float).reshape(-1, 2)
        self.readings = np.column_stack((self.axis.get_points([e[0] for e in entries]), answers))
        self.transform_answer = AnswerTransform(self.settings, self._targets, self.readings[:, 2])

    @property
    def has_interval(self) -> bool:
        return bool(self._intervals)

    def compute_zoom_range(self) -> View:
        axis, points = self.axis, self.readings[:, 0]
        if self._intervals:
            low, high = np.min(self._intervals), np.max(self._intervals)
            width = max(result.width or 0.0 for result in self._results)
            length, width = np.diff(self._intervals).max(), width * axis.width_unit
            margin = max(2.5 * length, width, 0.1 * (high - low), 64 * axis.get_resolution(high))
        elif any(result.status is Status.INCONSISTENT for result in self._results):
            low, high = np.quantile(points[len(points) // 3 :], [0.1, 0.9]).clip(*axis.support)
            margin = max(high - low, 64 * axis.get_resolution(high)) if low < high else inf
        else:
            return axis.start, axis.end
        return max(low - margin, axis.start), min(high + margin, axis.end)

    def select_readings(self, view: View) -> Floats:
        """Return the points, the answers and the trials in `view`."""
        points = self.readings[:, 0]
        return self.readings.compress((view[0] <= points) & (points <= view[1]), axis=0).T

    def draw_curve(self, panel: Any, view: View) -> None:
        if self._intervals:
            points = np.union1d(np.linspace(*view, _CURVE_POINT_COUNT), self._intervals)
            values = map(self.axis.to_value, points.tolist())
            curve = self._internals.query_engine(lambda engine: list(map(engine.predict, values)))
            levels, answers = LevelTransform(self.axis, view)(points), self.transform_answer(curve)
            panel.plot(levels, answers, color=CURVE_COLOR, label="believed response")
        for index, height in enumerate(self.transform_answer(self._targets)):
            label = None if index else "target"
            panel.axhline(height, color=GUIDE_COLOR, linestyle="--", linewidth=1, label=label)
        self.transform_answer.label_axis(panel)
        panel.margins(x=0.01)

    def draw_intervals(self, panel: Any, view: View, axis_name: str) -> None:
        """Draw the intervals and the limits, across a panel that has the levels on `axis_name`."""
        axis, rule = self.axis, self._internals.log.rule
        transform_level = LevelTransform(axis, view)
        band, line = (
            (panel.axvspan, panel.axvline) if axis_name == "x" else (panel.axhspan, panel.axhline)
        )
        for index, interval in enumerate(self._intervals):
            label = None if index else f"{100 * rule.confidence:.10g}% interval"
            band(*transform_level(interval), color=INTERVAL_COLOR, alpha=0.35, label=label)
        start, end = map(axis.to_value, view)
        limits = [x for x in rule.limits or () if x is not None and start <= x <= end]
        for index, position in enumerate(transform_level(list(map(axis.to_point, limits)))):
            line(position, color=LIMIT_COLOR, linestyle=":", label=None if index else "limit")
        transform_level.label_axis(panel, axis_name)


def assign_bins(points: Floats, view: View) -> Floats:
    bins: Floats = np.floor((points - view[0]) / (view[1] - view[0]) * _READING_BIN_COUNT)
    return bins


def pool_readings(columns: Floats, keys: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the mean point, the mean answer and the trials of the readings with each key."""
    points, answers, trials = columns
    _, first_indices, indices = np.unique(keys, return_index=True, return_inverse=True)
    origins = points[first_indices]
    totals, sums, moments = (
        np.bincount(indices, w) for w in (trials, answers, trials * (points - origins[indices]))
    )
    return origins + moments / totals, sums / totals, totals
