"""Blocks: once a reading carries little information, one posterior plans several of them.

A block's size is a power of two that divides its start. Blocks then nest, so the block of any
reading follows from a few prefixes of the observations, and a replay need not visit the others.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._observations import Observations
from .parameters import PARAMETERS
from .selection import Evaluation, Selector, round_to_power_of_two

_MAX_SIZE = 64


class Block(NamedTuple):
    """The points for the readings from index `start` to `end`, planned on one evaluation."""

    start: int
    end: int
    evaluation: Evaluation
    points: list[float]


class BlockScheduler:
    """`evaluate` takes the length of a prefix of `observations`."""

    def __init__(
        self, observations: Observations, evaluate: Callable[[int], Evaluation], selector: Selector
    ) -> None:
        self._rows, self._evaluate, self._selector = observations.rows, evaluate, selector
        self._latest: Block | None = None

    def find_open_block(self, index: int) -> Block | None:
        """Return the block that started before reading number `index` and plans it, if any."""
        if self._latest is None or self._latest.end < index:
            starts = {index >> bits << bits for bits in range(_MAX_SIZE.bit_length())}
            for start in sorted(starts - {index}):
                if not self._is_planned(start) and start + self._get_max_size(start) > index:
                    self._latest = self._plan(start, self._get_max_size(start))
        block = self._latest
        if block is None or not block.start < index < block.end:
            return None
        # A count can be worth more than a whole block, so it ends the plan.
        return block if max(self._rows[3 * block.start + 2 :: 3]) == 1.0 else None

    def find_block(self, index: int) -> Block:
        """Return the block of reading number `index`, and plan it if it starts there."""
        if block := self.find_open_block(index):
            return block
        if self._latest is not None and self._is_planned(index):
            return self._latest if self._latest.start == index else self._plan(index, 1)
        self._latest = self._plan(index, self._get_max_size(index))
        return self._latest

    def select_point(self, index: int) -> float:
        block = self.find_block(index)
        return block.points[index - block.start]

    def _is_planned(self, index: int) -> bool:
        return self._latest is not None and index < self._latest.end

    def _get_max_size(self, start: int) -> int:
        if not start or self._rows[3 * start - 1] > 1.0:
            return 1
        return round_to_power_of_two(
            min(start & -start, PARAMETERS.max_block_fraction * start, _MAX_SIZE)
        )

    @np.errstate(all="ignore")
    def _plan(self, start: int, max_size: int) -> Block:
        evaluation = self._evaluate(start)
        points = self._selector.plan_block(evaluation, max_size)
        return Block(start, start + len(points), evaluation, points)
