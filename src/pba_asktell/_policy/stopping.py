"""The stopping rules, written once and elementwise over channels.

The first rule that applies gives the status:

1. An end of the range answers as the wrong side. The other end then tells a threshold out of range
   from a response in the wrong direction.
2. The observations reject a declaration.
3. The threshold is inside or outside the limits.
4. The interval is final, and every assumption behind it has been tested.
5. The search is running, unless its budget is spent.
"""

from math import inf, isnan, log, nan
from typing import NamedTuple

import numpy as np

from .._config import StoppingRule
from .._domain.domain import ElementwiseDomain
from .._elementwise import Elementwise, Pair, is_any, logical_not, maximum, minimum, select, where
from .._models.base import PosteriorSummary
from .._result import Reason, Status
from .estimate import Estimate, compute_estimate, compute_mean_likelihoods
from .evidence import Evidence
from .limits import Limits
from .parameters import PARAMETERS

STATUSES = tuple(Status)  # A status code is an index into this.
RUNNING, CONVERGED, DECIDED, BUDGET, UNRESOLVED, BELOW_RANGE, ABOVE_RANGE, INCONSISTENT = range(8)

NO_PROBES = nan, nan


class StoppingDecision(NamedTuple):
    status: Elementwise
    estimate: Estimate
    probes: Pair  # points that a test needs measured, the more urgent first; or NaN
    within_limits: Elementwise  # 1, 0 or NaN
    needs_width: Elementwise
    reason: Elementwise  # a `Reason` or None
    may_exceed_range: Pair  # whether a threshold beyond each end is not ruled out

    def defer(self, probe: float = nan) -> StoppingDecision:
        """Return the decision of a single search to keep running."""
        return self._replace(status=RUNNING, within_limits=nan, probes=(probe, nan), reason=None)


def evaluate_stopping(
    posterior: PosteriorSummary,
    evidence: Evidence,
    domain: ElementwiseDomain,
    rule: StoppingRule,
    limits: Limits | None,
    is_budget_spent: bool,
    *,
    tests_direction: bool = True,
) -> StoppingDecision:
    estimate = compute_estimate(posterior, domain, rule)
    odds = posterior.compute_out_of_range_odds()
    may_exceed_range = odds[0] > rule.tail, odds[1] > rule.tail
    probes, is_end_hidden = _test_ends(odds, evidence, domain, rule, estimate)
    is_untested = posterior.selects_own_tests and bool(is_any(_is_set(probes[0])))
    if is_untested:
        probes = NO_PROBES
    needs_width = _compute_width_ratio(posterior, rule) > maximum(estimate.excess_ratio, 1.0)

    final_status = RUNNING
    if is_any(estimate.is_final):
        needs_width |= estimate.is_final & logical_not(posterior.is_declared_width_verified())
        for test_probes in (
            _test_prior(posterior, domain, rule, estimate),
            _test_dispersion(evidence, domain, estimate),
            NO_PROBES if is_untested else _test_confirmation(posterior, domain, estimate),
        ):
            probes = _choose_probes(
                estimate.is_final & _is_set(test_probes[0]), test_probes, probes
            )
        length = estimate.upper - estimate.lower
        is_too_narrow = estimate.is_exhausted
        if is_any(needs_width & is_too_narrow):
            max_width = posterior.compute_width(PARAMETERS.wide_quantile)
            is_too_narrow = is_too_narrow & (max_width < length)  # `&=` would alter the estimate.
        final_status = select(
            [
                (logical_not(estimate.is_final) | _is_set(probes[0]) | is_untested, RUNNING),
                (is_end_hidden | logical_not(estimate.is_within_tolerance), UNRESOLVED),
                (limits is not None and limits.is_verdict_possible(estimate), RUNNING),
                (needs_width, where(is_too_narrow, UNRESOLVED, RUNNING)),
            ],
            CONVERGED,
        )

    verdict = nan if limits is None else _test_limits(posterior, evidence, rule, limits, estimate)
    log_ratios = evidence.boundary_log_ratios
    # No further readings can raise the evidence of a last test, such as that of a table.
    alarm = PARAMETERS.confirmation_log_ratio if is_budget_spent else PARAMETERS.alarm_log_ratio
    is_alarm = maximum(*log_ratios) >= alarm
    is_upper, other_log_ratio = log_ratios[1] > log_ratios[0], minimum(*log_ratios)
    is_reversed = is_alarm & (other_log_ratio >= PARAMETERS.confirmation_log_ratio)
    is_confirmed = other_log_ratio <= -PARAMETERS.confirmation_log_ratio
    is_confirmed |= (
        where(is_upper, *domain.is_end_skipped) | is_budget_spent | (not tests_direction)
    )
    other_end = where(is_upper, *domain.outermost)
    probes = _choose_probes(is_alarm, (other_end, nan), probes)
    rejected_option = posterior.find_rejected_option()
    status = select(
        [
            (is_reversed, INCONSISTENT),
            (is_alarm & is_confirmed, where(is_upper, ABOVE_RANGE, BELOW_RANGE)),
            (is_alarm, RUNNING),
            (rejected_option != None, INCONSISTENT),  # noqa: E711 (elementwise)
            (_is_set(verdict), DECIDED),
            (final_status != RUNNING, final_status),
        ],
        BUDGET if is_budget_spent else RUNNING,
    )
    within_limits = where(status == DECIDED, verdict, nan)
    if limits is not None:
        for out_of_range, is_excluded in zip(
            (BELOW_RANGE, ABOVE_RANGE), limits.excludes_end, strict=True
        ):
            within_limits = where((status == out_of_range) & is_excluded, 0.0, within_limits)
    reason = select([(is_reversed, Reason.WRONG_DIRECTION), (is_alarm, None)], rejected_option)
    return StoppingDecision(
        status, estimate, probes, within_limits, needs_width, reason, may_exceed_range
    )


