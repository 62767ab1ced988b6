"""What a search is about, and when it stops: checked once, then plain data."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from math import log
from typing import Any, NamedTuple, Self

import numpy as np

from . import _checks as check
from ._checks import Level, Number
from ._prior import Prior, parse_prior, prior_from_weights
from ._words import option, setting

_NARROWEST_RANGE = 1e-200
_MOST_EXTREME_TARGET = 1e-9


class Bounds(NamedTuple):
    """What is declared of a quantity. The two are equal if it is known."""

    lower: float
    upper: float

    @property
    def middle(self) -> float:
        return 0.5 * (self.lower + self.upper)


@dataclass(frozen=True)
class Settings:
    """Everything that is fixed in a search. With `items`, the numbers are positions."""

    lo: Number
    hi: Number
    p: float | None
    rates: tuple[float, float] | None
    target: float | None  # None in a search for any change
    increasing: bool | None
    prior: Prior | None
    step: Number | None
    levels: tuple[Number, ...] | None
    scale: str
    items: tuple[Level, ...] | None
    floor: Bounds | None
    ceiling: Bounds | None
    width: Bounds | None
    values: bool
    independent_trials: bool
    start: Level | None

    @property
    def width_unit(self) -> float:
        """The distance between points of a width or an opening of 1: a decade, on a log scale."""
        return log(10) if self.scale == "log" else 1.0

    @property
    def point_width(self) -> Bounds | None:
        """The declared width as a distance between points."""
        unit = self.width_unit
        return self.width and Bounds(unit * self.width.lower, unit * self.width.upper)

    def orient(self, answers: Any, trials: Any) -> Any:
        """Mirror the answers of a decreasing response. It is its own inverse."""
        if self.increasing is not False:
            return answers
        return -answers if self.values else trials - answers

    def to_increasing(self) -> Self:
        """Return the settings that describe the oriented answers."""
        if self.increasing is not False:
            return self
        floor, ceiling = (
            bounds and Bounds(self.orient(bounds.upper, 1.0), self.orient(bounds.lower, 1.0))
            for bounds in (self.ceiling, self.floor)
        )
        target = None if self.target is None else self.orient(self.target, 1.0)
        rates = self.rates and (1.0 - self.rates[0], 1.0 - self.rates[1])
        return replace(
            self, increasing=True, target=target, rates=rates, floor=floor, ceiling=ceiling
        )

    @property
    def crossing_rate(self) -> float:
        """The rate of `to_successes` at the threshold. There must be a target."""
        assert self.target is not None
        if self.values or self.p is not None:
            return 0.5
        return self.target if self.rates is None else 0.5 * sum(self.rates)

    def to_successes(self, answers: Any) -> Any:
        """Return answers as counts. A number counts by its side of the target."""
        return 0.5 + 0.5 * np.sign(answers - self.target) if self.values else answers

    @property
    def learns(self) -> bool:
        return self.p is None and self.rates is None

    def format_range(self) -> str:
        return f"{len(self.items):,} items" if self.items else f"{self.lo} to {self.hi}"

    def __str__(self) -> str:
        parts = [self.format_range()]
        if self.learns:
            crossing = "any change" if self.target is None else f"target={self.target}"
            parts.append(f"{'values' if self.values else 'learned noise'}, {crossing}")
        else:
            parts.append(f"p={self.p}" if self.rates is None else f"rates={self.rates}")
        return ", ".join(parts) + (", decreasing" if self.increasing is False else "")


@dataclass(frozen=True)
class StoppingRule:
    tol: float | None
    rtol: float | None
    confidence: float
    max_readings: int | None
    limits: tuple[Number | None, Number | None] | None
    width_rtol: float | None
    move_cost: float

    @property
    def tail(self) -> float:
        """The probability that the interval leaves on each side."""
        return 0.5 * (1.0 - self.confidence)

    @property
    def has_default_tolerance(self) -> bool:
        return self.tol is None and self.rtol is None


OPTION_NAMES = {
    "journal",
    "resume",
    "metadata",
    *(field.name for kind in (Settings, StoppingRule) for field in fields(kind)),
} - {"items"}


def take_rule(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the stopping options from the others, and return them."""
    return {
        each.name: options.pop(each.name) for each in fields(StoppingRule) if each.name in options
    }


