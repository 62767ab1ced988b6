"""The results of the searches for several thresholds."""

from dataclasses import dataclass
from typing import Any

from ._result import (
    Reason,
    Result,
    Status,
    effort,
    ending,
    findings,
    format_estimate,
    headline,
    rounded,
    summary,
    to_json_fields,
)


class TargetResults(dict[float, Result]):
    """The `Result` of each target, in the order in which the targets were given."""

    @property
    def converged(self) -> bool:
        """Whether every target has converged."""
        return all(result.converged for result in self.values())

    def to_dict(self) -> dict[str, Any]:
        """Return the results as plain JSON values, keyed by the text of each target."""
        return {str(target): result.to_dict() for target, result in self.items()}

    def __str__(self) -> str:
        return "\n".join(
            f"target {target}: {'; '.join([*findings(result), ending(result)])}. {result.message}"
            for target, result in self.items()
        )

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


@dataclass(frozen=True, kw_only=True)
class WindowResult:
    """The state of a `WindowSearch`. `print(result)` gives a summary.

    Attributes
    ----------
    center, opening : float or None
        The midpoint of the edges and their distance, on the search's scale: a geometric mean and
        decades on a log scale. They are None unless both edges have an estimate.
    center_interval, opening_interval : (float, float) or None
        Their intervals, at `confidence`.
    lower, upper : Result
        The edges. Each counts the readings on its side of the window.
    confidence, status, converged, n_readings, n_trials, message, reason
        As in `Result`, for the whole search. `status` can also be "not_found".
    """

    center: float | None = None
    center_interval: tuple[float, float] | None = None
    opening: float | None = None
    opening_interval: tuple[float, float] | None = None
    lower: Result
    upper: Result
    confidence: float
    status: Status
    converged: bool
    n_readings: int
    n_trials: int
    message: str
    reason: Reason | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain JSON values, as `--json` prints them."""
        return to_json_fields(self)

    def __str__(self) -> str:
        edges = {"lower": self.lower, "upper": self.upper}
        lines = [f"{n} edge: {'; '.join(findings(e))}" for n, e in edges.items() if e.x is not None]
        return "\n".join([*lines, *_format_window(self), f"{ending(self)}. {self.message}"])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


type ChannelResult = Result | TargetResults | WindowResult


def get_threshold_results(result: ChannelResult) -> list[Result]:
    if isinstance(result, WindowResult):
        return [result.lower, result.upper]
    return list(result.values()) if isinstance(result, TargetResults) else [result]


def summarize(result: ChannelResult) -> str:
    """Return the result on one line."""
    if isinstance(result, Result):
        return summary(result)
    if isinstance(result, WindowResult):
        return ", ".join([*_format_window(result), ending(result)])
    return f"{format_estimates(result)}, after {effort(next(iter(result.values())))}"


def format_estimates(result: ChannelResult) -> str:
    """Return the estimates on one line, or the status if there are none."""
    if isinstance(result, WindowResult):
        return "; ".join(_format_window(result)) or result.status
    if isinstance(result, Result):
        return headline(result)
    return ", ".join(f"{_format_x(each)} at {target}" for target, each in result.items())


def _format_window(result: WindowResult) -> list[str]:
    return [
        format_estimate(name, getattr(result, name), interval, result.confidence)
        for name in ("center", "opening")
        if (interval := getattr(result, f"{name}_interval"))
    ]


def _format_x(result: Result) -> str:
    if result.x is None or result.interval is None:
        return result.status
    return rounded(result.x, result.interval[1] - result.interval[0])
