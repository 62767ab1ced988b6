"""What the searches for several thresholds share: the budget, and whose level is next.

Entries are only stored when they arrive, and reach the thresholds' engines at the next query.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from math import inf

from ..._checks import Level
from ..._config import StoppingRule
from ..._domain.axis import Axis
from ..._models.base import GOLDEN_RATIO
from ..._reading import Entry, get_asked_level
from ..engine import Engine, Progress

_UNKNOWN = sentinel("_UNKNOWN")
_MAX_SINGLE_UPDATES = 64  # More entries reach an engine as a batch, which drops its open block.


class CompositeEngine(ABC):
    def __init__(self, axis: Axis, rule: StoppingRule, entries: Sequence[Entry]) -> None:
        self._axis = axis
        self._entries: list[Entry] = []
        self.reading_count = 0
        self.set_rule(rule)
        self.extend(entries)

    @abstractmethod
    def _update_engines(self) -> list[Engine]:
        """Return the engine of each threshold, with its entries so far."""

    # Taking entries in

    @property
    def skip_count(self) -> int:
        return len(self._entries) - self.reading_count

    @property
    def remaining_budget(self) -> float:
        budget = self._rule.max_readings
        return inf if budget is None else budget - len(self._entries)

    def set_rule(self, rule: StoppingRule) -> None:
        self._rule = rule
        self._forwarded_count = 0
        self._next_engine: Engine | _UNKNOWN | None = _UNKNOWN

    def add(self, point: float, entry: Entry) -> None:
        self.extend([entry])

    def extend(self, entries: Sequence[Entry]) -> None:
        was_spent = self.remaining_budget <= 0
        self._entries += entries
        self.reading_count += sum(entry[2] > 0 for entry in entries)
        self._next_engine = _UNKNOWN
        if self.remaining_budget <= 0 and not was_spent:
            self.set_rule(self._rule)

    def _get_engine_rule(self) -> StoppingRule:
        """The budget is that of the whole search. A threshold's is unlimited until then."""
        return replace(self._rule, max_readings=None if self.remaining_budget > 0 else 0)

    def _take_new_entries(self) -> list[Entry]:
        start, self._forwarded_count = self._forwarded_count, len(self._entries)
        return self._entries[start:]

    def _forward_entries(self, engine: Engine, entries: Sequence[Entry]) -> None:
        if len(entries) > _MAX_SINGLE_UPDATES or not all(entry[2] for entry in entries):
            engine.extend(entries)
        else:
            for entry in entries:
                engine.add(self._axis.get_point(entry[0]), entry)

    # Whose level is next

    def is_done(self) -> bool:
        return self.remaining_budget <= 0 or self._find_next_engine() is None

    def _find_next_engine(self) -> Engine | None:
        """Return the first in rank that is not done, or None if a threshold is inconsistent."""
        if self._next_engine is _UNKNOWN:
            ranked, self._next_engine = self._rank_engines(), None
            # To confirm that a threshold is done costs a fit at each reading, so that comes last.
            running = (engine for engine in ranked if engine.compute_progress().is_running)
            for engine in chain(running, ranked):
                if not engine.is_done():
                    self._next_engine = engine
                if self._next_engine or engine.is_inconsistent():
                    break
        return self._next_engine

    def _compute_progress(self) -> dict[Engine, Progress]:
        return {engine: engine.compute_progress() for engine in self._update_engines()}

    def _rank_engines(self) -> list[Engine]:
        """The threshold that is furthest from done is first."""
        progress = self._compute_progress()
        engines = sorted(progress, key=progress.__getitem__, reverse=True)
        if self.remaining_budget < len(self._entries):
            # Take turns, or a threshold that cannot converge would spend the others' budget.
            running = [engine for engine in progress if progress[engine].is_running]
            turn = int(GOLDEN_RATIO * len(self._entries) % 1.0 * len(running))
            engines[: len(running)] = running[turn:] + running[:turn]
        if self._rule.move_cost and self._entries:
            current_level = get_asked_level(self._entries[-1])
            engines.sort(key=lambda engine: engine.select_level() != current_level)
        return engines

    def select_level(self) -> Level:
        return self.select_levels(1, ())[0]

    def select_levels(self, count: int, pending: Sequence[float]) -> list[Level]:
        """Each level of a batch goes to the running threshold with the fewest open levels."""
        first = self._find_next_engine()
        if count == 1 and not pending:
            return [(first or self._rank_engines()[0]).select_level()]
        progress = self._compute_progress()
        engines = [
            e for e in self._rank_engines() if e is first or not first or progress[e].is_running
        ]
        counts = dict.fromkeys(engines, 0)
        open_points: dict[Engine, list[float]] = {engine: [] for engine in progress}
        for point in pending:
            open_points[min(progress, key=lambda e: abs(progress[e].median - point))].append(point)
        for _ in range(count):
            counts[min(engines, key=lambda e: counts[e] + len(open_points[e]))] += 1
        batches = (e.select_levels(counts[e], open_points[e]) for e in engines if counts[e])
        return [level for batch in batches for level in batch]
