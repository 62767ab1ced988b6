"""The weight of each level in the likelihood: quasi-likelihood, local to the threshold.

The last axis of every array is the level, in ascending order. Axes for channels may come before it.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from ..._elementwise import Elementwise, Floats
from ..base import FITTED_PARAMETER_COUNT
from ..binomial import compute_divergence, compute_entropy
from .curves import logit
from .parameters import PARAMETERS, SigmoidParameters

_MAX_INFORMATION = 1e6  # of one level, in squared logits: the limit of the float32 tables
_ITERATION_COUNT = 3


class LevelSums(NamedTuple):
    successes: Floats
    trials: Floats
    reading_counts: Floats
    saturated_log_likelihoods: Floats  # the sum over readings, each at its own rate


def compute_shape_dispersions(
    points: Floats,
    successes: Floats,
    trials: Floats,
    target: float,
    parameters: SigmoidParameters = PARAMETERS,
    *,
    is_rejected: bool = False,
) -> Floats:
    """Return the dispersion that allows for a wrong shape between the crossing and each level.

    It is proportional to the log likelihood ratio against the target from there to the level, so
    the weight of a side grows only logarithmically, however many trials lie far from the threshold.
    If the data have rejected the shape, it is the square of that, and the weight is bounded.
    """
    sums = np.zeros((2, *trials.shape[:-1], trials.shape[-1] + 1))
    successes.cumsum(axis=-1, out=sums[0, ..., 1:])
    trials.cumsum(axis=-1, out=sums[1, ..., 1:])
    crossing = (sums[0] - target * sums[1]).argmin(axis=-1, keepdims=True)
    indices = np.arange(sums.shape[-1])
    sums = np.abs(sums - np.vecdot(sums, indices == crossing)[..., None])
    sums = np.where(indices[:-1] < crossing, sums[..., :-1], sums[..., 1:])
    # The first row is the side up to the level, and the second the level alone.
    totals = np.array([sums[1], trials])
    rates = np.minimum(np.array([sums[0], successes]) / totals, 1.0)
    side, own = totals * compute_divergence(rates, target)
    variances = rates[1] * (1.0 - rates[1])
    # Far from a rare target, the Wald statistic is the larger.
    wald = 0.5 * trials * variances * (np.log(rates[1] ** 2 / variances) - logit(target)) ** 2
    log_ratios = np.fmax(np.fmax(side, own), np.fmax(wald, 0.0))
    dispersions: Floats = log_ratios / parameters.min_local_log_ratio
    if dispersions.max(initial=0.0) > 1.0:
        neighbours = (crossing + np.arange(-1, 1)).clip(0, points.shape[-1] - 1)
        bracket = np.take_along_axis(points, neighbours, -1)
        offsets = points - bracket.mean(axis=-1, keepdims=True)
        if is_rejected:
            dispersions *= dispersions
        else:
            dispersions /= _compute_shape_credit(offsets, trials * (variances > 0.0), parameters)
        # The two sides must be able to outweigh the prior odds against so narrow a bracket.
        log_odds = np.log(np.fmax.reduce(np.abs(offsets), -1, keepdims=True) / np.diff(bracket))
        dispersions /= np.fmax(
            np.nan_to_num(log_odds, posinf=0.0) / parameters.min_local_log_ratio, 1.0
        )
    return dispersions


def _compute_shape_credit(
    offsets: Floats, mixed_trials: Floats, parameters: SigmoidParameters
) -> Floats:
    """Return the factor by which the shape is trusted further, where many levels test it.

    That is within a few typical distances of the levels that have both answers. It covers all of an
    evenly spaced table, but not the few distant levels of a search.
    """
    log_distances = np.log(np.abs(offsets))
    weights = mixed_trials * np.isfinite(log_distances)
    log_typical = np.vecdot(np.nan_to_num(log_distances), weights) / weights.sum(axis=-1)
    ratios = np.nan_to_num(np.exp(log_distances - log_typical[..., None]))
    ratios = np.minimum(ratios / parameters.local_bandwidth, 1e12)
    mixed_counts = (mixed_trials >= parameters.min_credit_trials).sum(axis=-1, keepdims=True)
    credits = np.minimum(parameters.shape_credit * mixed_counts**2, parameters.max_shape_credit)
    factors: Floats = 1.0 + credits / (1.0 + ratios**8)
    # Beyond that, a sag or a second stage must not pass for overdispersion.
    factors /= np.where(
        mixed_trials > 0.0, np.fmax(ratios, 1.0) ** parameters.distance_exponent, 1.0
    )
    return factors


def compute_level_weights(
    trials: Floats,
    reading_counts: Elementwise,
    dispersion: Elementwise,
    shape_dispersions: Floats | float,
    target: float,
) -> Floats:
    """Return the weight of one trial at each level. A count is worth at least one trial."""
    dispersions = np.fmin(dispersion, trials / reading_counts)
    information = trials * (target * (1.0 - target))
    np.maximum(dispersions, information / _MAX_INFORMATION, out=dispersions)
    weights: Floats = 1.0 / np.maximum(dispersions, shape_dispersions)
    return weights


def compute_student_factor(df: Elementwise) -> Elementwise:
    """Return the variance inflation that turns a normal 95% interval into Student's."""
    return (stdtrit(df, 0.975) / stdtrit(np.inf, 0.975)) ** 2


