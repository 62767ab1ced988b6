"""`--jobs`: a blocking oracle in worker threads, on the async runner."""

import asyncio
from collections.abc import Callable
from typing import Any

from anyio import CapacityLimiter, to_thread

from .. import aio
from .._channel import ChannelSearch
from .._reading import Reading

_SIGNAL_POLL_SECONDS = 0.05


def run_in_threads[R](
    search: ChannelSearch[Any, R],
    oracle: Callable[[Any], Reading],
    job_count: int,
    on_step: Callable[[Any], None] | None,
) -> R:
    """Run `search` with up to `job_count` calls of `oracle` at a time.

    After an exception no call starts. The running calls are awaited, and their readings recorded.
    """

    async def run_search() -> R:
        limiter = CapacityLimiter(job_count)

        async def measure_level(level: object) -> Reading:
            return await to_thread.run_sync(oracle, level, limiter=limiter)

        _schedule_wakeups()
        return await aio.run(search, measure_level, in_flight=job_count, on_step=on_step)

    return asyncio.run(run_search())


def _schedule_wakeups() -> None:
    """Signal handlers run only in the main thread, even if another thread received the signal."""
    asyncio.get_running_loop().call_later(_SIGNAL_POLL_SECONDS, _schedule_wakeups)
