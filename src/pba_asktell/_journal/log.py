"""All of a search that changes: its entries, its open ask and its stopping rule.

Memory always holds what the journal holds, plus a queue of unwritten changes. Three statements
move things between them: a change enters memory and the queue (`_commit`), leaves the queue for
the file (`Journal._write`), or leaves both queue and memory if it cannot be written (`roll_back`).
Each is one assignment with no call in it, which Python does not interrupt. So Ctrl-C cannot split
memory from the file, and nothing can be written out of order.

The log never looks inside an entry or an ask: its schema turns them into records.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from sys import maxsize
from threading import RLock
from typing import Any

from .._config import StoppingRule
from .file import Journal
from .schema import UNDO, Record, State, add_time, encode_stopping

_END = slice(maxsize, None)  # Assigning to this slice extends a list, without a call.


@dataclass(slots=True)
class Change:
    """A record, and the state to return to if it cannot be written."""

    record: Record
    entries: list[Any]  # Such a list only ever grows, so its length is enough to go back.
    length: int
    pending: Any
    rule: StoppingRule
    error: Exception | None = None


class Log[Cache]:
    def __init__(self, state: State, journal: Journal | None = None) -> None:
        self._schema, self.rule, self.entries, self.pending = state
        self.journal = journal
        # What the owner derived from the entries and the rule. A change to either clears it.
        self.cache: Cache | None = None
        self._unwritten: list[Change] = []
        self._deferred: list[Change] | None = None
        self._write_lock = RLock()

    # Changes

    def record_ask(self, level: Any) -> None:
        """Without a journal it is enough to set `pending`."""
        self._commit(self._schema.encode_ask(level), self.entries, (), level, self.rule)

    def append(self, entry: Any) -> None:
        if self.journal is None:  # `_commit` would cost a tenth of the quickest step.
            self.cache, self.pending, self.entries[_END] = None, None, (entry,)
        else:
            record = add_time(self._schema.encode_entry(entry))
            self._commit(record, self.entries, (entry,), None, self.rule)

    def extend(self, entries: Sequence[Any]) -> None:
        """One record holds them all, so that not even a crash keeps only some."""
        record = {} if self.journal is None else add_time(self._schema.encode_batch(entries))
        self._commit(record, self.entries, entries, None, self.rule)

    def undo(self) -> None:
        self._commit(UNDO, self.entries[:-1], (), None, self.rule)

    def set_rule(self, rule: StoppingRule) -> None:
        self._commit(encode_stopping(rule), self.entries, (), self.pending, rule)

    def _commit(
        self, record: Record, kept: list[Any], added: Sequence[Any], asked: Any, rule: StoppingRule
    ) -> None:
        change = Change(record, self.entries, len(self.entries), self.pending, self.rule)
        queued = () if self.journal is None else (change,)
        if added or kept is not self.entries or rule is not self.rule:
            self.cache = None
        if self._deferred is not None:
            self._deferred += queued
        after = kept, added, asked, rule, queued
        try:
            self.entries, kept[_END], self.pending, self.rule, self._unwritten[_END] = after
            self._save()
        except BaseException:  # An interrupt. The measurement was made all the same.
            self._save()
            raise
        if change.error is not None:
            raise change.error

    # Writing

    def _save(self) -> None:
        if self._deferred is None:
            self.write()
            self.roll_back()

    @contextmanager
    def defer_writes(self, changes: list[Change]) -> Iterator[None]:
        """Collect changes and write none. Follow it with `write`, `roll_back` and their errors."""
        try:
            self._deferred = changes
            yield
        finally:
            self._deferred = None

    def write(self) -> None:
        """Write the queue, from any thread. A failure blocks it until `roll_back`."""
        with self._write_lock:
            changes = self._unwritten.copy()
            if self.journal is not None and changes and changes[0].error is None:
                try:
                    self.journal.append([change.record for change in changes], self._unwritten)
                except Exception as error:
                    changes[0].error = error

    def roll_back(self) -> None:
        """If a write failed, return to what the journal holds. Each lost change gets the error."""
        lost = self._unwritten.copy()
        if lost and (first := lost[0]).error is not None:
            for change in lost:
                change.error = first.error
            before = first.entries[: first.length], first.pending, first.rule, None, ()
            self.entries, self.pending, self.rule, self.cache, self._unwritten[:] = before
