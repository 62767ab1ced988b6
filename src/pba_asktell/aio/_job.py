"""One search against its async oracle.

A job always runs in a task of its own. asyncio's `Task.cancel` then reaches it as the cancelling
of a scope, which respects shields and never overtakes an answer that has already arrived.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from inspect import isawaitable
from math import inf
from typing import Any

import anyio
from anyio.lowlevel import RunVar, checkpoint_if_cancelled

from .._base import BaseSearch, SearchInternals
from .._channel import ChannelSearch
from .._errors import PBAError, Skip
from .._journal.log import Change
from .._reading import Answer
from .._runner import Driver, add_level_note

type Oracle = Callable[[Any], Awaitable[Any]]

_MAX_JOURNAL_THREADS = 40

_processor_lock = RunVar[anyio.Lock]("pba_asktell.processor_lock")
_journal_limiter = RunVar[anyio.CapacityLimiter]("pba_asktell.journal_limiter")


class BlockingOracleError(TypeError):
    """A mistake in the program, and not a failed measurement."""


def is_being_cancelled() -> bool:
    """Whether a scope around this task is cancelled, so that its next checkpoint will raise."""
    return anyio.current_effective_deadline() == -inf


async def wait_for_processor() -> None:
    """Resume at most one caller per iteration of the event loop, in FIFO order.

    The caller computes from here until its next await. Acquiring the lock always yields, and
    releasing it wakes the next caller in the next iteration, after the loop has polled its timers
    and I/O. All runners on one loop share the lock.
    """
    if (lock := _processor_lock.get(None)) is None:
        _processor_lock.set(lock := anyio.Lock())
    await lock.acquire()
    lock.release()


def _get_journal_limiter() -> anyio.CapacityLimiter:
    """Not anyio's default limiter, which the host's own blocking calls can exhaust."""
    if (limiter := _journal_limiter.get(None)) is None:
        _journal_limiter.set(limiter := anyio.CapacityLimiter(_MAX_JOURNAL_THREADS))
    return limiter


class Job:
    def __init__(
        self,
        search: BaseSearch[Any, Any],
        oracle: Oracle,
        in_flight: int,
        after_reading: Callable[[Any], object] | None,
    ) -> None:
        self._search, self._internals, self._oracle = search, SearchInternals(search), oracle
        self._in_flight, self._after_reading = in_flight, after_reading
        self.error: BaseException | None = None

    async def run(self) -> None:
        """Raises nothing but a cancellation. A failure is left in `error`."""
        await self._capture_errors(
            self._run_sequentially if self._in_flight == 1 else self._run_concurrently
        )

    async def _capture_errors(
        self, work: Callable[..., Awaitable[None]], *arguments: object
    ) -> None:
        try:
            await work(*arguments)
        except anyio.get_cancelled_exc_class() as cancelled:
            if is_being_cancelled():
                raise
            # Passing this on would silently cancel every other search.
            failure = PBAError("the oracle awaited something that was cancelled")
            failure.__cause__ = cancelled
            self._record_error(failure)
        except GeneratorExit:
            raise
        except BaseException as error:
            self._record_error(error)

    def _record_error(self, error: BaseException) -> None:
        if self.error is None or not isinstance(error, Exception):
            self.error = error
        elif error is not self.error:
            self.error.add_note(f"another call in flight failed too: {error!r}")

    async def _run_sequentially(self) -> None:
        await wait_for_processor()
        driver = await self._apply_and_persist(Driver, self._search)
        while (level := driver.level) is not None:
            if await self._measure(level, driver.send_answer) and self._after_reading is not None:
                self._after_reading(self._search)
                await self._apply_and_persist(driver.restart)

    async def _run_concurrently(self) -> None:
        search = self._search
        assert isinstance(search, ChannelSearch)
        pending_levels: list[Any] = []

        async def measure_level(level: Any) -> None:
            record_answer = partial(self._internals.record_answer, level)
            try:
                if await self._measure(level, record_answer) and self._after_reading is not None:
                    self._after_reading(search)
            finally:
                pending_levels.remove(level)
                completion_event.set()

        async with anyio.create_task_group() as group:
            while True:
                await wait_for_processor()
                completion_event = anyio.Event()
                free_count = int(min(self._in_flight, self._internals.remaining_budget)) - len(
                    pending_levels
                )
                if free_count > 0 and self.error is None and not search.done:
                    for level in search.ask_many(free_count, pending=pending_levels):
                        pending_levels.append(level)
                        group.start_soon(self._capture_errors, measure_level, level)
                if not pending_levels:
                    return
                await completion_event.wait()

    async def _measure(self, level: Any, record_answer: Callable[[Answer | Skip], None]) -> bool:
        """Whether the level gave a reading, and not a skip."""
        await checkpoint_if_cancelled()
        try:
            try:
                call = self._oracle(level)
                if not isawaitable(call):
                    raise BlockingOracleError(
                        f"the oracle must be async, but it returned {call!r}: "
                        "wrap a blocking one with aio.Instrument.wrap, as in Instrument().wrap(f)"
                    )
                answer: Answer | Skip = await call
            except Skip as skip:
                answer = skip
            try:
                with anyio.CancelScope(shield=True):  # An answer that has arrived is recorded.
                    await wait_for_processor()
            except anyio.get_cancelled_exc_class(), KeyboardInterrupt:  # These bypass a shield.
                record_answer(answer)
                raise
            await self._apply_and_persist(record_answer, answer)
        except (Exception, KeyboardInterrupt) as error:
            add_level_note(error, level)
            raise
        return not isinstance(answer, Skip)

    async def _apply_and_persist[T](self, change: Callable[..., T], *arguments: object) -> T:
        """Change the search at once, then wait for its journal without stalling the loop."""
        log = self._internals.log
        if log.journal is None:
            return change(*arguments)
        changes: list[Change] = []
        try:
            with log.defer_writes(changes):
                outcome = change(*arguments)
        finally:
            if changes:
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(log.write, limiter=_get_journal_limiter())
                    log.roll_back()
                    if self._after_reading is not None:  # Many writes can finish together.
                        await wait_for_processor()
        for written in changes:  # Another task's write may have taken these along, and failed.
            if written.error is not None:
                raise written.error
        return outcome
