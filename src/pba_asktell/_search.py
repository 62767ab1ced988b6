"""`Search`: one threshold."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, overload

from ._channel import ChannelSearch, describe_contradiction
from ._checks import Floats
from ._config import StoppingRule
from ._models.base import ImpossibleReading
from ._policy.engine import Engine
from ._reading import Entry
from ._result import Result, summary
from ._view import ArrayInput, BeliefView, map_elementwise


class Search(ChannelSearch[Engine, Result]):
    """Find the level between `lo` and `hi` at which a noisy yes/no measurement flips.

    Call `ask` for a level, measure there and `tell` the answer until `done`, then read `result()`.
    `pba_asktell.run` is that loop. With neither `p` nor `rates` the noise is learned, and the
    threshold is where P(true) crosses `target`. A call that raises changes nothing.

    Parameters
    ----------
    lo, hi : float
        The range of levels.
    p : float, optional
        Declares a step at which each answer is correct with this probability, in (0.5, 1].
        `p=1` is ordinary bisection.
    rates : (float, float), optional
        Declares a step between these values of P(true), below and above the threshold.
    target : float, optional
        The P(true) that defines the threshold. The default is halfway between the declared `floor`
        and `ceiling`, or 0.5. With `values`, it is a mean value and the default is 0.
    increasing : bool or None, default True
        Whether true answers lie above the threshold. None allows either direction, in a search
        for any change.
    floor, ceiling : float or (float, float), optional
        The minimum and the maximum P(true): a number, `(min, max)`, or None to learn it.
    width : float or (float, float), optional
        The distance over which the response goes from 10% to 90% of its rise, in decades on a log
        scale. `width=0` without `target` searches for any change.
    values : bool, default False
        Whether answers are real numbers, whose mean crosses `target` at the threshold.
    independent_trials : bool, default False
        Declares that counts are binomial. Otherwise their dispersion is learned.
    prior : (edges, densities) or an object with `cdf`, optional
        The prior of the threshold. The default is uniform on the search's scale.
    step : float, optional
        Restricts the levels to `lo`, `lo + step`, ... up to `hi`.
    levels : iterable of float, optional
        The ascending levels that can be set, instead of `step`.
    scale : {"linear", "log"}, default "linear"
        "log" searches the logarithm. Arguments and results stay in the caller's units.
    tol, rtol : float, optional
        The search converges once the interval lies within `tol + rtol * abs(x)` of the estimate
        `x`. With neither, the tolerance is a thousandth of the range or half the spacing of the
        levels, and at least about a tenth of the response's width. `tol=0` spends the budget.
    confidence : float, default 0.95
        The confidence level of the interval.
    max_readings : int or None, default 1000
        The budget, skips included. None means no limit.
    limits : (float or None, float or None), optional
        Stop once the threshold is inside or outside `(low, high)`, at `confidence`.
    width_rtol : float, optional
        Converge only when the width is also known to this relative tolerance.
    move_cost : float, default 0
        The cost of changing the level, in trials. `ask` repeats a level while that is cheaper.
    start : float, optional
        The first level, for a device that a far level could harm. Later levels go beyond those
        already measured only while the readings point that way, and by at most a factor of 2 on a
        log scale or a tenth of the range on a linear one.
    journal : path, optional
        A file that records every reading, from which `load` restores the search.
    resume : bool, default False
        Whether to continue `journal` if it exists. Otherwise an existing file is an error.
    metadata : mapping, optional
        A JSON object that identifies the device. It is stored in the journal, and must be equal
        on `resume`.

    See Also
    --------
    Search.over : Search an ordered list of labels.
    WindowSearch : Find both edges of a window of true answers.
    MultiTargetSearch : Find several targets from the same readings.
    SearchArray : Search many channels at once.

    Examples
    --------
    >>> search = Search(0, 100, step=1)
    >>> while not search.done:
    ...     search.tell(search.ask() >= 31)
    >>> search.result().level_above
    31
    """

    def __init__(
        self,
        lo: float,
        hi: float,
        *,
        p: float | None = None,
        rates: tuple[float, float] | None = None,
        target: float | None = None,
        increasing: bool | None = True,
        floor: float | tuple[float, float] | None = None,
        ceiling: float | tuple[float, float] | None = None,
        width: float | tuple[float, float] | None = None,
        values: bool = False,
        independent_trials: bool = False,
        prior: Any = None,
        step: float | None = None,
        levels: Iterable[float] | None = None,
        scale: Literal["linear", "log"] = "linear",
        tol: float | None = None,
        rtol: float | None = None,
        confidence: float = 0.95,
        max_readings: int | None = 1000,
        limits: tuple[float | None, float | None] | None = None,
        width_rtol: float | None = None,
        move_cost: float = 0,
        start: float | None = None,
        journal: str | PathLike[str] | None = None,
        resume: bool = False,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self._open({name: value for name, value in locals().items() if name != "self"})

    def _create_engine(self, rule: StoppingRule, entries: Sequence[Entry]) -> Engine:
        try:
            return Engine(self._settings, self._axis, rule, entries)
        except ImpossibleReading as error:
            readings = [entry for entry in entries if entry[2]]
            raise describe_contradiction(readings[error.index]) from None

    @property
    def belief(self) -> BeliefView:
        """The distribution of the threshold, given that it lies in range."""
        return BeliefView(
            self._axis,
            lambda query: self._query_engine(
                lambda engine: query(engine.compute_posterior().distribution)
            ),
        )

    @overload
    def curve(self, x: float | str) -> float: ...
    @overload
    def curve(self, x: ArrayInput) -> Floats: ...
    def curve(self, x: float | ArrayInput) -> float | Floats:
        """Return the estimated P(true), or mean value, at `x`: a level or an array of levels."""
        values = self._axis.as_values(x)
        return self._query_engine(lambda engine: map_elementwise("x", engine.predict, values))

    def __repr__(self) -> str:
        return f"<Search {self._settings}: {summary(self.result())}>"