def parse_rule(
    tol: Any = None,
    rtol: Any = None,
    confidence: Any = 0.95,
    max_readings: Any = 1000,
    limits: Any = None,
    width_rtol: Any = None,
    move_cost: Any = 0,
) -> StoppingRule:
    if tol is not None and (tol := check.number("tol", tol)) < 0:
        raise ValueError(f"tol must not be negative, got {tol}")
    if rtol is not None and not 0 <= (rtol := check.number("rtol", rtol)) < 1:
        raise ValueError(f"rtol must be at least 0 and under 1, got {rtol}")
    if max_readings is not None:
        max_readings = check.integer(option("max_readings"), max_readings, 0)
    confidence = check.probability("confidence", confidence)
    if width_rtol is not None:
        width_rtol = check.probability(option("width_rtol"), width_rtol)
    if (move_cost := check.number(option("move_cost"), move_cost)) < 0:
        raise ValueError(f"{option('move_cost')} must not be negative, got {move_cost}")
    limits = None if limits is None else _parse_limits(limits)
    return StoppingRule(tol, rtol, confidence, max_readings, limits, width_rtol, move_cost)


def _parse_limits(limits: object) -> tuple[Number | None, Number | None]:
    pair = check.ordered("limits", limits)
    if len(pair) != 2 or all(limit is None for limit in pair):
        raise ValueError(f"limits must be a low and a high one, and one may be None, got {pair}")
    low, high = (None if limit is None else check.number("a limit", limit) for limit in pair)
    if low is not None and high is not None and low >= high:
        raise ValueError(f"limits must have the low one first, got {low} and {high}")
    return low, high


def parse_settings(
    lo: Any,
    hi: Any,
    *,
    p: Any = None,
    rates: Any = None,
    target: Any = None,
    increasing: Any = True,
    prior: Any = None,
    step: Any = None,
    levels: Any = None,
    scale: Any = "linear",
    items: Any = None,
    floor: Any = None,
    ceiling: Any = None,
    width: Any = None,
    values: Any = False,
    independent_trials: Any = False,
    start: Any = None,
) -> Settings:
    lo, hi = _parse_range(lo, hi, scale)
    values = check.flag("values", values)
    independent_trials = check.flag("independent_trials", independent_trials)
    if values and independent_trials:
        raise ValueError(
            f"{setting('independent_trials', True)} describes counts, "
            f"so it does not combine with {setting('values', True)}"
        )
    floor, ceiling = _parse_asymptotes(floor, ceiling, values)
    width = _parse_bounds("width", width, 0, check.LARGEST)
    declared = {"floor": floor, "ceiling": ceiling, "width": width, "values": values}
    if (p is not None or rates is not None) and any(declared.values()):
        name = next(name for name, given in declared.items() if given)
        raise ValueError(f"give {option(name)} or {'rates' if p is None else 'p'}, not both")
    if values:
        for name, given in ("floor", floor), ("ceiling", ceiling), ("width", width and width.upper):
            if given:
                raise ValueError(
                    f"{setting('values', True)} takes no {option(name)}"
                    f"{' other than 0' if name == 'width' else ''}: "
                    "leave it out, and the search learns the response from the readings"
                )
    if target is not None or width != (0, 0):
        target = _parse_target(target, floor, ceiling, values)
    if increasing is None and target is not None:
        raise ValueError(
            f"{setting('increasing', None)} is for a search for any change: "
            f"give {setting('width', 0)} and no target, or state the direction"
        )
    increasing = None if increasing is None else check.flag("increasing", increasing)
    p, rates = _parse_noise(p, rates, target, increasing)
    if step is not None and levels is not None:
        raise ValueError("give step or levels, not both")
    if step is not None and (step := check.number("step", step)) <= 0:
        raise ValueError(f"step must be positive, got {step}")
    if levels is not None:
        levels = check.ascending("levels", levels)
        if levels[0] < lo or levels[-1] > hi:
            raise ValueError(f"levels run from {levels[0]} to {levels[-1]}, outside {lo} to {hi}")
    if prior is not None:
        prior = parse_prior(prior, lo, hi, scale == "log")
    if items is not None:
        items = _parse_items(items)
        if (lo, hi, step, scale) != (0, len(items) - 1, 1, "linear"):
            raise ValueError("with items, lo, hi, step and scale must describe their positions")
    if start is not None:
        start = start if items and isinstance(start, str) else check.number(option("start"), start)
        if target is None:
            raise ValueError(
                f"{option('start')} needs a target: in a search for any change, "
                "a reading does not tell on which side the threshold lies"
            )
    axis = prior, step, levels, scale, items
    response = floor, ceiling, width, values, independent_trials
    return Settings(lo, hi, p, rates, target, increasing, *axis, *response, start)


def list_options(items: object, weights: object, options: dict[str, Any]) -> dict[str, Any]:
    """The options of `Search.over`, as those of a search on the items' positions."""
    for name in ("lo", "hi", "step", "levels", "scale"):
        if name in options:
            raise TypeError(f"{name} does not apply to a list: the items are the levels")
    labels = check.ordered("items", items)
    if len(labels) < 2:
        raise ValueError(f"items must have at least two entries, got {labels}")
    if weights is not None:
        if options.get("prior") is not None:
            raise ValueError("give weights or prior, not both")
        options = options | {"prior": prior_from_weights(weights, len(labels))}
    return options | {"lo": 0, "hi": len(labels) - 1, "step": 1, "items": labels}


