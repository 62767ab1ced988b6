"""Every statistical constant of the sigmoid model. docs/method.md describes their roles."""

from dataclasses import dataclass
from typing import NamedTuple


class Branch(NamedTuple):
    """The shape of the response on one side of the threshold."""

    link: str
    asymptote: float  # in logits from the target
    weight: float
    exponent: float = 1.0  # of the distance. Above 1, the branch has no slope at the threshold.


@dataclass(frozen=True)
class SigmoidParameters:
    # The prior over curves
    branches: tuple[Branch, ...] = (
        Branch("probit", 7.0, 0.15),
        Branch("cloglog", 7.0, 0.10),
        Branch("loglog", 7.0, 0.10),
        Branch("linear", 7.0, 0.10),
        Branch("logit", 7.0, 0.06),
        Branch("cauchit", 7.0, 0.06),
        Branch("clog", 7.0, 0.05),
        Branch("log", 7.0, 0.05),
        Branch("logit", 3.2, 0.12),
        Branch("logit", 2.1, 0.10),
        Branch("logit", 1.3, 0.10),
        Branch("logit", 0.8, 0.08),
        Branch("logit", 0.45, 0.06),
        Branch("logit", 0.22, 0.06),
        Branch("logit", 0.08, 0.02),
    )
    """The first has the largest asymptote, and the last the smallest."""
    symmetric_probability: float = 0.7
    """That the two branches are the halves of one sigmoid, and not independent."""
    kink_probability: float = 0.15
    """That each branch has its own slope."""
    kink_octaves: float = 1.6
    """The most likely distance between those slopes."""
    slope_hazard: float = 0.12
    """The probability of each octave of slope, given that the slope is no smaller."""
    min_typical_slope: float = 8.0
    """In logits across the range. Under it the prior is proportional to the slope's square."""
    flat_segment_odds: float = 0.014
    """For each e-fold of the length of a segment that stays near the target."""
    min_segment_length: float = 24.0
    """In interquartile ranges. The odds fade for shorter segments, which a branch describes."""
    flat_branch_odds: float = 0.05
    """That a branch never leaves the target."""

    # Declarations
    violation_odds: float = 1e-4
    """The prior odds of a curve that violates one."""
    rejection_probability: float = 0.9
    """The posterior probability of a violation at which it is rejected."""
    width_violation_ratio: float = 2.0
    """A width violates its declaration once it is off by this factor."""
    verified_width_ratio: float = 3.0
    verification_ratio: float = 0.1
    """Before convergence, the odds of so much wider a curve fall to this fraction of the prior."""

    prior_ratio_bound: float = 2.6
    """The correction for optional stopping. 1 turns it off."""

    # The weights of the observations
    dispersion_prior_df: float = 4.0
    """The degrees of freedom of the prior that the trials of a count are independent."""
    min_local_log_ratio: float = 15.0
    """A side's weights fall once its log likelihood ratio against the target exceeds this."""
    shape_credit: float = 0.09
    max_shape_credit: float = 40.0
    """It is multiplied by 1 + shape_credit * (levels with both answers) ** 2, up to this."""
    min_credit_trials: int = 10
    """A level with fewer trials hardly tests the shape, so it is not counted there."""
    local_bandwidth: float = 3.5
    """That holds within this multiple of those levels' geometric mean distance."""
    distance_exponent: float = 4.0
    """Beyond it, the weight of a level with both answers falls with this power of its distance."""
    lack_of_fit_score: float = 3.0
    """The z-score at which independent trials reject the fitted curve."""

    # The selection of levels
    bin_fraction: float = 0.8
    """Of the final interval's length: the resolution at which information is counted."""
    shape_information: float = 0.1
    """The most nats that a count can give through the shape, beyond its side of the threshold."""
    gain_exponent: float = 8.0
    """A batch is divided among the levels in proportion to this power of their gains."""


PARAMETERS = SigmoidParameters()
