"""A window of true answers. A scan finds a point inside, and an engine on each side an edge."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

from ..._checks import Level
from ..._composite_result import WindowResult
from ..._config import Settings, StoppingRule
from ..._domain.axis import Axis
from ..._models.base import ImpossibleReading
from ..._reading import Entry
from ..._result import Reason, Result, Status
from ..engine import Engine, ignore_float_errors
from .engine import CompositeEngine
from .scan import Location, WindowScan
from .window_report import build_empty_edge, build_window_result, describe_scan, get_edge_bounds


class _Verification(NamedTuple):
    probe: Level | None = None
    fault: str | None = None


class WindowEngine(CompositeEngine):
    def __init__(
        self,
        settings: Settings,
        min_opening: float | None,
        axis: Axis,
        rule: StoppingRule,
        entries: Sequence[Entry],
    ) -> None:
        self._settings, self._scan = settings, WindowScan(settings, axis, min_opening)
        self._scanned_count = 0
        super().__init__(axis, rule, entries)

    def set_rule(self, rule: StoppingRule) -> None:
        super().set_rule(rule)
        self._location: Location | None = None
        self._edges: dict[int, Engine] = {}  # 0 is the lower. A split at an end leaves it no range.
        self._is_impossible = False
        self._verification: _Verification | None = None

    # The edges

    @ignore_float_errors
    def _locate_window(self) -> Location:
        """Update the scan and the edges. Both depend on the entries alone."""
        if self._location is not None and self._forwarded_count == len(self._entries):
            return self._location
        self._scan.extend(self._entries[self._scanned_count :])
        self._scanned_count, self._verification = len(self._entries), None
        previous, self._location = self._location, self._scan.locate_window()
        entries, split = self._take_new_entries(), self._location.split
        if previous is None or previous.split != split:
            self._edges, self._is_impossible = self._create_edges(split), False
            entries = self._entries
        try:
            for side, engine in self._edges.items():
                own = [e for e in entries if _is_on_side(self._axis.get_point(e[0]), split, side)]
                self._forward_entries(engine, own)
        except ImpossibleReading:
            self._edges, self._is_impossible = {}, True
        return self._location

    def _create_edges(self, split: float | None) -> dict[int, Engine]:
        axis, rising = self._axis, replace(self._settings, start=None)
        falling = replace(rising, increasing=False, rates=rising.rates and rising.rates[::-1])
        rule = self._get_engine_rule()
        return {
            side: Engine(
                settings, axis.restrict(*sorted((end, split))), rule, tests_direction=False
            )
            for side, (settings, end) in enumerate([(rising, axis.start), (falling, axis.end)])
            if split is not None and split != end
        }

    def _update_engines(self) -> list[Engine]:
        self._locate_window()
        return list(self._edges.values())

    def _verify(self) -> _Verification:
        """Return the test of the window that is due, or the fault that one has found."""
        split, probe = self._locate_window()
        if self._is_impossible:
            return _Verification(fault="The answers do not fit one window with the given noise")
        if probe is not None and self.remaining_budget > 0:
            return _Verification(probe)
        if split is None or self._find_next_engine():
            return _Verification()
        if self._verification is None:
            self._verification = self._test_edges(self._build_edge_results())
        return self._verification

    def _test_edges(self, edges: Sequence[Result]) -> _Verification:
        """Repeat each level whose answers contradict the edges, and then measure the center."""
        if any(edge.status is Status.INCONSISTENT for edge in edges):
            return _Verification()
        level, is_certain = self._scan.find_contradiction(*get_edge_bounds(edges, self._axis))
        if is_certain:
            return _Verification(fault=f"The answers at {level} contradict a single window")
        points = [self._axis.to_point(edge.x) for edge in edges if edge.x is not None]
        if level is None and len(points) == 2:
            level = self._scan.find_unmeasured_level(0.5 * sum(points))
        return _Verification(level)

    # When to stop, and where to measure

    def is_done(self) -> bool:
        if self.remaining_budget <= 0:
            return True
        probe, fault = self._verify()
        if fault or probe is not None:
            return bool(fault)
        if self._locate_window().split is None:
            return not self._is_start_due() and self._scan.is_grid_complete()
        return super().is_done()

    def _is_start_due(self) -> bool:
        return self._axis.start_level is not None and not self._entries

    def select_levels(self, count: int, pending: Sequence[float]) -> list[Level]:
        first = self._axis.start_level if self._is_start_due() else self._verify().probe
        levels = []
        if first is not None and (point := self._axis.get_point(first)) not in pending:
            levels, count, pending = [first], count - 1, [*pending, point]
        if count and self._update_engines():
            return levels + super().select_levels(count, pending)
        return levels + self._scan.select_grid_levels(count, pending) if count else levels

    # What was found

    def predict(self, value: float) -> float:
        split = self._locate_window().split
        side = int(self._axis.to_point(value) > (inf if split is None else split))
        return (self._edges.get(side) or self._edges[1 - side]).predict(value)

    def _build_edge_results(self) -> list[Result]:
        return [
            self._edges[side].build_result()
            if side in self._edges
            else build_empty_edge(side, (Status.BELOW_RANGE, Status.ABOVE_RANGE)[side], self._rule)
            for side in (0, 1)
        ]

    def build_result(self) -> WindowResult:
        (split, scan_probe), (probe, fault) = self._locate_window(), self._verify()
        is_tested = scan_probe is None and probe is None
        status, reason, message = None, None, ""
        if fault:
            status, reason = Status.INCONSISTENT, Reason.NON_MONOTONIC
            message = f"{fault}, so there may be a second one. Search a range that holds only one."
        elif not self.is_done():
            status = Status.RUNNING
        elif not is_tested or (split is None and not self._scan.is_grid_complete()):
            status = Status.BUDGET
        elif split is None:
            is_hidden = self._scan.could_skips_hide_window()
            status = Status.UNRESOLVED if is_hidden else Status.NOT_FOUND
        if split is None or fault:
            assert status is not None
            message = message or describe_scan(status, self._scan, self._axis)
            edges = [build_empty_edge(side, status, self._rule, message, reason) for side in (0, 1)]
        else:
            edges = self._build_edge_results()
        counts = self.reading_count, sum(entry[2] for entry in self._entries)
        return build_window_result(edges, status, self._axis, *counts)


def _is_on_side(point: float, split: float | None, side: int) -> bool:
    return split is not None and (point >= split if side else point <= split)
