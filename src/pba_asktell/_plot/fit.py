"""The plot of a fitted table: a panel for each group."""

from collections.abc import Mapping, Sequence
from math import ceil, sqrt
from typing import Any, NamedTuple

import numpy as np
lazy import matplotlib
lazy from matplotlib.figure import Figure

from .._channel import ChannelSearch
from .._checks import Floats
from .._result import Result
from .figure import LOW_COLOR, LevelTransform, create_figure
from .response import Response, View, assign_bins, pool_readings

MAX_PANEL_COUNT = 48
_MAX_LEVEL_COUNT = 60  # More are cropped to the transition, and then binned.
_MAX_TITLE_LENGTH = 40  # in a grid


class FitPanel(NamedTuple):
    title: str
    search: ChannelSearch[Any, Any] | None  # None if the group has an error
    results: Mapping[float | None, Result]  # by target


def plot_fits(fits: Sequence[FitPanel], group_count: int) -> Figure:
    column_count = ceil(sqrt(len(fits)))
    row_count = ceil(len(fits) / column_count)
    figure = create_figure((max(3.0 * column_count, 8), max(2.3 * row_count + 0.5, 5)))
    entries: dict[str, Any] = {}
    for index, fit in enumerate(fits):
        panel = figure.add_subplot(row_count, column_count, index + 1)
        _draw_fit(panel, fit)
        failures = (
            {r.status for r in fit.results.values() if r.x is None} if fit.search else {"error"}
        )
        title = fit.title[:_MAX_TITLE_LENGTH] if len(fits) > 1 else fit.title
        title = "\n".join(filter(None, [title, ", ".join(sorted(failures - {title}))]))
        panel.set_title(title, parse_math=False, usetex=False, loc="left", fontsize=11)
        panel.spines[["top", "right"]].set_visible(False)
        entries |= {label: h for h, label in zip(*panel.get_legend_handles_labels(), strict=True)}
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=3, frameon=False)
    if group_count > len(fits):
        figure.suptitle(f"The first {len(fits)} of {group_count:,} groups")
    return figure


def _draw_fit(panel: Any, fit: FitPanel) -> None:
    if fit.search is None:
        panel.set_axis_off()
        return
    response = Response(fit.search, list(fit.results.values()), fit.results)
    view = response.axis.start, response.axis.end
    if len(np.unique(response.readings[:, 0])) > _MAX_LEVEL_COUNT:
        view = response.compute_zoom_range()
    response.draw_curve(panel, view)
    _draw_proportions(panel, response, view)
    response.draw_intervals(panel, view, "x")
    transform_level = LevelTransform(response.axis, view)
    for target, result in fit.results.items():
        if target is not None and result.x is not None and result.interval is not None:
            levels = transform_level([*map(response.axis.to_point, (*result.interval, result.x))])
            heights = response.transform_answer([target] * 3)
            style = {"color": LOW_COLOR, "markevery": [2], "markersize": 4, "zorder": 4}
            panel.plot(levels, heights, "D-", label="estimate", **style)


def _draw_proportions(panel: Any, response: Response, view: View) -> None:
    columns = response.select_readings(view)
    is_dense = len(np.unique(columns[0])) > _MAX_LEVEL_COUNT
    keys = assign_bins(columns[0], view) if is_dense else columns[0]
    points, means, trials = pool_readings(columns, keys)
    levels, color = LevelTransform(response.axis, view)(points), matplotlib.rcParams["text.color"]
    label = "mean"
    if not response.settings.values:
        bounds = map(response.transform_answer, _compute_wilson_interval(means, trials))
        panel.vlines(levels, *bounds, color=color, linewidth=1)
        label = "proportion, with its 95% binomial interval"
    panel.plot(levels, response.transform_answer(means), ".", color=color, label=label)


def _compute_wilson_interval(rates: Floats, trials: Floats) -> tuple[Floats, Floats]:
    weight = 1.96**2 / trials
    center, margin = rates + 0.5 * weight, np.sqrt(weight * (rates * (1.0 - rates) + 0.25 * weight))
    return (center - margin) / (1.0 + weight), (center + margin) / (1.0 + weight)
