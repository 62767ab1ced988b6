"""What every kind of search shares: a log, an engine that follows it, and the ways to store it.

The engine is only a cache of the log. Whatever is interrupted while using it drops it, since it
may be half updated, and the next call builds a new one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from copy import deepcopy
from dataclasses import asdict
from os import PathLike
from typing import Any, ClassVar, Protocol, Self

from . import _checks as check
from ._config import OPTION_NAMES, StoppingRule, parse_rule, take_rule
from ._errors import ContradictionError, JournalError, OutOfTurnError, Skip
from ._journal.file import Journal
from ._journal.log import Log
from ._journal.schema import Schema, State, read_dict, write_dict
from ._words import Action, action, option, setting

_UNCHANGED = sentinel("_UNCHANGED")


class AnyEngine(Protocol):
    @property
    def remaining_budget(self) -> float: ...
    def set_rule(self, rule: StoppingRule) -> None: ...
    def is_done(self) -> bool: ...
    def select_level(self) -> Any: ...
    def build_result(self) -> Any: ...


def build_no_ask_error(alternative: Action) -> OutOfTurnError:
    return OutOfTurnError(
        f"no ask is open: {action('ask')} first, or name it with {action(alternative)}"
    )


class BaseSearch[E: AnyEngine, R](ABC):
    """A subclass supplies its schema, its engine and its `tell` methods."""

    _schema_type: ClassVar[type[Schema]] = Schema

    @abstractmethod
    def _create_engine(self, rule: StoppingRule, entries: Sequence[Any]) -> E: ...

    @abstractmethod
    def _record_answer(self, level: Any, answer: Any) -> None:
        """Record an oracle's answer to a level, which may be a `Skip`."""

    # Construction

    def _check_option_names(self, options: dict[str, Any], caller: str) -> None:
        if unknown := options.keys() - OPTION_NAMES - set(self._schema_type.own_fields):
            raise TypeError(f"{caller} has no option {min(unknown)!r}")

    def _open(self, options: dict[str, Any]) -> None:
        """Create or resume the search from the arguments of its constructor."""
        path, resume = options.pop("journal", None), options.pop("resume", False)
        stopping, metadata = take_rule(options), options.pop("metadata", None)
        schema, rule = self._schema_type.create(options, metadata), parse_rule(**stopping)
        schema.check_rule(rule)
        resume = check.flag("resume", resume)
        if path is None and resume:
            raise ValueError(
                f"{setting('resume', True)} needs {option('journal')}, the file to resume"
            )
        journal = None if path is None else Journal(check.path("journal", path))
        if journal is not None and resume and (stored := journal.resume(schema)):
            self._set_state(stored, journal)
            self._change_rule(rule)
            return
        self._set_state(State(schema, rule, [], None), journal)
        if journal is not None:  # last, so that a refused search leaves no file
            journal.start(schema.encode_header(rule))

    def _set_state(self, state: State, journal: Journal | None) -> None:
        self._log: Log[E] = Log(state, journal)
        self._schema = state.schema
        self._settings, self._axis = state.schema.settings, state.schema.axis
        try:
            self._rebuild_engine()
        except ContradictionError as error:
            raise JournalError(f"{journal.name if journal else 'records'}: {error}") from None

    @property
    def metadata(self) -> dict[str, Any] | None:
        """A copy of the metadata that the search was created with, or None."""
        return deepcopy(self._schema.metadata)

    # The engine

    def _rebuild_engine(self) -> E:
        log = self._log
        log.cache = engine = self._create_engine(log.rule, log.entries)
        return engine

    def _query_engine[T](self, query: Callable[[E], T]) -> T:
        """Return `query(engine)`. Methods that run on every step inline this, for speed."""
        try:
            return query(self._log.cache or self._rebuild_engine())
        except BaseException:
            self._log.cache = None
            raise

    def _take_engine(self) -> E:
        """Remove the engine from the log's cache. Restore it once engine and log are updated."""
        engine, self._log.cache = self._log.cache or self._rebuild_engine(), None
        return engine

    # Asking

    @property
    def pending(self) -> Any:
        """The open ask, or None."""
        return self._log.pending

    def ask(self) -> Any:
        """The next level to measure. It is repeated until a `tell`, `skip` or `undo`."""
        log = self._log
        if log.pending is None:
            try:
                level = (log.cache or self._rebuild_engine()).select_level()
            except BaseException:
                log.cache = None
                raise
            if log.journal is None:
                log.pending = level
            else:
                log.record_ask(level)
        return log.pending

    def queries(self) -> Generator[Any, Any, R]:
        """Yield levels, take each answer through `send`, and return the result.

        `throw(Skip())` skips the level. The generator holds no state: after an error, call again.
        """
        while not self.done:
            level = self.ask()
            try:
                answer = yield level
            except Skip as skip:
                answer = skip
            self._record_answer(level, answer)
        return self.result()

    # Undo and stopping options

    def undo(self) -> None:
        """Remove the last reading or skip, by replaying those before it."""
        if not self._log.entries:
            raise OutOfTurnError("there is no reading or skip to undo")
        self._log.undo()

    def set_stopping(
        self,
        *,
        tol: float | _UNCHANGED | None = _UNCHANGED,
        rtol: float | _UNCHANGED | None = _UNCHANGED,
        confidence: float | _UNCHANGED = _UNCHANGED,
        max_readings: int | _UNCHANGED | None = _UNCHANGED,
        limits: tuple[float | None, float | None] | _UNCHANGED | None = _UNCHANGED,
        width_rtol: float | _UNCHANGED | None = _UNCHANGED,
        move_cost: float | _UNCHANGED = _UNCHANGED,
    ) -> None:
        """Change the given stopping options, which `Search` describes, and keep the others."""
        given: dict[str, Any] = {"tol": tol, "rtol": rtol, "confidence": confidence}
        given |= {"max_readings": max_readings, "limits": limits}
        given |= {"width_rtol": width_rtol, "move_cost": move_cost}
        changes = {name: value for name, value in given.items() if value is not _UNCHANGED}
        self._change_rule(parse_rule(**asdict(self._log.rule) | changes))

    def _change_rule(self, rule: StoppingRule) -> None:
        self._schema.check_rule(rule)
        if rule != self._log.rule:
            engine = self._take_engine()
            engine.set_rule(rule)  # first, so that a rule that it refuses is never stored
            self._log.set_rule(rule)
            self._log.cache = engine

    # Results

    @property
    def done(self) -> bool:
        """Whether to stop. This is advice: new readings are still taken, and can revoke it."""
        try:
            return (self._log.cache or self._rebuild_engine()).is_done()
        except BaseException:
            self._log.cache = None
            raise

    def result(self) -> R:
        """The estimate, the interval and the status, at any moment."""
        result: R = self._query_engine(lambda engine: engine.build_result())
        return result

    # Serialization

    def to_dict(self) -> dict[str, Any]:
        """The header and records of a journal of this search, as plain JSON."""
        log = self._log
        return write_dict(State(self._schema, log.rule, log.entries, log.pending))

    @classmethod
    def from_dict(cls, d: dict[str, Any]) -> Self:
        """The inverse of `to_dict`. The new search has no journal."""
        search = cls.__new__(cls)
        search._set_state(read_dict(cls._schema_type, d), None)
        return search

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Resume the journal at `path`, with its stored settings. New readings are appended."""
        journal = Journal(check.path("path", path))
        state = journal.read(cls._schema_type)
        if state is None:
            raise JournalError(f"{journal.name}, line 1: the header is missing or incomplete")
        search = cls.__new__(cls)
        search._set_state(state, journal)
        return search

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_dict, (self.to_dict(),)


class SearchInternals[E: AnyEngine]:
    """All that runners, displays and the command line use of a search, beyond its public names."""

    def __init__(self, search: BaseSearch[E, Any]) -> None:
        self.settings, self.axis, self.log = search._settings, search._axis, search._log
        self.record_answer, self.query_engine = search._record_answer, search._query_engine
        self._create_engine = search._create_engine

    @property
    def remaining_budget(self) -> float:
        return self.query_engine(lambda engine: engine.remaining_budget)

    def create_empty_engine(self) -> E:
        """Create an engine with no entries, to replay the log in stages."""
        return self._create_engine(self.log.rule, ())
