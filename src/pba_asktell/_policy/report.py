"""The `Result` of a stopping decision, in the user's units."""

from collections.abc import Sequence
from math import isnan
from typing import Any

import numpy as np

from .._checks import Level
from .._config import Settings, StoppingRule
from .._domain.axis import Axis
from .._elementwise import Elementwise, Pair, clip, maximum, minimum, where
from .._models.base import Posterior
from .._result import Reason, Result, Status
from .diagnostics import Reversal
from .faults import Fault
from .limits import Limits
from .messages import MessageContext, format_message, format_remainder
from .remainder import find_remainder
from .selection import Evaluation
from .stopping import DECIDED, STATUSES, StoppingDecision

STATUSES_WITHOUT_ESTIMATE = Status.BELOW_RANGE, Status.ABOVE_RANGE, Status.INCONSISTENT

_MIRRORED_REASONS: dict[str, Reason] = {
    Reason.DECLARED_FLOOR: Reason.DECLARED_CEILING,
    Reason.DECLARED_CEILING: Reason.DECLARED_FLOOR,
}


def compute_reported_bounds(decision: StoppingDecision, axis: Axis, rule: StoppingRule) -> Pair:
    """The interval reaches each end that is not ruled out, and lies on the side of a verdict."""
    estimate = decision.estimate
    lower = where(decision.may_exceed_range[0], axis.support[0], estimate.lower)
    upper = where(decision.may_exceed_range[1], axis.support[1], estimate.upper)
    if rule.limits is None:
        return lower, upper
    first, last = Limits(axis, rule).points
    is_inside, is_decided = decision.within_limits == 1.0, decision.status == DECIDED
    is_below = estimate.median < 0.5 * first + 0.5 * last
    start = where(is_inside, first, where(is_below, axis.support[0], last))
    end = where(is_inside, last, where(is_below, first, axis.support[1]))
    return (
        where(is_decided, clip(lower, start, end), lower),
        where(is_decided, clip(upper, start, end), upper),
    )


def compute_reported_tolerance(
    decision: StoppingDecision, axis: Axis, rule: StoppingRule
) -> Elementwise:
    x, tolerance = decision.estimate.x, decision.estimate.tolerance
    if not rule.has_default_tolerance:
        return (rule.tol or 0.0) + (rule.rtol or 0.0) * abs(x)
    return x * np.expm1(tolerance) if axis.logarithmic else tolerance


def orient_reason(reason: str | None, settings: Settings) -> Reason | None:
    """A model sees a decreasing response mirrored, with its floor and ceiling swapped."""
    if reason is None:
        return None
    return Reason(_MIRRORED_REASONS.get(reason, reason) if settings.increasing is False else reason)


