"""The estimate, its interval, and whether that is as narrow as it needs to be or can be."""

from math import inf
from typing import NamedTuple

import numpy as np

from .._config import StoppingRule
from .._domain.axis import Axis
from .._domain.domain import ElementwiseDomain
from .._elementwise import Elementwise, Pair, clip, is_any, logical_not, maximum, minimum, where
from .._models.base import PosteriorSummary
from .parameters import PARAMETERS

_ZERO_PRIOR_MASS = 1e-9  # A difference of CDF values under this is rounding.
READ_BACK_ERROR = 0.025  # of a gap: the overlap that remains when a level reads back inexactly


class Estimate(NamedTuple):
    """It assumes a threshold in range. `x` is in the user's units, and the rest are points."""

    x: Elementwise
    median: Elementwise
    lower: Elementwise
    upper: Elementwise
    tolerance: Elementwise
    is_within_tolerance: Elementwise
    is_exhausted: Elementwise  # No reading could narrow the interval.

    @property
    def is_final(self) -> Elementwise:
        return self.is_within_tolerance | self.is_exhausted

    @property
    def excess_ratio(self) -> Elementwise:
        """The half-length over the tolerance, or 0 if the interval is final."""
        ratio = np.divide(0.5 * (self.upper - self.lower), self.tolerance)
        return where(self.is_final, 0.0, ratio)


def compute_default_tolerance(domain: ElementwiseDomain, point: Elementwise) -> Elementwise:
    if domain.axis.levels is None:
        return PARAMETERS.range_fraction * (domain.axis.end - domain.axis.start)
    return 0.5 * domain.get_gap_length(point)


def compute_tolerance(
    domain: ElementwiseDomain, rule: StoppingRule, point: Elementwise
) -> Elementwise:
    """Return the tolerance around `point`, as a distance between points."""
    if rule.has_default_tolerance:
        return compute_default_tolerance(domain, point)
    value = domain.to_value(point)
    tolerance = (rule.tol or 0.0) + (rule.rtol or 0.0) * abs(value)
    return np.log1p(tolerance / value) if domain.axis.logarithmic else tolerance


def compute_estimate(
    posterior: PosteriorSummary, domain: ElementwiseDomain, rule: StoppingRule
) -> Estimate:
    axis, distribution = domain.axis, posterior.distribution
    median = distribution.quantile(0.5)
    lower, upper = _extend_to_ends(posterior, domain, *posterior.compute_interval(rule.confidence))
    resolution = domain.get_resolution(maximum(-lower, upper))
    is_exhausted = upper - lower <= resolution
    # At the resolution of floats the quantiles were rounded, perhaps inwards.
    lower = maximum(lower - resolution * is_exhausted, axis.start)
    upper = minimum(upper + resolution * is_exhausted, axis.end)
    if not domain.is_continuous:
        lower, upper, is_one_gap = _extend_to_levels(posterior, domain, lower, upper)
        below, above = domain.find_bracket(median)
        is_exhausted |= is_one_gap | (posterior.is_saturated(below) & posterior.is_saturated(above))

    x, tolerance = domain.to_value(median), compute_tolerance(domain, rule, median)
    tol, rtol = rule.tol or 0.0, rule.rtol or 0.0
    if rule.has_default_tolerance:
        min_width = posterior.compute_width(PARAMETERS.narrow_quantile)
        width = minimum(posterior.compute_width(0.5), PARAMETERS.max_width_ratio * min_width)
        width = minimum(width, axis.end - axis.start)
        tolerance = maximum(tolerance, PARAMETERS.width_fraction * width)
        center, is_within = _find_center(median, lower, upper, tolerance, 0.0, domain)
        center = domain.to_value(center)
    else:
        bounds = domain.to_exact_value(lower), domain.to_exact_value(upper)
        center, is_within = _find_center(x, *bounds, tol, rtol, domain)
    is_within &= tolerance > 0.0
    start, end = axis.support
    if rtol and not axis.logarithmic and start < 0.0 < end and is_any(is_within):
        # Near 0, each halving is a new chance to meet rtol. A likelihood ratio bounds them all.
        is_unlikely = posterior.compute_point_density(0.0) * (end - start) <= 1.0 - rule.confidence
        is_within &= is_unlikely | (rtol * abs(center) <= tol)
    x = where(is_within, center, x)
    return Estimate(x, median, lower, upper, tolerance, is_within, is_exhausted)


