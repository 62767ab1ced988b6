"""A search as a gest-api generator, the interface that libEnsemble and optimas drive."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import isnan
from numbers import Real
from reprlib import repr as brief
from typing import Any

from .. import _checks as check
from .._base import SearchInternals
from .._channel import ChannelSearch
from .._observations import parse_answer
from .._reading import Reading
from .._search import Search
lazy from .._search_targets import MultiTargetSearch

check.import_extra("gest_api", "gest")

from gest_api import Generator
from gest_api.vocs import VOCS, DiscreteVariable

__all__ = ["SearchGenerator"]

# A skip is permanent, so one transient failure must not cause it.
_MAX_FAILURE_COUNT = 3


class SearchGenerator(Generator):
    """Suggest values of one variable, to find where one observable flips.

    Unlike a copy of a search, a copy of the generator keeps the journal. The first of them to
    write continues the file, and the others then raise `JournalError`.

    Parameters
    ----------
    vocs : gest_api.vocs.VOCS
        One variable, which is a range or a set of numbers, one observable, and any constants.
    trials : int, default 1
        The number of trials of each evaluation. Above 1, the observable counts the true answers.
    **options
        The options of `Search` or, with `targets`, of `MultiTargetSearch`.

    Attributes
    ----------
    search : Search or MultiTargetSearch
        It has `done` and `result()`.
    """

    returns_id = True

    def __init__(self, vocs: VOCS, *, trials: int = 1, **options: Any) -> None:
        super().__init__(vocs)
        self.vocs = vocs
        [(self._variable_name, variable)] = vocs.variables.items()
        [self._observable_name] = vocs.observables
        self._trials = check.integer("trials", trials, 1)
        if self._trials > 1 and options.get("values"):
            raise ValueError(f"trials must be 1 with values=True, got {trials}")
        if isinstance(variable, DiscreteVariable):
            if conflicts := options.keys() & {"step", "levels"}:
                raise ValueError(f"{min(conflicts)} does not apply to a discrete variable")
            options["levels"] = levels = sorted(variable.values)
            bounds = levels[0], levels[-1]
        else:
            bounds = variable.domain
        search_type = MultiTargetSearch if "targets" in options else Search
        self.search: ChannelSearch[Any, Any] = search_type(*bounds, **options)
        self._pending_levels: dict[int, Any] = {}  # by _id
        self._failure_counts: Counter[Any] = Counter()  # by level, since its last reading
        self._next_id = 0

    def _validate_vocs(self, vocs: VOCS) -> None:
        if not isinstance(vocs, VOCS):
            raise TypeError(f"vocs must be a gest_api.vocs.VOCS, got {brief(vocs)}")
        for field, count in (
            ("variables", 1),
            ("objectives", 0),
            ("constraints", 0),
            ("observables", 1),
        ):
            if len(names := list(getattr(vocs, field))) != count:
                raise ValueError(
                    "vocs must have one variable, one observable and no objective or constraint, "
                    f"got {field} {names}"
                )
        [(name, variable)] = vocs.variables.items()
        if vocs.has_contextual_variables or isinstance(variable.dtype, tuple):
            raise ValueError(f"vocs variable {name!r} must be a scalar that the generator can set")
        if isinstance(variable, DiscreteVariable) and not (
            len(variable.values) > 1 and all(isinstance(value, Real) for value in variable.values)
        ):
            raise ValueError(
                f"vocs variable {name!r} must have two or more values, all numbers, "
                f"got {brief(variable.values)}: labels in a set have no order, so use their indices"
            )

    def suggest(self, num_points: int | None = None) -> list[dict[str, Any]]:
        """Return `num_points` points, by default one, beside those that are not yet ingested."""
        count = 1 if num_points is None else check.integer("num_points", num_points, 0)
        # Here and not in `ingest`, which is atomic because it writes a single record.
        for level in [x for x, n in self._failure_counts.items() if n >= _MAX_FAILURE_COUNT]:
            self.search.skip(level)
            del self._failure_counts[level]
        levels = self.search.ask_many(count, pending=self._pending_levels.values())
        suggested = dict(enumerate(levels, self._next_id))
        self._pending_levels |= suggested
        self._next_id += count
        constants = {name: constant.value for name, constant in self.vocs.constants.items()}
        return [
            {self._variable_name: level, **constants, "_id": point_id}
            for point_id, level in suggested.items()
        ]

    def ingest(self, results: Iterable[Mapping[str, Any]]) -> None:
        """Record all of `results` or none. An observable of NaN or None is a failed evaluation."""
        pending_levels = self._pending_levels.copy()
        readings, asked_levels, failed_levels = [], [], set()
        for index, point in enumerate(check.to_bounded_list("results", results)):
            try:
                asked_level, reading = self._parse_point(point, pending_levels)
            except (TypeError, ValueError) as error:
                raise type(error)(f"results[{index}] = {brief(point)}: {error}") from None
            if reading is not None:
                readings.append(reading)
                asked_levels.append(asked_level)
            elif asked_level is not None:
                failed_levels.add(asked_level)
        if len(readings) == 1 and asked_levels[0] is not None:
            # As with `tell`, the search learns an offset between the asked and the applied level.
            SearchInternals(self.search).record_answer(asked_levels[0], readings[0])
        else:
            self.search.tell_many(readings)
        self._pending_levels = pending_levels
        self._failure_counts.update(failed_levels)
        for level in asked_levels:
            self._failure_counts.pop(level, None)

    def _parse_point(
        self, point: Mapping[str, Any], pending_levels: dict[int, Any]
    ) -> tuple[Any, Reading | None]:
        """Return the suggested level, which is removed from `pending_levels`, and the reading."""
        if not isinstance(point, Mapping):
            raise TypeError("results must be a list of dicts")
        for name in self._variable_name, self._observable_name:
            if name not in point:
                raise ValueError(f"the key {name!r} is missing")
        internals = SearchInternals(self.search)
        x, z, point_id = point[self._variable_name], point[self._observable_name], point.get("_id")
        if _is_missing(point_id):  # Either it was never suggested, or the caller drops `_id`.
            point_id = next((key for key, level in pending_levels.items() if level == x), -1)
        elif point_id not in pending_levels:
            raise ValueError(f"_id={point_id} was never suggested, or is already ingested")
        asked_level = pending_levels.pop(point_id, None)
        if _is_missing(z):
            return asked_level, None
        z, trials = parse_answer(z, self._trials, internals.settings.values)
        return asked_level, Reading(z, x=internals.axis.locate(x)[0], trials=trials)

    def __getstate__(self) -> tuple[dict[str, Any], Any]:
        return self.__dict__, SearchInternals(self.search).log.journal

    def __setstate__(self, state: tuple[dict[str, Any], Any]) -> None:
        attributes, journal = state
        self.__dict__.update(attributes)
        SearchInternals(self.search).log.journal = journal
        # A copy of a search does not know that a batch is open.
        self.search.ask_many(0, pending=self._pending_levels.values())


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, Real) and isnan(value))
