"""What all plots share: the figure, the colours, and the transforms of levels and answers."""

from collections.abc import Sequence
from functools import partial
from io import BytesIO
from math import floor, log10
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.figure import Figure

from .._checks import Floats, import_extra
from .._config import Settings
from .._domain.axis import Axis
from .._result import rounded

CURVE_COLOR, INTERVAL_COLOR, GUIDE_COLOR = "#0072b2", "#e69f00", "#888888"
LOW_COLOR, LIMIT_COLOR = "#d55e00", "#009e73"
_RARE_TARGET = 0.02  # A target this near 0 or 1 is drawn on a log axis.


def create_figure(size: tuple[float, float]) -> Figure:
    """Create a figure that a notebook displays even though pyplot was never used."""
    import_extra("matplotlib", "plot")
    figure = Figure(size, layout="constrained")
    vars(figure)["_repr_png_"] = partial(_render_png, figure)
    return figure


def _render_png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


class LevelTransform:
    """How the points of a view are drawn along one axis of a panel."""

    def __init__(self, axis: Axis, view: tuple[float, float]) -> None:
        self._axis = axis
        self._start, self._end = start, end = axis.to_value(view[0]), axis.to_value(view[1])
        # Ticks could not tell the ends of so narrow a view apart, so it starts from a round level.
        narrow = end - start < 1e-4 * max(abs(start), abs(end)) and axis.labels is None
        self._origin = rounded(0.5 * (start + end), 100 * (end - start)) if narrow else None

    def __call__(self, points: ArrayLike) -> Floats:
        values: Floats = np.asarray(points, float)
        if self._axis.logarithmic:
            values = np.exp(values)
        return values - float(self._origin or 0)

    def label_axis(self, panel: Any, axis_name: str) -> None:
        axis, origin, name = self._axis, self._origin, "level"
        if origin is not None:
            name += f" {'+' if origin.startswith('-') else '-'} {origin.removeprefix('-')}"
        if axis.logarithmic and self._end > 5 * self._start:
            panel.set(**{f"{axis_name}scale": "log"})
        panel.set(**{f"{axis_name}label": name})
        if axis.labels is not None:
            first, last = int(np.ceil(self._start)), int(self._end)
            positions = range(first, last + 1, (last - first) // 7 + 1)
            labels = [str(axis.get_level(position)) for position in positions]
            short = [label if len(label) <= 14 else label[:11] + "..." for label in labels]
            label_style = {"rotation": 20, "ha": "right"} if axis_name == "x" else {}
            getattr(panel, f"{axis_name}axis").set_ticks(
                positions, short, parse_math=False, usetex=False, **label_style
            )


class AnswerTransform:
    """How answers are drawn upwards: as they are, or as the rarer outcome on a log axis."""

    def __init__(self, settings: Settings, targets: Sequence[float], trials: Floats) -> None:
        self._values, self._flipped, self._minimum = settings.values, False, 0.0
        is_one_sided = bool(targets) and (max(targets) <= 0.5 or min(targets) >= 0.5)
        if is_one_sided and not settings.values:
            rare = min(min(targets), 1.0 - max(targets))
            if rare <= _RARE_TARGET:
                self._flipped = max(targets) > 0.5
                minimum = max(min(0.1 * rare, 0.5 / trials.max(initial=1.0)), 1e-4 * rare)
                self._minimum = 10.0 ** floor(log10(minimum))

    def __call__(self, answers: ArrayLike) -> Floats:
        drawn: Floats = 1.0 - np.asarray(answers) if self._flipped else np.asarray(answers)
        return np.maximum(drawn, self._minimum) if self._minimum else drawn

    def label_axis(self, panel: Any) -> None:
        if self._values:
            panel.set(ylabel="value")
        elif self._minimum:
            name = f"P({'false' if self._flipped else 'true'}), 0 drawn at {self._minimum:g}"
            panel.set(ylabel=name.replace(", ", ",\n"), yscale="log", ylim=(0.5 * self._minimum, 2))
        else:
            panel.set(ylabel="P(true)", ylim=(-0.06, 1.06))
