"""Readings as users give them and get them back."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import islice
from typing import Any, overload

import numpy as np

from ._checks import Level


@dataclass(frozen=True, slots=True)
class Reading:
    """One measurement. An oracle returns it to report a count, or the level that it applied.

    Parameters
    ----------
    z : bool, int or float
        The answer, the number of true answers in `trials`, or with `values=True` the value.
    x : level, optional
        The level that was applied. The default is the level that was asked for.
    trials : int, default 1
        The number of trials that `z` counts.
    """

    z: bool | int | float
    _: KW_ONLY
    x: Any = None
    trials: int = 1


type Answer = bool | float | np.bool_ | np.integer[Any] | np.floating[Any] | Reading

type Entry = tuple[Level, Any, int]
"""The level, z and trials of a reading. A skip has no trials."""


class AnnotatedEntry(tuple[Level, Any, int]):
    """An entry with the circumstances of its reading."""

    asked: Level | None  # the level that was asked for, if another was applied
    concurrency: int  # the number of open levels of its batch, itself included, or 0


def annotate_entry(entry: Entry, asked: Level | None, concurrency: int) -> Entry:
    if asked is None and not concurrency:
        return entry
    annotated = AnnotatedEntry(entry)
    annotated.asked, annotated.concurrency = asked, concurrency
    return annotated


def get_asked_level(entry: Entry) -> Level:
    return entry.asked if type(entry) is AnnotatedEntry and entry.asked is not None else entry[0]


def get_concurrency(entry: Entry) -> int:
    return entry.concurrency if type(entry) is AnnotatedEntry else 0


def mark_concurrent(entries: Sequence[Entry], counts: Iterable[int]) -> list[Entry]:
    return [annotate_entry(entry, None, n) for entry, n in zip(entries, counts, strict=True)]


def unpack_reading(reading: Reading, x: object, trials: object) -> tuple[Any, Any, int]:
    """Return the z, level and trials of `reading`, merged with the arguments `x` and `trials`."""
    if x is not None and reading.x is not None and x != reading.x:
        raise ValueError(f"x={x!r} differs from the Reading's x={reading.x!r}: give it once")
    if trials not in (1, reading.trials):
        raise ValueError(f"trials={trials!r} differs from the Reading's: give it once")
    return reading.z, x if reading.x is None else reading.x, reading.trials


class Snapshot[E](Sequence[Reading]):
    """The readings that existed at its creation, each built on access."""

    def __init__(self, entries: list[E]) -> None:
        self._entries, self._indices = entries, range(len(entries))

    @abstractmethod
    def _to_reading(self, entry: E, /) -> Reading: ...

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> Reading: ...
    @overload
    def __getitem__(self, index: slice) -> list[Reading]: ...
    def __getitem__(self, index: int | slice) -> Reading | list[Reading]:
        if isinstance(index, slice):
            return [self[i] for i in self._indices[index]]
        return self._to_reading(self._entries[self._indices[index]])

    def __iter__(self) -> Iterator[Reading]:
        return map(self._to_reading, islice(self._entries, len(self)))


class History(Snapshot[Entry]):
    """The readings of a `Search`, as a view of its log."""

    def _to_reading(self, entry: Entry) -> Reading:
        x, z, trials = entry
        return Reading(z, x=x, trials=trials)

    def get_concurrencies(self) -> Iterator[int]:
        return map(get_concurrency, islice(self._entries, len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))
