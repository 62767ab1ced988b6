"""Progress bars on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

import numpy as np

from ._base import BaseSearch, SearchInternals
from ._channel import ChannelSearch
from ._checks import import_extra
from ._composite_result import format_estimates

_REDRAW_INTERVAL_SECONDS = 0.1


@contextmanager
def _open_bar(
    total: int | None, unit: str, redraw: Callable[[Any], None], initial_count: int = 0
) -> Iterator[Callable[..., None]]:
    """Gives a function to call on every change. It is cheap unless a redraw is due."""
    if sys.stderr is None:  # as in a windowed program
        yield lambda *_: None
        return
    next_redraw_time = 0.0

    def on_change(*_: object) -> None:
        nonlocal next_redraw_time
        if monotonic() >= next_redraw_time:
            redraw(bar)
            next_redraw_time = monotonic() + _REDRAW_INTERVAL_SECONDS

    class Bar(import_extra("tqdm.auto", "progress").tqdm):  # type: ignore[misc]
        monitor_interval = 0  # or tqdm leaves a thread behind

    # The default lock includes a multiprocessing lock, whose creation fixes the start method.
    Bar.set_lock(import_extra("tqdm.std", "progress").TqdmDefaultWriteLock.th_lock)
    with Bar(total=total, unit=unit, initial=initial_count) as bar:
        try:
            yield on_change
        finally:
            redraw(bar)


@contextmanager
def show_search_progress(
    search: BaseSearch[Any, Any], enabled: bool
) -> Iterator[Callable[[Any], None] | None]:
    """A count with no total, since a search seldom spends its budget."""

    def redraw(bar: Any) -> None:
        if isinstance(search, ChannelSearch):
            bar.n = len(search.history)
            bar.set_postfix_str(format_estimates(search.result()))
        else:  # An array's result would fit every channel from scratch.
            bar.n, active = SearchInternals(search).query_engine(
                lambda engine: (engine.round_count, engine.get_active_mask())
            )
            bar.set_postfix_str(f"{active.sum():,} of {active.size:,} channels searching")

    if not enabled:
        yield None
        return
    if isinstance(search, ChannelSearch):
        unit, initial_count = " readings", len(search.history)
    else:
        unit, initial_count = (
            " rounds",
            SearchInternals(search).query_engine(lambda engine: engine.round_count),
        )
    with _open_bar(None, unit, redraw, initial_count) as on_change:
        yield on_change


class BatchProgress:
    """Counts of readings and of finished searches, for one summary bar."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.finished_count = self._converged_count = self._failed_count = self._reading_count = 0
        self._on_change: Callable[[], None] = lambda: None

    def record_reading(self, search: object) -> None:
        self._reading_count += 1
        self._on_change()

    def record_completion(self, result: Any) -> None:
        self.finished_count += 1
        self._failed_count += result is None
        self._converged_count += result is not None and bool(np.all(result.converged))
        self._on_change()

    @contextmanager
    def show_bar(self) -> Iterator[None]:
        def redraw(bar: Any) -> None:
            bar.n = self.finished_count
            failed = f", {self._failed_count} failed" if self._failed_count else ""
            bar.set_postfix_str(
                f"{self._converged_count} converged{failed}, {self._reading_count} readings"
            )

        with _open_bar(self.total, " searches", redraw) as self._on_change:
            yield
