"""The message of a result: why a search stopped, and what to do next."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, expm1, log

from .._config import Settings, StoppingRule
from .._domain.axis import Axis
from .._result import Reason, Status
from .._words import action, option, setting
from .diagnostics import Reversal, Segment, Shift
from .remainder import Remainder


@dataclass(frozen=True, kw_only=True)
class MessageContext:
    """The state of one channel. Means are those of the answers as they were told."""

    settings: Settings
    axis: Axis
    rule: StoppingRule
    status: Status
    reason: Reason | None
    within_limits: bool | None
    x: float
    bounds: tuple[float, float]  # points
    tolerance: float
    is_within_tolerance: bool
    needs_width: bool
    open_ends: list[int]  # those beyond which a threshold is not ruled out
    boundary_means: list[float | None]
    reading_count: int
    is_constant: bool  # whether every answer was the same
    fault: Shift | Reversal | None
    skipped: Sequence[float] = ()


def format_message(context: MessageContext) -> str:
    match context.status:
        case Status.RUNNING:
            return f"Keep measuring.{_format_open_ends(context) if context.reading_count else ''}"
        case Status.CONVERGED:
            return _format_converged(context)
        case Status.DECIDED:
            return _format_verdict(context)
        case Status.BUDGET:
            return _format_budget(context)
        case Status.UNRESOLVED:
            return _format_unresolved(context)
        case Status.INCONSISTENT if isinstance(context.fault, Shift):
            return _format_shift(context.fault, context)
        case Status.INCONSISTENT if isinstance(context.fault, Reversal):
            return _format_reversal(context.fault, context)
        case Status.INCONSISTENT:
            return _format_rejection(context)
    return _format_out_of_range(context)


def format_remainder(remainder: Remainder, context: MessageContext) -> str:
    first, last = map(context.axis.find_nearest_level, (remainder.first, remainder.last))
    subject = "the mean" if context.settings.values else "P(true)"
    size = -remainder.size if context.settings.increasing is False else remainder.size
    return (
        f" Another change remains: {subject} {'rises' if size > 0 else 'falls'} by about "
        f"{abs(size):.2g} between {first} and {last}. Search that range too."
    )


def _format_reuse_hint() -> str:
    return f"A new search can reuse these readings, with {action('keep_readings')}."


def _format_open_ends(context: MessageContext) -> str:
    if not (sides := context.open_ends):
        return ""
    event = "changes" if context.settings.target is None else "crosses the target"
    event += (
        " in a single step" if context.settings.target is None and context.settings.values else ""
    )
    ends = "both ends" if len(sides) == 2 else f"its {('lower', 'upper')[sides[0]]} end"
    return (
        f" The readings do not show that the response {event} inside the range, "
        f"so the interval reaches {ends}."
    )


def _format_converged(context: MessageContext) -> str:
    size = f"{context.tolerance:.3g}{' positions' if context.axis.labels else ''}"
    name = f"default tolerance of {size}" if context.rule.has_default_tolerance else "tolerance"
    undecided = f" The threshold is too near a limit for a verdict: try a smaller {option('tol')}."
    return f"The {name} is met.{undecided if context.rule.limits else ''}"


def _format_verdict(context: MessageContext) -> str:
    if context.within_limits:
        return "The threshold is inside the limits."
    assert context.rule.limits is not None
    lower, upper = context.rule.limits
    is_below = upper is None or (lower is not None and context.x < 0.5 * (lower + upper))
    side = f"under {lower}" if is_below else f"over {upper}"
    stuck = " Or there is none: every answer was the same." if context.is_constant else ""
    return f"The threshold is outside the limits: it is {side}.{stuck}"


def _format_budget(context: MessageContext) -> str:
    rule, (lower, upper) = context.rule, context.bounds
    text = f"The budget is spent. Raise {option('max_readings')} to continue."
    text += _format_open_ends(context)
    is_near_zero = abs(context.x) <= upper - lower and not context.axis.logarithmic
    if is_near_zero and rule.rtol and not rule.tol and not context.open_ends:
        text += f" {option('rtol')} alone cannot be met around 0: give {option('tol')} too."
    if rule.limits:
        text += " There is no verdict on the limits yet."
    if context.needs_width and rule.width_rtol:
        text += f" The width is not yet known to {option('width_rtol')}."
    elif context.needs_width:
        text += f" The readings do not yet confirm the declared {option('width')}."
    return text


def _format_unresolved(context: MessageContext) -> str:
    lower, upper = context.bounds
    if any(lower <= point <= upper for point in context.skipped):
        beyond = " The threshold may also lie beyond the skipped end." if context.open_ends else ""
        return f"No level inside the interval is left to measure, given the skips.{beyond}"
    if context.needs_width and context.is_within_tolerance:
        return "The tolerance is met, but the response is too sharp for its width to be measured."
    if context.axis.levels is not None:
        return "The threshold lies between two neighbouring levels. Only finer ones can narrow it."
    return f"The interval is as narrow as floats allow. Ask for a larger {option('tol')}."


def _format_distance(distance: float, axis: Axis) -> str:
    def format_two_digits(number: float) -> str:
        return f"{float(f'{number:.2g}'):g}"

    if not axis.logarithmic:
        return format_two_digits(distance) + (" positions" if axis.labels else "")
    if distance < log(2):
        return f"{format_two_digits(100 * expm1(distance))}%"
    return f"a factor of {format_two_digits(exp(min(distance, 700.0)))}"


def _format_shift(shift: Shift, context: MessageContext) -> str:
    size, tol = _format_distance(abs(shift.size), context.axis), option("tol")
    if shift.cause == "hysteresis":
        return (
            "The device shows hysteresis: an answer tends to repeat the previous one, as if there "
            f"were two thresholds about {size} apart. Reset it before each reading, so that every "
            "level is approached from the same side, and start a new search."
        )
    return (
        f"The threshold drifts: it {'rose' if shift.size > 0 else 'fell'} by about {size} over "
        f"these {context.reading_count:,} readings. Let the device warm up and settle, and start a "
        f"new search. If it never settles, give a {tol} larger than that, so that the search is "
        "short."
    )


def _format_reversal(reversal: Reversal, context: MessageContext) -> str:
    axis = context.axis

    def format_level(point: float) -> str:
        level = axis.find_nearest_level(point) if axis.labels else axis.to_exact_value(point)
        return f"{level:.7g}" if isinstance(level, float) else str(level)

    def format_segment(segment: Segment) -> str:
        levels = f"levels {format_level(segment.first)} to {format_level(segment.last)}"
        if segment.first == segment.last:
            levels = f"level {format_level(segment.first)}"
        if context.settings.values:
            return f"{levels} gave {segment.mean:.3g} on average"
        return f"{levels} answered true {100 * segment.mean:.3g}% of the time"

    return (
        f"The response turns back: {format_segment(reversal.past)}, but "
        f"{format_segment(reversal.short)}. So there is more than one threshold. Search a range "
        f"that holds only one, such as the one that ends at {format_level(reversal.past.last)}."
    )


def _format_rejection(context: MessageContext) -> str:
    settings = context.settings
    if context.reason is Reason.WRONG_DIRECTION:
        swapped = " and the rates swapped" if settings.rates else ""
        return (
            "The response runs the other way, so the direction is probably wrong. Search again "
            f"with {setting('increasing', not settings.increasing)}{swapped}. "
            + _format_reuse_hint()
        )
    if context.reason is Reason.GRADUAL:
        first, last = map(context.axis.find_nearest_level, context.axis.support)
        return (
            f"The mean changes gradually from {first} to {last}, so no single step accounts for it."
        )
    if context.reason is Reason.DECLARED_RATES:
        return (
            "A count fits neither of the given rates, so the response is not the step that was "
            f"stated. Leave out {option('p')} and {option('rates')} to learn the noise, or "
            "undo that reading."
        )
    name = option(str(context.reason).removeprefix("declared_"))
    return (
        f"The readings rule out the declared {name}. Widen it, or leave it out to learn it. "
        + _format_reuse_hint()
    )


def _format_out_of_range(context: MessageContext) -> str:
    settings, axis = context.settings, context.axis
    side = int(context.status is Status.ABOVE_RANGE)
    is_high = (side == 0) == settings.increasing
    if settings.learns:
        subject = "The mean" if settings.values else "P(true)"
        observed = f"{subject} stays {'above' if is_high else 'under'} the target"
        observed += f" of {settings.target:g}" if settings.target is not None else ""
    else:
        observed = f"The answers stay {'true' if is_high else 'false'}"
    if axis.support[side] != (axis.start, axis.end)[side]:
        extent, advice = "the part of the range that the prior allows", "Widen the prior"
    elif settings.items or settings.levels:
        extent, advice = "the range", f"Add {'items' if settings.items else 'levels'} at that end"
    else:
        extent, advice = "the range", (f"Lower {option('lo')}", f"Raise {option('hi')}")[side]
    text = f"{observed}, so the threshold, if any, is {('below', 'above')[side]} {extent}."
    first, last = context.boundary_means
    if settings.learns and first is not None and last is not None:
        text += (
            f" It was about {first:.2g} at the start and {last:.2g} at the end. To find a change "
            f"that is smaller or rarer, search with {setting('width', 0)} and no target."
        )
    text += f" {advice}, or check {'the target and ' if settings.learns else ''}that the "
    text += "measurement is not stuck."
    if not is_high and settings.target is not None:
        text += (
            " A window between the levels that were read is not ruled out: "
            f"{action('find_window')} looks for one."
        )
    return f"{text} {_format_reuse_hint()}"
