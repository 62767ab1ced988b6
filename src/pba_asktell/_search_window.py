"""`WindowSearch`: both edges of a window of true answers."""

from collections.abc import Sequence
from typing import Any

from ._channel import ChannelSearch
from ._composite_result import WindowResult, summarize
from ._config import StoppingRule
from ._journal.composite_schema import WindowSchema
from ._policy.composite.window import WindowEngine
from ._reading import Entry


class WindowSearch(ChannelSearch[WindowEngine, WindowResult]):
    """Find the window between `lo` and `hi` inside which the answers are true.

    It looks for a true answer from coarse to fine, and then finds both edges. It has the methods
    of `Search`, and its result has the center, the opening and a `Result` for each edge.

    Parameters
    ----------
    lo, hi : float
        The range of levels.
    min_opening : float, optional
        The search ends "not_found" once a window this wide is ruled out. The default is a 32nd of
        the range, or one level if that is more. It is in decades on a log scale.
    **options
        The options of `Search`, except `increasing`, `prior` and `limits`. `start` is only the
        level to look at first, and `rates` are those outside and inside. `max_readings` is the
        budget of the whole search, and the other options apply to each edge.

    Examples
    --------
    >>> eye = WindowSearch(0, 63, step=1)
    >>> while not eye.done:
    ...     eye.tell(8 <= eye.ask() <= 24)
    >>> eye.result().lower.level_above, eye.result().upper.level_below
    (8, 24)
    """

    _schema_type = WindowSchema
    _schema: WindowSchema

    def __init__(
        self, lo: float, hi: float, *, min_opening: float | None = None, **options: Any
    ) -> None:
        self._check_option_names(options, "WindowSearch")
        self._open(options | {"lo": lo, "hi": hi, "min_opening": min_opening})

    def _create_engine(self, rule: StoppingRule, entries: Sequence[Entry]) -> WindowEngine:
        return WindowEngine(self._settings, self._schema.min_opening, self._axis, rule, entries)

    def __repr__(self) -> str:
        return f"<WindowSearch {self._settings.format_range()}: {summarize(self.result())}>"
