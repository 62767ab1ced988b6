"""Plots of searches and of fitted tables. matplotlib is imported on first use."""

from typing import Any

lazy from matplotlib.figure import Figure

from .._base import BaseSearch
from .._channel import ChannelSearch
lazy from .._search_array import SearchArray
lazy from .array import plot_array
lazy from .channel import plot_channel


# `Figure` is quoted so that `inspect.signature(plot)` works without matplotlib.
def plot(search: BaseSearch[Any, Any]) -> "Figure":  # noqa: UP037
    """Plot the readings and the estimated response, or the thresholds and widths of an array.

    Parameters
    ----------
    search : Search, WindowSearch, MultiTargetSearch or SearchArray
        The search, finished or not. It is not changed.

    Returns
    -------
    matplotlib.figure.Figure
        A figure without a window: call `savefig`, or let a notebook display it.
    """
    if isinstance(search, ChannelSearch):
        return plot_channel(search)
    if not isinstance(search, SearchArray):
        raise TypeError(f"search must be a Search or a SearchArray, got {type(search).__name__}")
    return plot_array(search)