def _parse_range(lo: object, hi: object, scale: object) -> tuple[Number, Number]:
    lo, hi = check.number("lo", lo), check.number("hi", hi)
    if lo >= hi:
        raise ValueError(
            f"lo must be below hi, got lo={lo} and hi={hi}; "
            f"for a response that falls, search with {setting('increasing', False)}"
        )
    if float(hi) - float(lo) < _NARROWEST_RANGE:
        raise ValueError(f"lo={lo} and hi={hi} are too close for floats: shift or rescale them")
    if scale not in ("linear", "log"):
        raise ValueError(f"scale must be 'linear' or 'log', got {scale!r}")
    if scale == "log" and lo <= 0:
        raise ValueError(f"lo must be positive with scale='log', got {lo}")
    return lo, hi


def _parse_bounds(name: str, given: Any, lowest: float, highest: float) -> Bounds | None:
    if given is None:
        return None
    is_pair = np.iterable(given) and not isinstance(given, str)
    pair = check.numbers(name, given) if is_pair else (check.number(name, given),) * 2
    if len(pair) != 2 or pair[0] > pair[1]:
        raise ValueError(f"{name} must be a number, or a minimum and a maximum, got {pair}")
    if pair[0] < lowest or pair[1] > highest:
        allowed = f"be from {lowest} to {highest}" if highest == 1 else "not be negative"
        raise ValueError(f"{name} must {allowed}, got {given}")
    return Bounds(float(pair[0]), float(pair[1]))


def _parse_asymptotes(
    floor: Any, ceiling: Any, values: bool
) -> tuple[Bounds | None, Bounds | None]:
    lowest, highest = (-check.LARGEST, check.LARGEST) if values else (0, 1)
    low = _parse_bounds("floor", floor, lowest, highest)
    high = _parse_bounds("ceiling", ceiling, lowest, highest)
    if (low.middle if low else lowest) >= (high.middle if high else highest):
        raise ValueError(
            "floor must be under ceiling, whatever the direction, "
            f"got floor={floor} and ceiling={ceiling}"
        )
    return low, high


def _parse_target(target: Any, floor: Bounds | None, ceiling: Bounds | None, values: bool) -> float:
    if values:
        crossing = 0.0 if target is None else check.number("target", target)
    elif target is None:
        crossing = 0.5 * ((floor.middle if floor else 0.0) + (ceiling.middle if ceiling else 1.0))
    else:
        crossing = check.probability("target", target)
    if not values and min(crossing, 1 - crossing) < _MOST_EXTREME_TARGET:
        raise ValueError(f"target must be at least 1e-9 away from 0 and 1, got {crossing}")
    if (floor and crossing <= floor.lower) or (ceiling and crossing >= ceiling.upper):
        raise ValueError(f"target={crossing} is never crossed: put it between floor and ceiling")
    return crossing


def _parse_noise(
    p: Any, rates: Any, target: Any, increasing: bool | None
) -> tuple[float | None, tuple[float, float] | None]:
    if p is not None and rates is not None:
        raise ValueError("give p or rates, not both")
    if p is not None:
        p = float(check.number("p", p))
        if not 0.5 < p <= 1:
            raise ValueError(
                f"p must be above 0.5 and at most 1, got {p}; leave it out to learn the noise"
            )
    if rates is not None:
        rates = tuple(map(float, check.numbers("rates", rates)))
        if len(rates) != 2 or not 0 <= min(rates) < max(rates) <= 1:
            raise ValueError(f"rates must be two different probabilities, got {rates}")
        if (rates[0] < rates[1]) != increasing:
            raise ValueError(
                f"rates={rates} are P(true) below and above the threshold, so they contradict "
                f"the direction: swap them, or search with {setting('increasing', not increasing)}"
            )
    given = rates if p is None else (1 - p, p)
    if given is not None and target != 0.5 and not min(given) < target < max(given):
        raise ValueError(
            f"target={target} is never crossed with the given p or rates: "
            "leave them out to learn the noise"
        )
    return p, rates


def _parse_items(items: object) -> tuple[Level, ...]:
    labels = tuple(
        str(item) if isinstance(item, str) else check.number("an item that is no string", item)
        for item in check.ordered("items", items)
    )
    if len(set(labels)) < len(labels):
        [(repeated, times)] = Counter(labels).most_common(1)
        raise ValueError(f"items must be unique, but {repeated!r} appears {times} times")
    return labels
