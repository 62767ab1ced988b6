"""The result of a window, from those of its edges."""

from collections.abc import Sequence
from math import hypot, inf
from typing import Any

from ..._composite_result import WindowResult
from ..._config import StoppingRule
from ..._domain.axis import Axis
from ..._result import Reason, Result, Status
from ..._words import option
from .scan import WindowScan

# The status of a window is the first of these that an edge has.
_STATUS_ORDER = (
    Status.INCONSISTENT,
    Status.NOT_FOUND,
    Status.RUNNING,
    Status.BELOW_RANGE,
    Status.ABOVE_RANGE,
    Status.BUDGET,
    Status.UNRESOLVED,
    Status.CONVERGED,
)


def get_edge_bounds(edges: Sequence[Result], axis: Axis) -> tuple[list[float], list[float]]:
    """Return the points outside which the answers are false, and inside which they are true."""
    outer, inner = [-inf, inf], [-inf, inf]
    for side, (edge, sign) in enumerate(zip(edges, (1, -1), strict=True)):
        if edge.interval is not None:
            first, last = map(axis.to_point, edge.interval[::sign])
            margin = sign * (edge.width * axis.width_unit if edge.width else abs(last - first))
            outer[side], inner[side] = first - margin, last + margin
    return outer, inner


def describe_scan(status: Status, scan: WindowScan, axis: Axis) -> str:
    opening = f"{scan.min_opening / axis.width_unit:.3g}{' decades' * axis.logarithmic}"
    return {
        Status.RUNNING: "Keep measuring. No window is found yet.",
        Status.BUDGET: (
            f"No window is found yet. Raise {option('max_readings')}: to rule out one of "
            f"{opening} takes about {scan.count_remaining_readings():,} more readings."
        ),
        Status.UNRESOLVED: (
            "No window is found, but levels that were skipped, or that read back far from "
            f"where they were set, could hide one of {opening}."
        ),
        Status.NOT_FOUND: (
            f"A window of {opening} or more is ruled out. Give a smaller {option('min_opening')} "
            "or another range, or check that the measurement is not stuck."
        ),
    }[status]


def build_empty_edge(
    side: int, status: Status, rule: StoppingRule, message: str = "", reason: Reason | None = None
) -> Result:
    """Return the result of an edge that has no engine. By default it is beyond the range."""
    message = message or _describe_open_ends([side])
    fields: dict[str, Any] = {"increasing": not side, "reason": reason}
    return Result(None, None, rule.confidence, status, False, 0, 0, message, **fields)


def _describe_open_ends(sides: Sequence[int]) -> str:
    ends = "both ends" if len(sides) == 2 else f"the {('lower', 'upper')[sides[0]]} end"
    advice = " and ".join((f"lower {option('lo')}", f"raise {option('hi')}")[s] for s in sides)
    return f"The window reaches {ends} of the range. To find its center, {advice}."


def build_window_result(
    edges: Sequence[Result], status: Status | None, axis: Axis, reading_count: int, trial_count: int
) -> WindowResult:
    """`status` overrides that of the edges, for a test that they do not know of."""
    worst = min(edges, key=lambda edge: _STATUS_ORDER.index(edge.status))
    status, message = status or worst.status, worst.message
    if status in (Status.BELOW_RANGE, Status.ABOVE_RANGE):
        message = _describe_open_ends([side for side in (0, 1) if edges[side].x is None])
    elif status is Status.RUNNING and any(edge.n_readings for edge in edges):
        message = "Keep measuring."
    elif status is not worst.status:
        message = f"The budget is spent. Raise {option('max_readings')} to continue."
    return WindowResult(
        **_combine_edges(edges, axis),
        lower=edges[0],
        upper=edges[1],
        confidence=worst.confidence,
        status=status,
        converged=status is Status.CONVERGED,
        n_readings=reading_count,
        n_trials=trial_count,
        message=message,
        reason=worst.reason,
    )


def _combine_edges(edges: Sequence[Result], axis: Axis) -> dict[str, Any]:
    """Return the center and the opening, with their intervals.

    The errors of smooth edges are independent and near normal, so they add in quadrature. Those
    of a step are not: it may lie anywhere in its bracket, so they add linearly.
    """
    estimates = []
    for edge in edges:
        if edge.x is None or edge.interval is None:
            return {}
        x, lower, upper = map(axis.to_point, (edge.x, *edge.interval))
        estimates.append((x, x - lower, upper - x))
    (first, first_below, first_above), (last, last_below, last_above) = estimates
    is_smooth = all(edge.width_interval and edge.width_interval[0] > 0.0 for edge in edges)

    def add_errors(*errors: float) -> float:
        return hypot(*errors) if is_smooth else sum(errors)

    center, opening, unit = 0.5 * (first + last), last - first, axis.width_unit
    return {
        "center": axis.to_value(center),
        "center_interval": (
            axis.to_value(center - 0.5 * add_errors(first_below, last_below)),
            axis.to_value(center + 0.5 * add_errors(first_above, last_above)),
        ),
        "opening": opening / unit,
        "opening_interval": (
            max(opening - add_errors(first_above, last_below), 0.0) / unit,
            (opening + add_errors(first_below, last_above)) / unit,
        ),
    }