def guess_dispersion(sums: LevelSums) -> float:
    """Return about what `solve_dispersion` gives for independent trials."""
    is_mixed = (sums.successes > 0.0) & (sums.successes < sums.trials)
    df = max(sums.reading_counts @ is_mixed - FITTED_PARAMETER_COUNT, 0.0)
    return float(compute_student_factor(df + PARAMETERS.dispersion_prior_df))


def solve_dispersion(
    sums: LevelSums,
    fitted_rates: Floats,
    shape_dispersions: Floats,
    target: float,
    dispersion: Elementwise,
    prior_mean: float = 1.0,
) -> tuple[Elementwise, Elementwise, Elementwise]:
    """Iterate from `dispersion` to the counts' deviance per degree of freedom.

    Return it times Student's factor, and the deviance and the degrees of freedom that it rests on.
    """
    successes, trials, reading_counts, saturated = sums
    is_count, sizes = trials > reading_counts, np.fmax(trials / reading_counts, 1.0)
    rates, fitted_rates = np.nan_to_num(successes / trials), fitted_rates.clip(1e-15, 1.0 - 1e-15)
    pure_error = 2.0 * np.vecdot(
        np.maximum(saturated + trials * compute_entropy(rates), 0.0), is_count
    )
    lack_of_fit = 2.0 * trials * compute_divergence(rates, fitted_rates)
    # A wrong shape cannot put a level on the wrong side of the target.
    shape_dispersions = shape_dispersions * ((rates > target) == (fitted_rates > target))
    both_rates = np.array([rates, fitted_rates])
    variances = 4.0 * sizes * both_rates * (1.0 - both_rates) * is_count
    # Trials that come in clusters of some size move a count by about half that size, or more.
    minorities = np.minimum(successes, trials - successes)
    residuals = np.fmax(np.abs(successes - trials * fitted_rates), minorities)
    max_estimate = np.fmax(2.0 * np.fmax.reduce(residuals, -1), prior_mean)
    for _ in range(_ITERATION_COUNT):
        previous = np.asarray(dispersion)[..., None]
        weights = is_count * previous / np.maximum(previous, shape_dispersions)
        # A count that can hardly differ from 0 or from its trials has little freedom.
        within, between = np.minimum(variances / np.minimum(previous, sizes), 1.0)
        df = np.maximum(np.vecdot(weights, between) - FITTED_PARAMETER_COUNT, 0.0)
        df += np.vecdot(reading_counts - 1.0, within)
        deviance = pure_error + np.vecdot(weights * weights, lack_of_fit)
        # The prior has a heavy tail: it yields to counts that are far from its mean.
        excess = np.maximum(deviance / (prior_mean * (df + 1.0)), 1.0)
        prior_df = np.maximum(PARAMETERS.dispersion_prior_df / excess, FITTED_PARAMETER_COUNT - df)
        estimate = np.fmin((deviance + prior_df * prior_mean) / (df + prior_df), max_estimate)
        dispersion = np.clip(estimate * compute_student_factor(df + prior_df), 1.0, sizes.max(-1))
    return dispersion, deviance, df
