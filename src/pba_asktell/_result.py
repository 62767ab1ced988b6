"""What a search has found, and how it prints."""

from dataclasses import dataclass, fields
from enum import StrEnum
from math import floor, log10
from typing import Any, Protocol


class Status(StrEnum):
    RUNNING = "running"
    CONVERGED = "converged"
    DECIDED = "decided"
    BUDGET = "budget"
    UNRESOLVED = "unresolved"
    BELOW_RANGE = "below_range"
    ABOVE_RANGE = "above_range"
    INCONSISTENT = "inconsistent"
    NOT_FOUND = "not_found"


class Reason(StrEnum):
    """Why a search is inconsistent."""

    DRIFT = "drift"
    HYSTERESIS = "hysteresis"
    NON_MONOTONIC = "non_monotonic"
    GRADUAL = "gradual"
    WRONG_DIRECTION = "wrong_direction"
    DECLARED_RATES = "declared_rates"
    DECLARED_FLOOR = "declared_floor"
    DECLARED_CEILING = "declared_ceiling"
    DECLARED_WIDTH = "declared_width"


@dataclass(frozen=True)
class Result:
    """The state of a search. `print(result)` gives a summary.

    Attributes
    ----------
    x : float or None
        The estimate of the threshold. It, `interval` and the levels are None if no threshold was
        found in range.
    interval : (float, float) or None
        The interval for the threshold, at `confidence`.
    confidence : float
        The confidence level of every interval.
    status : Status
        Why the search stopped, or "running".
    converged : bool
        Whether the tolerance is met.
    n_readings, n_trials : int
        The numbers of readings and of trials, without skips.
    message : str
        The status in words, with what to do next.
    level_below, level_above : level or None
        With discrete levels, the two around the threshold.
    candidates : (level, level) or None
        With discrete levels, the first and the last that could be `level_above`.
    tolerance : float or None
        The tolerance that was applied, in the caller's units.
    width, floor, ceiling : float or None
        The estimated 10% to 90% width of the response, and its minimum and maximum P(true).
    width_interval, floor_interval, ceiling_interval : (float, float) or None
        Their intervals.
    increasing : bool or None
        The direction, as given or as found.
    within_limits : bool or None
        Whether the threshold is inside `limits`. None without limits or without a verdict.
    reason : Reason or None
        The cause, if `status` is "inconsistent".
    """

    x: float | None
    interval: tuple[float, float] | None
    confidence: float
    status: Status
    converged: bool
    n_readings: int
    n_trials: int
    message: str
    level_below: Any = None
    level_above: Any = None
    candidates: tuple[Any, Any] | None = None
    tolerance: float | None = None
    width: float | None = None
    width_interval: tuple[float, float] | None = None
    floor: float | None = None
    floor_interval: tuple[float, float] | None = None
    ceiling: float | None = None
    ceiling_interval: tuple[float, float] | None = None
    increasing: bool | None = None
    within_limits: bool | None = None
    reason: Reason | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain JSON values, as `--json` prints them."""
        return to_json_fields(self)

    def __str__(self) -> str:
        return "\n".join([*findings(self), f"{ending(self)}. {self.message}"])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class Outcome(Protocol):
    """How any search on one channel has ended."""

    @property
    def status(self) -> Status: ...
    @property
    def n_readings(self) -> int: ...
    @property
    def n_trials(self) -> int: ...


def to_json_fields(result: Any) -> dict[str, Any]:
    return {field.name: _to_json_value(getattr(result, field.name)) for field in fields(result)}


def _to_json_value(value: object) -> object:
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, tuple):
        return list(value)
    return value.value if isinstance(value, StrEnum) else value


def _levels(result: Result) -> str:
    assert result.candidates is not None
    first, last = result.candidates
    if first == last:
        return f"between levels {result.level_below} and {result.level_above}"
    return (
        f"the first level past the threshold is one of {first} to {last}, "
        f"most likely {result.level_above}"
    )


def findings(result: Result) -> list[str]:
    levels = [] if result.level_above is None else [_levels(result)]
    return levels if result.x is None else [*levels, headline(result)]


def ending(result: Outcome) -> str:
    return f"{result.status} after {effort(result)}"


def effort(result: Outcome) -> str:
    count = result.n_readings
    trials = f" of {result.n_trials:,} trials in all" if result.n_trials != count else ""
    return f"{count:,} reading{'' if count == 1 else 's'}{trials}"


def summary(result: Result) -> str:
    if result.x is None:
        return ending(result)
    found = _levels(result) if isinstance(result.level_above, str) else headline(result)
    return f"{found}, {ending(result)}"


def headline(result: Result) -> str:
    """The estimate and its interval on one line, or the status if there is none."""
    if result.x is None or result.interval is None:
        return result.status
    return format_estimate("x", result.x, result.interval, result.confidence)


def format_estimate(name: str, x: float, interval: tuple[float, float], confidence: float) -> str:
    value, lower, upper = (rounded(each, interval[1] - interval[0]) for each in (x, *interval))
    return f"{name} = {value}, {100 * confidence:.10g}% interval {lower} to {upper}"


def rounded(value: float, width: float) -> str:
    """With digits down to about a hundredth of the width, and at least two."""
    if isinstance(value, int) or not value or not width:
        return str(value or 0)
    magnitude = floor(log10(abs(value)))
    digits = min(max(magnitude - floor(log10(width)) + 3, 2), 17)
    if -5 <= magnitude < 12:
        return f"{value:.{max(digits - 1 - magnitude, 0)}f}"
    return f"{value:.{digits - 1}e}"