def _extend_to_ends(
    posterior: PosteriorSummary, domain: ElementwiseDomain, lower: Elementwise, upper: Elementwise
) -> Pair:
    """On a range that is far too wide, thresholds crowd at an end, where an equal tail cuts."""
    (start, end), cdf = domain.axis.support, posterior.distribution.cdf
    margin = PARAMETERS.end_margin * (upper - lower)
    if not domain.is_continuous and is_any(minimum(lower - start, end - upper) < margin):
        # An interval inside one gap cannot shrink, so it would never leave a narrow gap beside it.
        below, above = domain.find_bracket(0.5 * (lower + upper))
        margin = where((below <= lower) & (upper <= above), 0.0, margin)
    if is_any(is_near := lower - start < margin):
        lower = where(is_near & (cdf(lower) > 0.0), start, lower)
    if is_any(is_near := end - upper < margin):
        upper = where(is_near & (cdf(upper) < 1.0), end, upper)
    return lower, upper


def _extend_to_levels(
    posterior: PosteriorSummary, domain: ElementwiseDomain, lower: Elementwise, upper: Elementwise
) -> tuple[Elementwise, Elementwise, Elementwise]:
    """Extend each bound to a measurable point, where the response may be narrower than its gap.

    Also return whether the result is one gap whose interior no reading can resolve.
    """
    (first, second), (third, last) = domain.find_bracket(lower), domain.find_bracket(upper)
    lower_gap, upper_gap, length = second - first, last - third, upper - lower
    min_width = posterior.compute_width(PARAMETERS.narrow_quantile)
    max_width = posterior.compute_width(PARAMETERS.wide_quantile)
    spans_level = (first != third) | (second != last)
    # A level that answers at the target rate locates the threshold more finely than its gaps.
    is_at_level = spans_level & (length < 0.5 * minimum(lower_gap, upper_gap)) & (max_width > 0.0)
    overlap = READ_BACK_ERROR * minimum(length, maximum(lower_gap, upper_gap))
    if is_any(is_small := spans_level & (second - lower < overlap)):
        first = where(is_small & (posterior.distribution.cdf(lower) == 0.0), second, first)
    if is_any(is_small := spans_level & (upper - third < overlap)):
        last = where(is_small & (posterior.distribution.cdf(upper) == 1.0), third, last)
    lower = where(is_at_level | (min_width >= lower_gap), lower, first)
    upper = where(is_at_level | (min_width >= upper_gap), upper, last)
    below, above = domain.find_bracket(0.5 * (lower + upper))
    is_whole_range = (first == domain.axis.start) & (second == domain.axis.end)
    is_unresolved = (max_width < upper - lower) | (is_whole_range & all(domain.is_end_skipped))
    return lower, upper, (below == lower) & (above == upper) & is_unresolved


def _find_center(
    median: Elementwise,
    lower: Elementwise,
    upper: Elementwise,
    tol: Elementwise,
    rtol: float,
    domain: ElementwiseDomain,
) -> Pair:
    """Return the x nearest `median` with both bounds within `tol + rtol * abs(x)`, if it exists."""
    min_x, max_x = upper - tol, lower + tol
    min_x /= where(min_x >= 0.0, 1.0 + rtol, 1.0 - rtol)
    max_x /= where(max_x >= 0.0, 1.0 - rtol, 1.0 + rtol)
    rounding = 2.0 * np.spacing(maximum(-lower, upper) * 1.0)
    inner = clip(median, min_x + rounding, max_x - rounding)
    center = where(max_x - min_x >= 2.0 * rounding, inner, 0.5 * (min_x + max_x))
    # A tolerance of exactly half a gap is met, however the levels were rounded.
    slack = 0.0 if domain.is_continuous else minimum(2.0 * rounding, 0.1 * (upper - lower))
    return center, min_x - max_x <= slack


def compute_mean_likelihoods(
    posterior: PosteriorSummary, axis: Axis, lower: float, upper: float
) -> list[Elementwise]:
    """Return the posterior mass over the prior mass below, between and above two points."""
    priors, posteriors = (
        (first, second - first, 1.0 - second)
        for cdf in (axis.prior.cdf, posterior.distribution.cdf)
        for first, second in [(cdf(lower), cdf(upper))]
    )
    return [
        where(logical_not(maximum(prior, mass) > _ZERO_PRIOR_MASS), 0.0, mass / (prior or inf))
        for prior, mass in zip(priors, posteriors, strict=True)
    ]
