"""Arguments as plain Python values, or an error that names the argument and the value."""

import json
from collections.abc import Iterable, Mapping, Sized
from contextlib import suppress
from importlib import import_module
from inspect import iscoroutinefunction
from itertools import islice
from math import isfinite
from numbers import Integral, Real
from os import PathLike, fsdecode
from reprlib import repr as brief
from typing import Any

import numpy as np

type Number = int | float
type Level = int | float | str
type Floats = np.ndarray[Any, Any]
type Column = np.ndarray[Any, Any]  # of any type, as a user gave it

LARGEST = 1e300  # so that sums and differences stay finite
LARGEST_COUNT = 10**15  # so that a float holds it exactly
MAX_ENTRY_COUNT = 10_000_000
_MAX_JSON_LENGTH = 1_000_000


def number(name: str, value: object) -> Number:
    if type(value) is not float and type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, Real):
            raise TypeError(f"{name} must be a number, got {brief(value)}")
        value = int(value) if isinstance(value, Integral) else float(value)
    if not abs(value) <= LARGEST:
        limit = "" if isinstance(value, float) and not isfinite(value) else " and within 1e300"
        raise ValueError(f"{name} must be finite{limit}, got {brief(value)}")
    return value


def probability(name: str, value: object) -> float:
    result = number(name, value)
    if not 0 < result < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, got {result}")
    return result


def integer(name: str, value: object, minimum: int, maximum: int = LARGEST_COUNT) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, got {brief(value)}")
    result = int(value)
    if not minimum <= result <= maximum:
        bound = f"at least {minimum}" if result < minimum else f"at most {maximum:,}"
        raise ValueError(f"{name} must be {bound}, got {brief(result)}")
    return result


def are_counts(values: Column, minimum: int) -> Column:
    values = values.astype(float)
    is_valid: Column = (minimum <= values) & (values <= LARGEST_COUNT) & (values == np.rint(values))
    return is_valid


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {brief(value)}")
    return bool(value)


def function(name: str, value: object) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be callable, got {brief(value)}")


def is_async(value: object) -> bool:
    return iscoroutinefunction(value) or iscoroutinefunction(type(value).__call__)


def path(name: str, value: object) -> str:
    if not isinstance(value, str | PathLike):
        raise TypeError(f"{name} must be a file's path, got {brief(value)}")
    return fsdecode(value)


def json_object(name: str, value: object) -> dict[str, Any]:
    """Return a deep copy, as it reads back from JSON."""
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise TypeError(f"{name} must be a dict with str keys, got {brief(value)}")
    try:
        text = json.dumps(dict(value), allow_nan=False, default=_to_json_scalar)
        if len(text) > _MAX_JSON_LENGTH:
            raise ValueError(f"it has over {_MAX_JSON_LENGTH:,} characters")
        return dict(json.loads(text))
    except (TypeError, ValueError, RecursionError) as error:
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        raise error_type(f"{name} cannot be stored as JSON: {error}") from None


def _to_json_scalar(value: object) -> object:
    if not isinstance(value, np.integer | np.floating | np.bool):
        raise TypeError(f"{brief(value)} is a {type(value).__name__}")
    return value.item()


def ordered(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | bytes | set | frozenset) or not np.iterable(values):
        raise TypeError(f"{name} must be an ordered list, got {brief(values)}")
    if isinstance(values, np.ndarray):
        limit_entry_count(name, values.size)
        return list(values.tolist())
    return to_bounded_list(name, values)


def to_bounded_list(name: str, values: Iterable[Any]) -> list[Any]:
    """Safe on an endless iterable too."""
    if isinstance(values, Sized):
        with suppress(OverflowError):  # A range can be too long to have a length.
            limit_entry_count(name, len(values))
    entries = list(islice(values, MAX_ENTRY_COUNT + 1))
    if len(entries) > MAX_ENTRY_COUNT:
        entries.clear()  # or the traceback would hold on to them
        raise ValueError(f"{name} may have at most {MAX_ENTRY_COUNT:,} entries, got more")
    return entries


def limit_entry_count(name: str, count: int) -> None:
    if count > MAX_ENTRY_COUNT:
        raise ValueError(f"{name} may have at most {MAX_ENTRY_COUNT:,} entries, got {count:,}")


def numbers(name: str, values: object) -> tuple[Number, ...]:
    description = f"each entry of {name}"
    return tuple([number(description, value) for value in ordered(name, values)])


def ascending(name: str, values: object) -> tuple[Number, ...]:
    entries = numbers(name, values)
    if len(entries) < 2:
        raise ValueError(f"{name} must have at least two entries, got {list(entries)}")
    is_increasing = np.diff(np.array(entries, float)) > 0
    if not is_increasing.all():
        before, after = entries[is_increasing.argmin() :][:2]
        raise ValueError(f"{name} must be strictly ascending, but {after} follows {before}")
    return entries


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or raise an error that names its `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"{extra} needs {package}, which the extra pba-asktell[{extra}] brings: "
            f"pip install {package}"
        ) from error
