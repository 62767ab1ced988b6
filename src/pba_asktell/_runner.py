"""The blocking runner, and the parts that it shares with the async runners."""

from collections.abc import Callable, Iterable
from reprlib import repr as brief
from typing import Any

from . import _checks as check
from ._base import BaseSearch
from ._errors import Skip
from ._progress import show_search_progress
from ._reading import Answer


def run[R](
    search: BaseSearch[Any, R],
    oracle: Callable[[Any], Any],
    *,
    on_step: Callable[[Any], object] | None = None,
    progress: bool = False,
) -> R:
    """Call `oracle(level)` and record its answers until the search is done.

    An exception propagates with a note of the level. The search keeps its readings, and can be
    run again.

    Parameters
    ----------
    search : Search, WindowSearch, MultiTargetSearch or SearchArray
        The search, which may already have readings.
    oracle : callable
        Takes a level, and returns an answer or a `Reading`. It raises `Skip` for a level that it
        cannot measure.
    on_step : callable, optional
        Called as `on_step(search)` after each reading.
    progress : bool, default False
        Whether to draw a progress bar on standard error. Requires tqdm.

    Returns
    -------
    Result
        The result of `search`, in the type that its class gives.

    Examples
    --------
    >>> from pba_asktell import Search
    >>> run(Search(0, 100, step=1), lambda x: x >= 31).level_above
    31
    """
    check_job(search, oracle, on_step)
    if check.is_async(oracle):
        raise TypeError("the oracle is async: use `await pba_asktell.aio.run(search, oracle)`")
    with show_search_progress(search, progress) as redraw:
        after_reading = combine_hooks((on_step, redraw))
        driver = Driver(search)
        while (level := driver.level) is not None:
            if driver.call_oracle(oracle, level) and after_reading is not None:
                after_reading(search)
                driver.restart()
    return search.result()


class Driver:
    """Holds the generator. `level` is the one to measure, or None once the search is done."""

    def __init__(self, search: BaseSearch[Any, Any]) -> None:
        self._search = search
        self.level: Any = None
        self.restart()

    def restart(self) -> None:
        """Needed after other code has had the search, since it may have changed anything."""
        self._queries = self._search.queries()
        self.level = next(self._queries, None)

    def call_oracle(self, oracle: Callable[[Any], Answer], argument: Any) -> bool:
        """Send `oracle(argument)` as the answer. Return whether it was a reading, and no skip."""
        level = self.level
        try:
            try:
                answer: Answer | Skip = oracle(argument)
            except Skip as skip:
                answer = skip
            self.send_answer(answer)
        except BaseException as error:
            add_level_note(error, level)
            raise
        return not isinstance(answer, Skip)

    def send_answer(self, answer: Answer | Skip) -> None:
        try:
            if isinstance(answer, Skip):
                self.level = self._queries.throw(answer)
            else:
                self.level = self._queries.send(answer)
        except StopIteration:
            self.level = None


def add_level_note(error: BaseException, level: object) -> None:
    error.add_note(f"while measuring x={level!r}; the search keeps its readings and can run again")


def check_job(search: object, oracle: object, on_step: object) -> None:
    if not isinstance(search, BaseSearch):
        raise TypeError(f"search must be a Search or a SearchArray, got {brief(search)}")
    check.function("oracle", oracle)
    if on_step is not None:
        check.function("on_step", on_step)
        if check.is_async(on_step):
            raise TypeError("on_step must be a synchronous function: nothing awaits it")


def combine_hooks(hooks: Iterable[Callable[..., object] | None]) -> Callable[..., object] | None:
    """One hook that calls those given, or None if there are none."""
    given = [hook for hook in hooks if hook is not None]
    if len(given) > 1:
        return lambda *arguments: [hook(*arguments) for hook in given]
    return given[0] if given else None
