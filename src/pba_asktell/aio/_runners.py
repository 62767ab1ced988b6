"""Run one search or many against async oracles."""

from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from math import inf
from reprlib import repr as brief
from typing import Any, Self

import anyio
from anyio.lowlevel import checkpoint

from .. import _checks as check
from .._base import BaseSearch
from .._channel import ChannelSearch
from .._errors import PBAError
from .._progress import BatchProgress, show_search_progress
from .._runner import check_job, combine_hooks
from ._job import BlockingOracleError, Job, Oracle, wait_for_processor

_MAX_IN_FLIGHT = 100_000

# Starting thousands of tasks in one iteration would stall the event loop.
_STARTS_PER_ITERATION = 8


class RunErrors(ExceptionGroup[Exception], PBAError):
    """The exceptions of the searches that failed. Each has notes of its key and level.

    Attributes
    ----------
    searches : dict
        Every search, by key.
    results : dict
        The results of the searches that finished, by key.
    """

    searches: dict[Any, Any]
    results: dict[Any, Any]

    def _attach_state(self, searches: dict[Any, Any], results: dict[Any, Any]) -> Self:
        self.searches, self.results = searches, results
        return self

    def derive(self, excs: Sequence[Exception], /) -> RunErrors:  # type: ignore[override]
        """Keep `searches` and `results` in the subgroups that `except*` creates."""
        return RunErrors(self.message, excs)._attach_state(self.searches, self.results)


async def run[R](
    search: BaseSearch[Any, R],
    oracle: Oracle,
    *,
    in_flight: int = 1,
    on_step: Callable[[Any], object] | None = None,
    progress: bool = False,
) -> R:
    """Await `oracle(level)` and record its answers until the search is done.

    After an exception or a cancellation the search keeps every answer that has arrived.

    Parameters
    ----------
    search : Search, WindowSearch, MultiTargetSearch or SearchArray
        The search, which may already have readings.
    oracle : async callable
        Takes a level, and returns an answer or a `Reading`, or raises `Skip`. Wrap a blocking
        function with `Instrument.wrap`.
    in_flight : int, default 1
        The maximum number of concurrent calls of `oracle`. It must be 1 for a `SearchArray`.
    on_step : callable, optional
        A synchronous function, called as `on_step(search)` after each reading.
    progress : bool, default False
        Whether to draw a progress bar on standard error. Requires tqdm.

    Returns
    -------
    Result
        The result of `search`, in the type that its class gives.
    """
    check_job(search, oracle, on_step)
    in_flight = _parse_in_flight(in_flight, [search])
    with show_search_progress(search, progress) as redraw:
        job = Job(search, oracle, in_flight, combine_hooks((on_step, redraw)))
        async with anyio.create_task_group() as group:
            group.start_soon(job.run)
    if job.error is not None:
        raise job.error
    return search.result()


async def run_all[Key: Hashable, R](
    jobs: Mapping[Key, tuple[BaseSearch[Any, R], Oracle]],
    *,
    in_flight: int = 1,
    on_step: Callable[[Key, Any], object] | None = None,
    progress: bool = False,
) -> dict[Key, R]:
    """Run many searches concurrently.

    Parameters
    ----------
    jobs : mapping of key to (search, oracle)
        Each search with its async oracle, as for `run`.
    in_flight : int, default 1
        The maximum number of concurrent calls for each search.
    on_step : callable, optional
        A synchronous function, called as `on_step(key, search)` after each reading.
    progress : bool, default False
        Whether to draw one progress bar for all searches. Requires tqdm.

    Returns
    -------
    dict
        The result for each key, in the order of `jobs`.

    Raises
    ------
    RunErrors
        If any search failed, once the others have finished.
    """
    async with as_completed(jobs, in_flight=in_flight, on_step=on_step, progress=progress) as done:
        results = {key: result async for key, result in done}
    return {key: results[key] for key in jobs}


