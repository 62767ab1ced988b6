"""The thresholds of one response at several targets. Every reading serves all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._composite_result import TargetResults
from ..._config import Settings, StoppingRule
from ..._domain.axis import Axis
from ..._observations import keep_leading_bits
from ..._reading import Entry
from ..._result import Result, Status
from ..engine import Engine, Progress
from .engine import CompositeEngine

_RANK_BITS = 3  # The targets are ranked again whenever the readings have grown by about a fifth.


class TargetsEngine(CompositeEngine):
    def __init__(
        self,
        settings: Settings,
        targets: Sequence[float],
        axis: Axis,
        rule: StoppingRule,
        entries: Sequence[Entry],
    ) -> None:
        self._settings, self._targets = settings, targets
        super().__init__(axis, rule, entries)

    def set_rule(self, rule: StoppingRule) -> None:
        super().set_rule(rule)
        self._engines = [
            Engine(replace(self._settings, target=target), self._axis, self._get_engine_rule())
            for target in self._targets
        ]
        self._ranked_counts: tuple[int, int] | None = None

    def _update_engines(self) -> list[Engine]:
        entries = self._take_new_entries()
        for engine in self._engines:
            self._forward_entries(engine, entries)
        return self._engines

    def _compute_progress(self) -> dict[Engine, Progress]:
        """It is renewed only as the readings grow, so that most readings cost one fit."""
        engines, count = self._update_engines(), keep_leading_bits(self.reading_count, _RANK_BITS)
        if self._ranked_counts != (count, self.skip_count):
            self._progress = {engine: engine.compute_progress(count) for engine in engines}
            self._ranked_counts = count, self.skip_count
        return self._progress

    def predict(self, value: float) -> float:
        assert self._settings.target is not None
        return self._update_engines()[self._targets.index(self._settings.target)].predict(value)

    def build_result(self) -> TargetResults:
        results = (engine.build_result() for engine in self._update_engines())
        by_target = dict(zip(self._targets, results, strict=True))
        return reconcile_results(by_target, self._axis, is_done=self.is_done())


def reconcile_results(
    results: Mapping[float, Result], axis: Axis, *, is_done: bool = True
) -> TargetResults:
    """Return the results as those of one monotonic response.

    A fault of the device applies to every target. Estimates and bounds are sorted, which is a
    monotone rearrangement: it cannot increase the largest error.
    """
    for result in results.values():
        if is_done and result.status is Status.INCONSISTENT:
            return TargetResults(dict.fromkeys(results, result))
    targets = sorted(results, reverse=not all(result.increasing for result in results.values()))
    changes: dict[float, dict[str, Any]] = {target: {} for target in targets}
    for name in "x", "interval", "level_below", "level_above", "candidates":
        values = {t: v for t in targets if (v := getattr(results[t], name)) is not None}
        key = float if name in ("x", "interval") else axis.get_point
        ordered: Any
        if name in ("interval", "candidates"):
            ends = zip(*values.values(), strict=True)
            ordered = zip(*(sorted(end, key=key) for end in ends), strict=True)
        else:
            ordered = sorted(values.values(), key=key)
        for target, value in zip(values, ordered, strict=True):
            changes[target][name] = value
    return TargetResults({t: replace(result, **changes[t]) for t, result in results.items()})
