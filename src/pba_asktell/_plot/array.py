"""The thresholds and the widths of an array."""

from typing import Any

import numpy as np
lazy import matplotlib
lazy from matplotlib.figure import Figure

from .._base import SearchInternals
from .._checks import Column, Floats
from .._result import Status
from .._search_array import SearchArray
from .figure import CURVE_COLOR, INTERVAL_COLOR, create_figure

_STATUS_MARKERS = {
    Status.BELOW_RANGE: ("v", "#cc79a7"),
    Status.ABOVE_RANGE: ("^", "#d55e00"),
    Status.INCONSISTENT: ("X", None),
    Status.BUDGET: ("o", INTERVAL_COLOR),
}
_MAX_ERROR_BAR_COUNT, _MAX_VECTOR_MARKER_COUNT, _MAX_HISTOGRAM_BIN_COUNT = 300, 3000, 50


def plot_array(search: SearchArray) -> Figure:
    figure = create_figure((10, 7))
    result, logarithmic = search.result(), SearchInternals(search).axis.logarithmic
    quantities = (
        ("threshold", result.x, result.interval, logarithmic),
        (f"width{' in decades' * logarithmic}", result.width, result.width_interval, False),
    )
    panels = figure.subplots(2, 2, height_ratios=[2, 1])
    for (top, bottom), (name, values, interval, log) in zip(panels.T, quantities, strict=True):
        if values.ndim == 2 and min(values.shape) > 1:
            _draw_map(top, name, values, result.status, log)
        else:
            _draw_channels(top, name, values.ravel(), interval, result.status.ravel(), log)
        _draw_histogram(bottom, name, values[~np.isnan(values)], log)
    handles, labels = panels[0, 0].get_legend_handles_labels()
    if handles:
        figure.legend(handles, labels, loc="outside lower center", ncols=5, frameon=False)
    figure.suptitle(result.summary(), wrap=True)
    return figure


def _mark_statuses(panel: Any, statuses: Column, x: Floats, y: Floats, **style: Any) -> None:
    for status, (marker, color) in _STATUS_MARKERS.items():
        if count := np.count_nonzero(failed := statuses == status):
            panel.scatter(
                x[failed],
                y[failed],
                np.clip(2000 / count, 3, 36),
                color or matplotlib.rcParams["text.color"],
                marker=marker,
                edgecolors=panel.get_facecolor(),
                linewidths=0.5 * (count < 200),
                label=f"{status} ({count:,})",
                rasterized=count > _MAX_VECTOR_MARKER_COUNT,
                zorder=3,
                **style,
            )


def _draw_map(panel: Any, name: str, values: Floats, statuses: Column, log: bool) -> None:
    # A few outliers would leave all other channels one colour.
    known = values[~np.isnan(values)]
    low, high = np.percentile(known, [1, 99]) if known.size else (1.0, 2.0)
    norm = "log" if log else "linear"
    image = panel.imshow(
        values, "viridis", norm, aspect="auto", interpolation="nearest", vmin=low, vmax=high
    )
    panel.figure.colorbar(image, ax=panel, extend="both")
    _mark_statuses(panel, statuses, *np.meshgrid(*map(np.arange, values.shape[::-1])))
    panel.set(xlabel="column", ylabel="row")
    panel.set_title(name.capitalize(), loc="left")
    for axis in panel.xaxis, panel.yaxis:
        axis.get_major_locator().set_params(integer=True)


def _draw_channels(
    panel: Any,
    name: str,
    values: Floats,
    interval: tuple[Floats, Floats],
    statuses: Column,
    log: bool,
) -> None:
    channels, has_error_bars = np.arange(len(values)), len(values) <= _MAX_ERROR_BAR_COUNT
    if (
        has_error_bars
    ):  # The long interval of a failed channel is left out: it would flatten the others.
        failed = (statuses == Status.BUDGET) & (np.mean(statuses == Status.BUDGET) < 0.5)
        ends = (np.where(failed, np.nan, end.ravel()) for end in interval)
        panel.vlines(channels, *ends, color=CURVE_COLOR, alpha=0.5)
    is_rasterized = len(values) > _MAX_VECTOR_MARKER_COUNT
    panel.plot(
        channels,
        values,
        ".",
        color=CURVE_COLOR,
        markersize=6 if has_error_bars else 2,
        rasterized=is_rasterized,
    )
    # Channels that failed are marked along the top or the bottom.
    heights = np.where(statuses == Status.BELOW_RANGE, 0.03, 0.97)
    _mark_statuses(panel, statuses, channels, heights, transform=panel.get_xaxis_transform())
    if log and not np.isnan(values).all():
        panel.set_yscale("log")
    margin = 0.5 + 0.02 * len(values)
    panel.set(xlabel="channel", ylabel=name, xlim=(-margin, len(values) - 1 + margin), ymargin=0.1)
    panel.xaxis.get_major_locator().set_params(integer=True)
    panel.spines[["top", "right"]].set_visible(False)


def _draw_histogram(panel: Any, name: str, values: Floats, log: bool) -> None:
    panel.set(xlabel=name, ylabel="channels")
    panel.spines[["top", "right"]].set_visible(False)
    if not values.size:
        return
    points = np.log(values) if log else values
    margin = max(1e-3 * np.ptp(points), 1e-9 * np.abs(points).max()) or 0.5
    count = min(_MAX_HISTOGRAM_BIN_COUNT, 2 * int(np.sqrt(len(values))) + 1)
    edges = np.linspace(points.min() - margin, points.max() + margin, count + 1)
    panel.hist(values, np.exp(edges) if log else edges, color=CURVE_COLOR)
    panel.yaxis.get_major_locator().set_params(integer=True)
    if log:
        panel.set_xscale("log")
    panel.set_title(f"median {np.median(values):.4g}, deviation {values.std():.2g}", loc="left")
