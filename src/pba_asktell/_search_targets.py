"""`MultiTargetSearch`: the thresholds of one response at several targets."""

from collections.abc import Iterable, Sequence
from typing import Any

from ._channel import ChannelSearch
from ._composite_result import TargetResults, summarize
from ._config import StoppingRule
from ._journal.composite_schema import TargetsSchema
from ._policy.composite.targets import TargetsEngine
from ._reading import Entry


class MultiTargetSearch(ChannelSearch[TargetsEngine, TargetResults]):
    """Find the level at which the response crosses each of `targets`, from the same readings.

    It has the methods of `Search`, and its result maps each target to a `Result`. The estimates
    are in order.

    Parameters
    ----------
    lo, hi : float
        The range of levels.
    targets : iterable of float
        Distinct values of P(true) or, with `values=True`, of the mean.
    **options
        The options of `Search`, except `target`, `p` and `rates`. `max_readings` is the budget
        of the whole search, and the other stopping options apply to each target.

    Examples
    --------
    >>> search = MultiTargetSearch(0, 100, targets=(0.1, 0.9), step=1)
    >>> while not search.done:
    ...     search.tell(search.ask() >= 31)
    >>> search.result()[0.9].level_above
    31
    """

    _schema_type = TargetsSchema
    _schema: TargetsSchema

    def __init__(self, lo: float, hi: float, *, targets: Iterable[float], **options: Any) -> None:
        self._check_option_names(options, "MultiTargetSearch")
        self._open(options | {"lo": lo, "hi": hi, "targets": targets})

    def _create_engine(self, rule: StoppingRule, entries: Sequence[Entry]) -> TargetsEngine:
        return TargetsEngine(self._settings, self._schema.targets, self._axis, rule, entries)

    def __repr__(self) -> str:
        return f"<MultiTargetSearch {self._settings.format_range()}: {summarize(self.result())}>"