@asynccontextmanager
async def as_completed[Key: Hashable, R](
    jobs: Mapping[Key, tuple[BaseSearch[Any, R], Oracle]],
    *,
    in_flight: int = 1,
    on_step: Callable[[Key, Any], object] | None = None,
    progress: bool = False,
) -> AsyncIterator[AsyncIterator[tuple[Key, R]]]:
    """Run many searches concurrently, and iterate over `(key, result)` in order of completion.

    Leaving the block cancels the unfinished searches, and raises `RunErrors` if any failed.

    Parameters
    ----------
    jobs, in_flight, on_step, progress
        As for `run_all`.

    Examples
    --------
    >>> async def print_results(jobs):
    ...     async with as_completed(jobs) as finished:
    ...         async for key, result in finished:
    ...             print(key, result.x)
    """
    searches = _parse_jobs(jobs, on_step)
    in_flight = _parse_in_flight(in_flight, searches.values())
    results: dict[Key, R] = {}
    failures: list[Exception] = []
    fatal: list[BaseException] = []  # raised as they are, where a task group would wrap them
    batch_progress = BatchProgress(len(jobs))
    sender, finished = anyio.create_memory_object_stream[tuple[Key, R]](inf)

    async def run_job(key: Key, search: BaseSearch[Any, R], oracle: Oracle) -> None:
        hooks = (
            on_step and partial(on_step, key),
            batch_progress.record_reading if progress else None,
        )
        job = Job(search, oracle, in_flight, combine_hooks(hooks))
        await job.run()
        if job.error is None:
            await wait_for_processor()  # A result can cost a fit.
            results[key] = search.result()
            sender.send_nowait((key, results[key]))
        else:
            job.error.add_note(f"in the search {key!r}")
            if not isinstance(job.error, Exception) or isinstance(job.error, BlockingOracleError):
                fatal.append(job.error)
                group.cancel_scope.cancel()
                return
            failures.append(job.error)
        batch_progress.record_completion(results.get(key))
        if batch_progress.finished_count == batch_progress.total:
            sender.close()

    async def start_jobs(items: list[tuple[Key, tuple[BaseSearch[Any, R], Oracle]]]) -> None:
        for count, (key, (search, oracle)) in enumerate(items, 1):
            group.start_soon(run_job, key, search, oracle)
            if count % _STARTS_PER_ITERATION == 0:
                await checkpoint()
        if not items:
            sender.close()

    with sender, finished, batch_progress.show_bar() if progress else nullcontext():
        async with anyio.create_task_group() as group:
            group.start_soon(start_jobs, list(jobs.items()))
            try:
                yield finished
            except anyio.get_cancelled_exc_class():
                raise
            except BaseException as error:
                fatal.append(error)
            group.cancel_scope.cancel()
    if fatal:
        raise fatal[0]
    if failures:
        message = f"{len(failures)} of {len(searches)} searches failed"
        raise RunErrors(message, failures)._attach_state(searches, results)


def _parse_in_flight(given: object, searches: Iterable[object]) -> int:
    in_flight = check.integer("in_flight", given, 1, _MAX_IN_FLIGHT)
    if in_flight > 1 and not all(isinstance(search, ChannelSearch) for search in searches):
        raise ValueError(
            f"in_flight must be 1 for a SearchArray, got {in_flight}: "
            "overlap the channels of a round inside the oracle"
        )
    return in_flight


def _parse_jobs[Key: Hashable, R](
    jobs: Mapping[Key, tuple[BaseSearch[Any, R], Oracle]], on_step: object
) -> dict[Key, BaseSearch[Any, R]]:
    if not isinstance(jobs, Mapping):
        raise TypeError(f"jobs must map each key to (search, oracle), got {brief(jobs)}")
    keys: dict[BaseSearch[Any, R], Key] = {}
    for key, job in jobs.items():
        if not isinstance(job, tuple | list) or len(job) != 2:
            raise TypeError(f"jobs[{key!r}] must be (search, oracle), got {brief(job)}")
        check_job(*job, on_step)
        if (first := keys.setdefault(job[0], key)) is not key:
            raise ValueError(f"jobs {first!r} and {key!r} share one Search: give each its own")
    return {key: search for search, key in keys.items()}
