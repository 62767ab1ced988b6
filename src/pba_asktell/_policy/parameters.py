"""Every statistical constant of the stopping rules and of the selection of levels."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PolicyParameters:
    # The default tolerance, as docs/reference.md defines it
    range_fraction: float = 1e-3
    width_fraction: float = 0.1
    max_width_ratio: float = 4.0
    """A width counts only up to this multiple of its `narrow_quantile`."""

    # The interval
    narrow_quantile: float = 0.02
    """The response may be as narrow as this quantile of its width."""
    wide_quantile: float = 0.75
    """It is taken to be no wider than this one."""
    end_margin: float = 0.125
    """A bound within this fraction of the interval's length from an end moves to the end."""

    # The ends of the range. A correct end exceeds a log likelihood ratio n once in exp(n) searches.
    alarm_log_ratio: float = 7.0
    confirmation_log_ratio: float = 4.5
    probe_odds: float = 30.0
    """At these odds of no crossing, an end is measured although the interval is still wide."""

    min_replicates: int = 6
    """The fewest readings whose agreement a fair coin gives less than once in 40."""
    min_dispersion_readings: int = 9
    """Before a search on counts converges. With fewer, it stops on a low estimate by chance."""

    limit_offset: float = 0.8
    """In widths: two sigmas of Gaussian noise, where one answer says most about a limit."""
    lack_of_fit_score: float = 2.0
    """The z-score above which a model with known noise is put to the diagnostics."""
    remainder_deviance: float = 13.0
    """A second step is reported if it lowers the deviance by this much."""

    # With `start`: the largest step beyond the measured levels
    expansion_fraction: float = 0.1
    """Of a linear range."""
    expansion_factor: float = 2.0
    """On a log scale."""

    # Windows. A score is a sum of z-scores against the target: 1 for a true answer at 0.5.
    min_opening_fraction: float = 1 / 32
    """Of the range: the default `min_opening`."""
    max_reading_score: float = 3.0
    """So that one faulty count decides nothing."""
    window_score: float = 2.0
    """The edges are searched from this score on, which one stray answer does not reach."""
    certain_score: float = 8.0
    """A level with 20% of stray answers reaches it about once in 20,000 tests."""

    # Blocks
    block_information: float = 0.15
    """The expected information of one block, in nats."""
    max_block_fraction: float = 0.2
    """Of the readings so far."""
    remaining_fraction: float = 0.15
    """Of the readings that are predicted to remain, so that a block does not overshoot the stop."""


PARAMETERS = PolicyParameters()
