"""The search that command-line options describe, or that a journal holds."""

from collections.abc import Callable, Container
from typing import Any

from .._channel import ChannelSearch
from .._checks import Number
from .._journal.file import Journal
from .._search import Search
from .parsing import read_labels
lazy from .._search_targets import MultiTargetSearch
lazy from .._search_window import WindowSearch

type AnySearch = ChannelSearch[Any, Any]

_MAX_EXACT_INTEGER = 2**53


def load_search(path: str) -> AnySearch:
    return find_stored_class(path).load(path)


def find_stored_class(path: str) -> type[AnySearch]:
    return _select_class(Journal(path).read_field_names())


def _select_class(field_names: Container[str]) -> type[AnySearch]:
    if "min_opening" in field_names:
        return WindowSearch
    return MultiTargetSearch if "targets" in field_names else Search


def build_search_factory(bounds: list[Number], options: dict[str, Any]) -> Callable[..., AnySearch]:
    """Return a constructor of the search. `options["over"]` is a path or a list of labels."""
    options = dict(options)
    over = options.pop("over", None)
    if isinstance(options.get("target"), list):
        if "min_opening" in options:
            raise ValueError("give --window or several targets, not both")
        options["targets"] = options.pop("target")
    search_class: Any = _select_class(options)
    if len(bounds) != (2 if over is None else 0):
        raise ValueError("give either LO and HI, before any list of numbers, or --over FILE")
    if over is not None:
        labels = read_labels(over) if isinstance(over, str) else over
        return lambda **kwargs: search_class.over(labels, **options, **kwargs)
    if "weights" in options:
        raise ValueError("--weights needs --over; on a range, use --prior")
    lo, hi = bounds
    if "step" in options:
        lo, options["step"] = convert_if_integral([lo, options["step"]])
    if "levels" in options:
        options["levels"] = convert_if_integral(options["levels"])
    return lambda **kwargs: search_class(lo, hi, **options, **kwargs)


def convert_if_integral(numbers: list[Number]) -> list[Number]:
    """Return ints if all `numbers` are integral, so that 1e5 reaches a probe as 100000."""
    if all(abs(number) <= _MAX_EXACT_INTEGER and number == int(number) for number in numbers):
        return [int(number) for number in numbers]
    return numbers