def build_result(
    settings: Settings,
    axis: Axis,
    rule: StoppingRule,
    evaluation: Evaluation,
    fault: Fault | None,
    skipped: Sequence[float],
    trial_count: int,
) -> Result:
    observations, posterior, evidence, decision = evaluation
    status, x = STATUSES[decision.status], float(decision.estimate.x)
    lower, upper = map(float, compute_reported_bounds(decision, axis, rule))
    is_constant = False
    if status not in (Status.RUNNING, Status.CONVERGED):
        _, answers, trials = observations.get_columns()
        is_constant = bool((answers / trials == answers[:1] / trials[:1]).all())

    fields: dict[str, Any] = {"x": None, "interval": None, "increasing": settings.increasing}
    if status not in STATUSES_WITHOUT_ESTIMATE and not (status is Status.DECIDED and is_constant):
        fields["interval"] = interval = axis.to_exact_value(lower), axis.to_exact_value(upper)
        fields["x"] = float(minimum(maximum(x, interval[0]), interval[1]))
        fields |= _build_curve_fields(posterior, settings, axis, rule)
        if axis.levels is not None:
            below, above, fields["candidates"] = _find_levels(axis, fields["x"], lower, upper)
            is_unchanged = settings.target is None and all(decision.may_exceed_range)
            if status in (Status.RUNNING, Status.CONVERGED) or not (is_constant or is_unchanged):
                fields |= {"level_below": below, "level_above": above}

    if isinstance(fault, Reversal):
        fault = Reversal(*(each._replace(mean=settings.orient(each.mean, 1.0)) for each in fault))
    boundary_means = map(evidence.compute_boundary_mean, (0, 1))
    context = MessageContext(
        settings=settings,
        axis=axis,
        rule=rule,
        status=status,
        reason=orient_reason(decision.reason, settings),
        within_limits=None if isnan(decision.within_limits) else bool(decision.within_limits),
        x=x,
        bounds=(decision.estimate.lower, decision.estimate.upper),
        tolerance=float(compute_reported_tolerance(decision, axis, rule)),
        is_within_tolerance=bool(decision.estimate.is_within_tolerance),
        needs_width=bool(decision.needs_width),
        open_ends=[side for side in (0, 1) if decision.may_exceed_range[side]],
        boundary_means=[None if m is None else settings.orient(m, 1.0) for m in boundary_means],
        reading_count=len(observations),
        is_constant=is_constant,
        fault=fault,
        skipped=skipped,
    )
    message = format_message(context)
    is_located = status is not Status.RUNNING and fields["x"] is not None
    if is_located and settings.target is None and settings.learns and decision.estimate.is_final:
        columns, median = observations.get_columns(), decision.estimate.median
        if remainder := find_remainder(columns, median, is_numeric=settings.values):
            message += format_remainder(remainder, context)
    if rule.width_rtol and fields.get("width"):
        min_width, max_width = fields["width_interval"]
        width = f"{fields['width']:.3g}{' decades' if axis.logarithmic else ''}"
        message += f" The width is {width}, from {min_width:.3g} to {max_width:.3g}."
    return Result(
        confidence=rule.confidence,
        status=status,
        converged=status is Status.CONVERGED,
        n_readings=len(observations),
        n_trials=trial_count,
        message=message,
        tolerance=context.tolerance,
        within_limits=context.within_limits,
        reason=context.reason,
        **fields,
    )


def _build_curve_fields(
    posterior: Posterior, settings: Settings, axis: Axis, rule: StoppingRule
) -> dict[str, Any]:
    quantiles = map(posterior.compute_curve_parameters, (rule.tail, 0.5, 1.0 - rule.tail))
    widths, floors, ceilings, (_, is_increasing, _) = zip(*quantiles, strict=True)
    if settings.increasing is False:
        floors, ceilings = ceilings[::-1], floors[::-1]
    fields: dict[str, Any] = {"increasing": settings.increasing is not False and is_increasing}
    for name, values in ("width", widths), ("floor", floors), ("ceiling", ceilings):
        if values[1] is None:
            continue
        if name == "width":
            lower, median, upper = (v / axis.width_unit for v in values)
        else:  # Rounding returns a declared rate as it was written.
            oriented = [settings.orient(value, 1.0) for value in values]
            lower, median, upper = oriented if settings.values else [round(v, 14) for v in oriented]
        fields[name], fields[f"{name}_interval"] = median, (lower, upper)
    return fields


def _find_levels(
    axis: Axis, x: float, lower: float, upper: float
) -> tuple[Level, Level, tuple[Level, Level]]:
    """Return the levels below and above `x`, and the first and last candidate for the latter."""

    def find_index_above(point: float) -> int:
        index, below, _ = axis.find_gap(point)
        return max(index + (point > below), 1)

    first = axis.find_gap(lower)[0] + 1
    last = max(find_index_above(upper), first)
    above = min(max(find_index_above(axis.to_point(x)), first), last)
    candidates = axis.get_level(first), axis.get_level(last)
    return axis.get_level(above - 1), axis.get_level(above), candidates
