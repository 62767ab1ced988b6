"""The fits of a table's groups: one search for each, or one array for many alike."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
lazy from scipy.special import betaincinv

from .._base import SearchInternals
from .._checks import Number
from .._composite_result import TargetResults
from .._config import parse_settings
from .._policy.composite.targets import reconcile_results
from .._result import Reason, Result, Status
from .._words import setting
from .searches import AnySearch, build_search_factory
from .tables import Readings
lazy from .._search_array import SearchArray

_MIN_ARRAY_SIZE = 100  # groups. Fewer take about a second as single searches.
_CONTROL_TAIL = 0.025
_POOLING_REASONS = Reason.DRIFT, Reason.HYSTERESIS, Reason.NON_MONOTONIC


@dataclass
class GroupFit:
    """One group, with either an `error` or a result for each target."""

    readings: Readings
    bounds: list[Number]
    options: dict[str, Any]
    control: str | None = None  # what was taken from the rows at level 0
    results: Mapping[float | None, Result] = field(default_factory=dict)
    error: str | None = None

    def is_open_ended(self, result: Result) -> bool:
        """Return whether the readings ran out while the interval reaches an end of the range."""
        lo, hi = self.bounds or (0, len(self.options["over"]) - 1)
        is_inside = result.interval and lo < result.interval[0] and result.interval[1] < hi
        return result.status is Status.BUDGET and not is_inside

    def create_search(self) -> AnySearch:
        # With the budget exhausted, the result is final and requests no confirming readings.
        search = build_search_factory(self.bounds, self.options)(max_readings=len(self.readings.x))
        self.readings.add_to_search(search)
        return search


def fit_groups(
    groups: list[Readings], bounds: list[Number], options: dict[str, Any]
) -> list[GroupFit]:
    fits = [GroupFit(readings, bounds, options, error=readings.error) for readings in groups]
    batches = defaultdict(list)
    for fit in fits:
        _capture_error(_prepare_fit, fit)
        if not fit.error:
            batches[*fit.bounds, len(fit.readings.x), fit.control].append(fit)
    for batch in batches.values():
        if len(batch) >= _MIN_ARRAY_SIZE:
            with suppress(TypeError, ValueError):  # Single searches take it, or name the group.
                _fit_array(batch)
        for fit in batch:
            if not fit.results:
                _capture_error(_fit_search, fit)
                _capture_error(_test_direction, fit)
            fit.results = {t: _reword_result(result, fit) for t, result in fit.results.items()}
    return fits


def _capture_error(step: Callable[[GroupFit], None], fit: GroupFit) -> None:
    try:
        if not fit.error:
            step(fit)
    except ValueError as error:
        fit.error = f"{error} ({fit.control})" if fit.control else str(error)


def _prepare_fit(fit: GroupFit) -> None:
    if fit.options.get("scale") == "log" and 0 in fit.readings.x:
        _take_control(fit)
    if not fit.bounds and "over" not in fit.options:
        fit.bounds = fit.readings.get_level_range()


def _take_control(fit: GroupFit) -> None:
    """Level 0 is not on a log scale. Its rows declare the asymptote, by their exact interval."""
    readings, name = fit.readings, "floor" if fit.options.get("increasing", True) else "ceiling"
    control = readings.select_rows([x == 0 for x in readings.x])
    fit.readings = readings.select_rows([x != 0 for x in readings.x])
    if given := fit.options.keys() & {name, "p", "rates", "values"}:
        fit.control = f"the control at 0 is not used, since --{min(given)} is given"
        return
    count, trials = sum(control.z), sum(control.trials)
    lower = betaincinv(count, trials - count + 1, _CONTROL_TAIL) if count else 0.0
    upper = betaincinv(count + 1, trials - count, 1 - _CONTROL_TAIL) if count < trials else 1.0
    fit.control = (
        f"the control at 0, {count} of {trials}, puts the {name} from {lower:.2g} to {upper:.2g}"
    )
    # Only a declaration moves the default target.
    declared = {key: fit.options.get(key) for key in ("floor", "ceiling", "width")}
    target = parse_settings(0, 1, **declared).target
    fit.options = {"target": target} | fit.options
    # A target beyond the asymptote gets the result that the other rows give it, and no error.
    targets = np.atleast_1d(fit.options["target"] or 0.5)
    if name == "floor" and lower >= targets.min():
        lower = 0.0
    elif name == "ceiling" and upper <= targets.max():
        upper = 1.0
    fit.options[name] = lower, upper


def _fit_search(fit: GroupFit) -> None:
    search = fit.create_search()
    result, target = search.result(), SearchInternals(search).settings.target
    fit.results = dict(result.items()) if isinstance(result, TargetResults) else {target: result}


def _test_direction(fit: GroupFit) -> None:
    """A few rows that run the other way pass for overdispersion, unless they are fitted so."""
    increasing = fit.options.get("increasing", True)
    is_unlocated = all(map(fit.is_open_ended, fit.results.values()))
    if not is_unlocated or increasing is None or "rates" in fit.options:
        return
    mirrored = replace(fit, options=fit.options | {"increasing": not increasing})
    _fit_search(mirrored)
    if any(r.x is not None and not fit.is_open_ended(r) for r in mirrored.results.values()):
        result, option = next(iter(fit.results.values())), setting("increasing", not increasing)
        failure = Result(
            x=None,
            interval=None,
            confidence=result.confidence,
            status=Status.INCONSISTENT,
            converged=False,
            n_readings=result.n_readings,
            n_trials=result.n_trials,
            message=f"The response runs the other way: fit it with {option}.",
            increasing=increasing,
            reason=Reason.WRONG_DIRECTION,
        )
        fit.results = dict.fromkeys(fit.results, failure)


def _fit_array(fits: list[GroupFit]) -> None:
    """Channels are not pooled, so that each group has about the result that it has alone."""
    z, x, trials = (
        np.array([getattr(fit.readings, name) for fit in fits]).T for name in ("z", "x", "trials")
    )
    options: dict[str, Any] = fits[0].options | {"max_readings": len(z), "pool": False}
    results = {}
    targets = options.pop("target", None)
    for target in targets if isinstance(targets, list) else [targets]:
        search = SearchArray(len(fits), *fits[0].bounds, target=target, **options)
        search.tell_many(z, x=x, trials=trials)
        internals = SearchInternals(search)
        assert internals.settings.target is not None
        results[internals.settings.target] = search.result()
    for index, fit in enumerate(fits):
        by_target = {target: result[index] for target, result in results.items()}
        fit.results = dict(reconcile_results(by_target, internals.axis).items())


def _reword_result(result: Result, fit: GroupFit) -> Result:
    """The advice for a live search does not apply to a table."""
    if result.reason in _POOLING_REASONS:
        hint = "If the rows are from several units or subjects, fit each with --by COLUMN."
        return replace(result, message=f"{result.message} {hint}")
    if result.status is not Status.BUDGET:
        return result
    message = "The interval is as narrow as these readings allow."
    if fit.is_open_ended(result):
        message = "These readings do not rule out a threshold beyond the range."
    return replace(result, message=message)
