"""The calls that every search on one channel has: one level is asked, and one answer is told."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol, Self

from . import _checks as check
from ._base import AnyEngine, BaseSearch, build_no_ask_error
from ._checks import Level
from ._columns import parse_columns, prefix_row
from ._config import list_options
from ._errors import ContradictionError, Skip
from ._models.base import ImpossibleReading
from ._observations import parse_answer
from ._reading import (
    Answer,
    Entry,
    History,
    Reading,
    annotate_entry,
    mark_concurrent,
    unpack_reading,
)

_MAX_BATCH_SIZE = 1_000_000


class ChannelEngine(AnyEngine, Protocol):
    reading_count: int

    @property
    def skip_count(self) -> int: ...
    def add(self, point: float, entry: Entry) -> None: ...
    def extend(self, entries: Sequence[Entry]) -> None: ...
    def select_levels(self, count: int, pending: Sequence[float]) -> list[Level]: ...
    def predict(self, value: float) -> float: ...


class ChannelSearch[E: ChannelEngine, R](BaseSearch[E, R]):
    """It checks each call, records it, and passes it on to the engine."""

    _concurrent_count = 0  # levels of the latest batch that are not yet answered

    @classmethod
    def over(
        cls, items: Iterable[Level], *, weights: Iterable[float] | None = None, **options: Any
    ) -> Self:
        """Create a search over an ordered list of labels.

        Levels are labels. `tol`, `result().x` and `belief` are in list indices.

        Parameters
        ----------
        items : iterable of str or float
            Unique labels, in order.
        weights : iterable of float, optional
            The prior weight of each item being the first past the threshold.
        **options
            The options of the class, except those that define the levels.
        """
        search = cls.__new__(cls)
        search._check_option_names(options, f"{cls.__name__}.over")
        search._open(list_options(items, weights, options))
        return search

    # Asking

    def ask_many(self, n: int, *, pending: Iterable[Any] = ()) -> list[Any]:
        """Return levels to measure concurrently. Answer each with `tell(z, x=level)`, in any order.

        Parameters
        ----------
        n : int
            The number of levels. They may repeat.
        pending : iterable of levels
            The levels that are still being measured.
        """
        n = check.integer("n", n, 0, _MAX_BATCH_SIZE)
        points = [
            self._axis.locate(level)[1] for level in check.to_bounded_list("pending", pending)
        ]
        levels = self._query_engine(lambda engine: engine.select_levels(n, points)) if n else []
        if n + len(points) > 1:
            self._concurrent_count = n + len(points)
        return levels

    # Telling

    def tell(self, z: Answer, *, x: Any = None, trials: int = 1) -> None:
        """Record one reading.

        Parameters
        ----------
        z : bool, int, float or Reading
            The answer, the number of true answers in `trials`, or with `values=True` the value.
        x : level, optional
            The level that was applied. The default is the open ask.
        trials : int, default 1
            The number of trials that `z` counts.

        Raises
        ------
        OutOfTurnError
            If `x` is omitted and no ask is open.
        ContradictionError
            If `p` or `rates` make the reading impossible.
        """
        self._tell(z, x, trials, self._log.pending)

    def _tell(self, z: Any, x: Any, trials: int, asked: Any) -> None:
        log, axis = self._log, self._axis
        if type(z) is not bool or type(trials) is not int or trials != 1 or self._settings.values:
            if isinstance(z, Reading):
                z, x, trials = unpack_reading(z, x, trials)
            z, trials = parse_answer(z, trials, self._settings.values)
        if x is not None:
            level, point = axis.locate(x)
        elif asked is not None:
            level, point = asked, asked if axis.is_identity else axis.get_point(asked)
        else:
            raise build_no_ask_error("name_level")
        entry: Entry = level, z, trials
        if level is not log.pending:
            # A label is never a read-back: whoever tells another one chose it.
            is_read_back = asked != level and axis.labels is None
            concurrency = self._concurrent_count if log.pending is None else 0
            entry = annotate_entry(entry, asked if is_read_back else None, concurrency)
            self._concurrent_count -= concurrency > 0
        engine, log.cache = log.cache or self._rebuild_engine(), None
        try:
            engine.add(point, entry)
        except ImpossibleReading:
            raise describe_contradiction(entry) from None
        log.append(entry)
        log.cache = engine

    def tell_many(self, z: Any, *, x: Any = None, trials: Any = 1) -> None:
        """Record many readings atomically. An error names the first invalid row, from 0.

        Parameters
        ----------
        z : array_like or sequence of Reading
            The answers, or readings with their levels, such as another search's `history`.
        x, trials : array_like
            The level and the number of trials of each row. They broadcast with `z`.
        """
        entries = parse_columns(self._axis, self._settings.values, z, x, trials)
        if not entries:
            return
        if isinstance(z, History):
            entries = mark_concurrent(entries, z.get_concurrencies())
        elif self._concurrent_count:
            entries = mark_concurrent(entries, [self._concurrent_count] * len(entries))
            self._concurrent_count = max(self._concurrent_count - len(entries), 0)
        engine = self._take_engine()
        first_index = engine.reading_count
        try:
            engine.extend(entries)
        except ImpossibleReading as error:
            row = error.index - first_index
            raise prefix_row(row, describe_contradiction(entries[row])) from None
        self._log.extend(entries)
        self._log.cache = engine

    def skip(self, x: Any = None) -> None:
        """Record that the level `x`, by default the open ask, cannot be measured."""
        if x is None and (x := self._log.pending) is None:
            raise build_no_ask_error("name_skip")
        level, point = self._axis.locate(x)
        self._axis.require_level(level, point)
        engine = self._take_engine()
        self._log.append(entry := (level, 0, 0))
        engine.extend([entry])
        self._log.cache = engine

    def _record_answer(self, level: Level, answer: Answer | Skip) -> None:
        if isinstance(answer, Skip):
            self.skip(level)
        else:
            self._tell(answer, None, 1, level)

    # Results

    @property
    def history(self) -> Sequence[Reading]:
        """The readings so far."""
        if self._query_engine(lambda engine: engine.skip_count):
            return History([entry for entry in self._log.entries if entry[2]])
        return History(self._log.entries)


def describe_contradiction(entry: Entry) -> ContradictionError:
    return ContradictionError(
        f"z={entry[1]} at x={entry[0]!r} contradicts the earlier readings, and the given p or "
        "rates allow no such error. Undo the wrong reading, or search again without them."
    )
