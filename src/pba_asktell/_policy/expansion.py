"""With `start`: the range of measured levels grows in bounded steps, and only where it must."""

from math import inf, log

import numpy as np

from .._config import Settings
from .._domain.domain import Domain
from .._domain.levels import SLACK
from .._models.binomial import compute_side_evidence
from .._observations import Observations
from .parameters import PARAMETERS


class Expansion:
    """`settings` are oriented, and the axis of `domain` has a `start_level`."""

    def __init__(self, settings: Settings, domain: Domain, observations: Observations) -> None:
        self._settings, self._domain, self._observations = settings, domain, observations
        axis = domain.axis
        self._stride = PARAMETERS.expansion_fraction * (axis.end - axis.start)
        if axis.logarithmic:
            self._stride = log(PARAMETERS.expansion_factor)
        # Rounding must neither exceed the bound nor lose the level that lies on it.
        self._stride *= 1.0 - SLACK if axis.levels is None else 1.0 + SLACK
        self._lowest, self._highest, self._count = inf, -inf, 0

    def limit_points(self, points: list[float], asked_range: tuple[float, float]) -> list[float]:
        """Return each point, or the nearest that the readings so far allow.

        A step also counts from `asked_range`, or a source that falls short would never advance.
        """
        if not self._observations:
            axis = self._domain.axis
            return [self._domain.find_nearest(axis.get_point(axis.start_level))] * len(points)
        measured = self._observations.rows[3 * self._count :: 3]
        lower = self._lowest = min([self._lowest, *measured])
        upper = self._highest = max([self._highest, *measured])
        self._count = len(self._observations)
        if min(points) < lower:
            lower = self._find_bound(lower, min(lower, asked_range[0]), -1)
        if max(points) > upper:
            upper = self._find_bound(upper, max(upper, asked_range[1]), 1)
        return [min(max(point, lower), upper) for point in points]

    def _find_bound(self, outermost: float, origin: float, sign: int) -> float:
        if not self._points_outward(sign):
            return self._domain.find_nearest(outermost)
        inner, outer = self._domain.find_bracket(origin + sign * self._stride)[::sign]
        is_stuck = sign * (inner - self._domain.find_nearest(origin)) <= 0.0
        return outer if is_stuck else inner  # The next level may be further than the stride.

    def _points_outward(self, sign: int) -> bool:
        """Return whether the outermost block of an isotonic fit is short of the threshold.

        A block that stays near the target counts too, since only a further level can bracket it.
        """
        points, answers, trials = self._observations.get_columns()
        _, indices = np.unique(-sign * points, return_inverse=True)
        successes, totals = (
            np.bincount(indices, each).cumsum()
            for each in (self._settings.to_successes(answers), trials)
        )
        block, target = (sign * successes / totals).argmax(), self._settings.crossing_rate
        excess = sign * (successes[block] / totals[block] - target)
        max_excess = 1.0 - target if sign > 0 else target
        is_near_target = totals[block] >= PARAMETERS.min_replicates and excess < 0.5 * max_excess
        evidence = compute_side_evidence(successes[block], totals[block], target)
        return bool(excess < 0.0 or (is_near_target and not evidence))
