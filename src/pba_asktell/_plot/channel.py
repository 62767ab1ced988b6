"""The plot of a search on one channel: its response, its intervals and its readings in order."""

from itertools import pairwise
from textwrap import fill
from typing import Any

import numpy as np
lazy import matplotlib
lazy from matplotlib.figure import Figure

from .._base import SearchInternals
from .._channel import ChannelSearch
from .._composite_result import TargetResults, get_threshold_results, summarize
from .._result import Status
from .figure import (
    CURVE_COLOR,
    GUIDE_COLOR,
    INTERVAL_COLOR,
    LOW_COLOR,
    LevelTransform,
    create_figure,
)
from .response import Response, View, assign_bins, pool_readings

_MAX_MARKER_COUNT = 2000
_SNAPSHOT_COUNT = 30  # Each takes a fit of its own.


def plot_channel(search: ChannelSearch[Any, Any]) -> Figure:
    figure = create_figure((10, 8))
    panels = figure.subplot_mosaic(
        [["range", "width"], ["close", "close"], ["order", "order"]], height_ratios=[2, 3, 2.5]
    )
    result, internals = search.result(), SearchInternals(search)
    results = get_threshold_results(result)
    targets = list(result) if isinstance(result, TargetResults) else [internals.settings.target]
    response = Response(search, results, targets)
    zoom_range = response.compute_zoom_range()
    _draw_response(panels["range"], response, (internals.axis.start, internals.axis.end))
    _draw_response(panels["close"], response, zoom_range)
    _draw_widths(panels["width"], search)
    _draw_order(panels["order"], response, zoom_range)
    panels["range"].set_title("The whole range", loc="left")
    around = f"the threshold{'s' * (len(results) > 1)}"
    around = around if response.has_interval else "the later readings"
    panels["close"].set_title(f"Around {around}", loc="left")
    for name in "close", "order":
        panels[name].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    for panel in panels.values():
        panel.spines[["top", "right"]].set_visible(False)
    title = fill(summarize(result), 110)
    if results[0].status in (Status.INCONSISTENT, Status.DECIDED):
        title += "\n" + fill(results[0].message.split(". ")[0], 110)
    figure.suptitle(title, parse_math=False, usetex=False, fontsize=11)
    return figure


def _draw_response(panel: Any, response: Response, view: View) -> None:
    transform_level, transform_answer = (
        LevelTransform(response.axis, view),
        response.transform_answer,
    )
    response.draw_curve(panel, view)
    points, z, trials = columns = response.select_readings(view)
    shown = slice(None, None, len(points) // _MAX_MARKER_COUNT + 1)
    color = matplotlib.rcParams["text.color"]  # contrasts with the background in any style
    marker, alpha = (".", 0.25) if response.settings.values else ("|", 0.4)
    marks = transform_level(points[shown]), transform_answer((z / trials)[shown])
    panel.plot(*marks, marker, color=color, alpha=alpha, label="readings")
    pooled = np.array(pool_readings(columns, assign_bins(points, view)))
    centers, means, counts = pooled[:, pooled[2] > 1]
    marks, sizes = (
        (transform_level(centers), transform_answer(means)),
        counts / counts.max(initial=1),
    )
    panel.scatter(*marks, 8 + 90 * sizes, color=color, zorder=3, label="pooled readings")
    response.draw_intervals(panel, view, "x")


def _draw_order(panel: Any, response: Response, view: View) -> None:
    """Drift shows as a sloping border between the two marks, and hysteresis as runs of each."""
    settings, readings = response.settings, response.readings
    transform_level = LevelTransform(response.axis, view)
    points, means = readings[:, 0], readings[:, 1] / readings[:, 2]
    names, numbers = ("true", "false"), np.arange(1, len(points) + 1)
    is_high = means > 0.5
    if settings.values or readings[:, 2].max(initial=1) > 1:
        middle = settings.target if settings.learns else None
        if middle is None:
            middle = float(means.sum() / max(len(means), 1))
        is_high, names = means > middle, (f"over {middle:.3g}", f"at most {middle:.3g}")
    shown = (numbers - 1) % (len(points) // _MAX_MARKER_COUNT + 1) == 0
    heights, in_view = (
        transform_level(points.clip(*view)),
        (view[0] <= points) & (points <= view[1]),
    )
    panel.plot(numbers[shown], heights[shown], color=GUIDE_COLOR, linewidth=0.5, alpha=0.5)
    for chosen, name, face, edge in (
        (is_high, names[0], CURVE_COLOR, CURVE_COLOR),
        (~is_high, names[1], "none", LOW_COLOR),
    ):
        selected = chosen & shown & in_view
        panel.scatter(
            numbers[selected],
            heights[selected],
            16,
            facecolors=face,
            edgecolors=edge,
            zorder=3,
            label=name,
        )
    response.draw_intervals(panel, view, "y")
    panel.set(xlabel="reading", ylim=transform_level(view))
    panel.xaxis.get_major_locator().set_params(integer=True)
    panel.set_title("The readings in order", loc="left")


def _draw_widths(panel: Any, search: ChannelSearch[Any, Any]) -> None:
    internals = SearchInternals(search)
    engine, entries = internals.create_empty_engine(), internals.log.entries
    # Half are spaced by ratio, since the width falls fastest at first.
    fractions = np.linspace(0.0, 1.0, _SNAPSHOT_COUNT // 2)
    marks = np.union1d(np.round(len(entries) ** fractions), np.round(len(entries) * fractions))
    counts, widths = [], []
    for first, last in pairwise([0, *marks.clip(0, len(entries)).astype(int).tolist()]):
        engine.extend(entries[first:last])
        results = get_threshold_results(engine.build_result())
        counts.append(engine.reading_count)
        widths.append([r.interval[1] - r.interval[0] if r.interval else np.nan for r in results])
    panel.semilogy(counts, widths, color=INTERVAL_COLOR, linewidth=2)
    panel.set(xlabel="readings", ylabel="width")
    panel.xaxis.get_major_locator().set_params(integer=True)
    panel.set_title("The interval's width", loc="left")
