"""The `ArrayResult` of the channels' stopping decisions, in the user's units."""

from functools import partial
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from ..._array_result import ArrayResult
from ..._config import Settings, StoppingRule
from ..._domain.axis import Axis
from ..._domain.many import ArrayDomain
from ..._elementwise import Floats, Indices, Mask
from ..._models.array.records import map_columns
from ..._models.sigmoid.curves import CurveFamily
from ..._result import Reason
from ..diagnostics import Reversal, Segment
from ..messages import MessageContext, format_message
from ..report import (
    STATUSES_WITHOUT_ESTIMATE,
    compute_reported_bounds,
    compute_reported_tolerance,
    orient_reason,
)
from ..stopping import CONVERGED, DECIDED, RUNNING, STATUSES, UNRESOLVED, StoppingDecision


class Outcome(NamedTuple):
    """A record of what a result needs, by channel."""

    decision: StoppingDecision
    widths: tuple[Floats, Floats, Floats]  # the lower bound, the median and the upper bound
    branch_masses: Floats
    reversals: Floats
    is_constant: Mask


def build_array_result(
    settings: Settings,
    domain: ArrayDomain,
    rule: StoppingRule,
    shape: tuple[int, ...],
    family: CurveFamily,
    outcome: Outcome,
    is_abandoned: Mask,
    counts: tuple[Indices, Indices, int],
) -> ArrayResult:
    """`counts` has the readings and the trials of each channel, and the rounds."""
    axis, decision, (reading_counts, trial_counts, round_count) = (
        domain.axis,
        outcome.decision,
        counts,
    )
    status = np.where(is_abandoned, UNRESOLVED, decision.status)
    has_estimate = ~np.isin(status, [STATUSES.index(each) for each in STATUSES_WITHOUT_ESTIMATE])
    has_estimate &= (reading_counts > 0) & ~((status == DECIDED) & outcome.is_constant)
    has_levels = has_estimate & (np.isin(status, (RUNNING, CONVERGED)) | ~outcome.is_constant)

    def to_field(values: Floats, is_shown: Mask = has_estimate) -> Floats:
        return np.where(is_shown, values, np.nan).reshape(shape)

    bounds = compute_reported_bounds(decision, axis, rule)
    lower, upper = map(domain.to_exact_value, bounds)
    x = decision.estimate.x.clip(lower, upper)
    below, above, first, last = _find_levels(domain, x, *bounds)
    fields: dict[str, Any] = {}
    for name, values in _compute_curve_fields(settings, axis, rule, family, outcome).items():
        fields[name] = to_field(values[1])
        fields[f"{name}_interval"] = to_field(values[0]), to_field(values[2])
    tolerances = compute_reported_tolerance(decision, axis, rule)
    columns = outcome, tolerances, reading_counts, is_abandoned
    return ArrayResult(
        x=to_field(x),
        interval=(to_field(lower), to_field(upper)),
        confidence=rule.confidence,
        status=np.array(STATUSES, str)[status].reshape(shape),
        converged=(status == CONVERGED).reshape(shape),
        n_readings=reading_counts.reshape(shape),
        n_trials=trial_counts.reshape(shape),
        n_rounds=round_count,
        level_below=to_field(below, has_levels),
        level_above=to_field(above, has_levels),
        candidates=(to_field(first), to_field(last)),
        tolerance=tolerances.reshape(shape),
        increasing=np.full(shape, settings.increasing),
        within_limits=decision.within_limits.reshape(shape),
        reason=np.array([orient_reason(r, settings) for r in decision.reason], object).reshape(
            shape
        ),
        _format_message=partial(_format_channel_message, settings, axis, rule, columns),
        _has_integer_levels=domain.has_integer_levels,
        **fields,
    )


def _compute_curve_fields(
    settings: Settings, axis: Axis, rule: StoppingRule, family: CurveFamily, outcome: Outcome
) -> dict[str, Floats]:
    """Return the lower bound, the median and the upper bound of each parameter."""
    quantiles, masses = (rule.tail, 0.5, 1.0 - rule.tail), outcome.branch_masses
    rates = np.array(
        [[family.compute_asymptote(s, masses[:, s], q) for q in quantiles] for s in (0, 1)]
    )
    # Rounding returns a declared rate as it was written.
    rates = settings.orient(rates, 1.0).round(14)
    floors, ceilings = rates if settings.increasing else rates[::-1, ::-1]
    widths = np.array(outcome.widths) / axis.width_unit
    return {"width": widths, "floor": floors, "ceiling": ceilings}


def _find_levels(domain: ArrayDomain, x: Floats, lower: Floats, upper: Floats) -> list[Floats]:
    """Return the levels below and above `x`, and the first and last candidate for the latter."""
    if domain.is_continuous:
        return [np.full(len(x), np.nan)] * 4

    def find_indices_above(points: Floats) -> Indices:
        is_inside_gap = points > domain.find_gaps(points)[0]
        return np.maximum(domain.find_gap_indices(points) + is_inside_gap, 1)

    first = domain.find_gap_indices(lower) + 1
    last = np.maximum(find_indices_above(upper), first)
    above = find_indices_above(domain.to_points(x)).clip(first, last)
    return [domain.get_levels(indices) for indices in (above - 1, above, first, last)]


def _format_channel_message(
    settings: Settings,
    axis: Axis,
    rule: StoppingRule,
    columns: tuple[Outcome, Floats, Indices, Mask],
    channel: int,
) -> str:
    row: Any = map_columns(lambda column: column[channel : channel + 1].tolist()[0], columns)
    (decision, _, _, reversal, is_constant), tolerance, reading_count, is_abandoned = row
    if is_abandoned:
        return "The channel was excluded." if reading_count else "The channel was never measured."
    reason, estimate = orient_reason(decision.reason, settings), decision.estimate
    segments = (Segment(first, last, settings.orient(mean, 1.0)) for first, last, mean in reversal)
    context = MessageContext(
        settings=settings,
        axis=axis,
        rule=rule,
        status=STATUSES[decision.status],
        reason=reason,
        within_limits=None if isnan(decision.within_limits) else bool(decision.within_limits),
        x=estimate.x,
        bounds=(estimate.lower, estimate.upper),
        tolerance=tolerance,
        is_within_tolerance=estimate.is_within_tolerance,
        needs_width=decision.needs_width,
        open_ends=[side for side in (0, 1) if decision.may_exceed_range[side]],
        boundary_means=[None, None],  # They only advise a search for any change, which arrays lack.
        reading_count=reading_count,
        is_constant=is_constant,
        fault=Reversal(*segments) if reason is Reason.NON_MONOTONIC else None,
    )
    return format_message(context)