def _is_set(value: Elementwise) -> Elementwise:
    return value == value


def _choose_probes(condition: Elementwise, if_true: Pair, if_false: Pair) -> Pair:
    return where(condition, if_true[0], if_false[0]), where(condition, if_true[1], if_false[1])


def _test_ends(
    odds: Pair,
    evidence: Evidence,
    domain: ElementwiseDomain,
    rule: StoppingRule,
    estimate: Estimate,
) -> tuple[Pair, Elementwise]:
    """Return the ends to measure, the less measured first, to show a crossing in range.

    Also return whether the interval reaches a skipped end, beyond which nothing can be shown.
    """
    points, is_hidden = [], False
    for side, bound in enumerate((estimate.lower, estimate.upper)):
        end, is_skipped = domain.axis.support[side], domain.is_end_skipped[side]
        is_near = abs(estimate.median - end) <= maximum(estimate.tolerance, domain.axis.end_slack)
        is_urgent = (is_near | (odds[side] > PARAMETERS.probe_odds)) & (not is_skipped)
        is_open, is_blocked = odds[side] > rule.tail, (bound == end) & is_skipped
        is_needed = is_open & where(estimate.is_final, logical_not(is_blocked), is_urgent)
        points.append(where(is_needed, domain.outermost[side], nan))
        is_hidden |= is_open & is_blocked
    lower_count, upper_count = evidence.boundary_counts
    is_upper_first = _is_set(points[1]) & (
        logical_not(_is_set(points[0])) | (upper_count < lower_count)
    )
    return _choose_probes(is_upper_first, (points[1], points[0]), (points[0], points[1])), is_hidden


def _test_prior(
    posterior: PosteriorSummary, domain: ElementwiseDomain, rule: StoppingRule, estimate: Estimate
) -> Pair:
    """Return an edge of the tolerance whose far side only the prior has made unlikely.

    A prior that is narrower than the tolerance would otherwise be reported back, however wrong.
    """
    axis = domain.axis
    if axis.prior.is_uniform:
        return NO_PROBES
    (start, end), center = axis.support, axis.to_point(estimate.x)
    lower = min(domain.find_bracket(center - estimate.tolerance)[1], estimate.lower)
    upper = max(domain.find_bracket(center + estimate.tolerance)[0], estimate.upper)
    lower, upper = (
        max(domain.find_bracket(lower)[0], start),
        min(domain.find_bracket(upper)[1], end),
    )
    below, inside, above = compute_mean_likelihoods(posterior, axis, lower, upper)
    rival, edge = max((below, lower), (above, upper))
    return (edge, nan) if rival > 2.0 * rule.tail * inside > 0.0 else NO_PROBES


def _test_dispersion(evidence: Evidence, domain: ElementwiseDomain, estimate: Estimate) -> Pair:
    """Return the points just outside the interval, until the counts could have shown jitter.

    A level that jitters between counts makes each count unanimous, so that bisection never meets a
    contradiction. Only a repeat outside the interval can.
    """
    margin = maximum(estimate.tolerance, estimate.upper - estimate.lower)
    count = evidence.count_replicates(estimate.lower - margin, estimate.upper + margin)
    if not is_any(is_needed := count < PARAMETERS.min_dispersion_readings):
        return NO_PROBES
    start, end = domain.axis.support
    below = domain.find_bracket(maximum(estimate.lower - 0.5 * margin, start))[1]
    above = domain.find_bracket(minimum(estimate.upper + 0.5 * margin, end))[0]
    return _choose_probes(
        is_needed, (where(np.floor(count) % 2 == 0, below, above), nan), NO_PROBES
    )


def _test_confirmation(
    posterior: PosteriorSummary, domain: ElementwiseDomain, estimate: Estimate
) -> Pair:
    point = posterior.find_unconfirmed_point(estimate.lower, estimate.upper)
    return NO_PROBES if isnan(point) else (domain.find_bracket(point)[0], nan)


def _test_limits(
    posterior: PosteriorSummary,
    evidence: Evidence,
    rule: StoppingRule,
    limits: Limits,
    estimate: Estimate,
) -> Elementwise:
    verdict = limits.decide(posterior, evidence)
    if is_any(verdict == 1.0):
        # A model that was told the noise has no hypothesis for a unit that answers at random.
        is_random = evidence.compute_contrast(estimate.median) < -log(rule.tail)
        verdict = where((verdict == 1.0) & is_random, nan, verdict)
    if is_any(_is_set(verdict)):
        is_too_early = evidence.count_replicates(-inf, inf) < PARAMETERS.min_replicates
        verdict = where(is_too_early, nan, verdict)
    return verdict


def _compute_width_ratio(posterior: PosteriorSummary, rule: StoppingRule) -> Elementwise:
    """Return how many times too wide the interval of the width is for `width_rtol`."""
    if rule.width_rtol is None:
        return 0.0
    lower, median, upper = map(posterior.compute_global_width, (rule.tail, 0.5, 1.0 - rule.tail))
    ratio = np.divide(maximum(upper - median, median - lower), rule.width_rtol * median)
    # While the response may be a step, only a narrower interval can reveal a width.
    return select([(upper == 0.0, 0.0), (lower == 0.0, np.nextafter(1.0, 2.0))], ratio)
