"""The stored format: a header, then one record for each event. docs/journal.md describes it."""

from collections.abc import Callable, Container, Iterable, Sequence
from copy import deepcopy
from datetime import UTC, datetime
from reprlib import repr as brief
from typing import Any, ClassVar, NamedTuple, Self

from .._checks import integer, json_object
from .._columns import parse_columns
from .._config import Bounds, Settings, StoppingRule, parse_rule, parse_settings
from .._domain.axis import Axis
from .._errors import JournalError
from .._observations import parse_answer
from .._reading import AnnotatedEntry, annotate_entry, get_concurrency, mark_concurrent
from .._words import option, setting

FORMAT = "pba-asktell"
VERSIONS = 1, 2, 3, 4  # Each only adds fields, so one reader serves them all.
_READING_FIELDS = {"event", "x", "z", "trials", "asked", "concurrent"}
_ALWAYS_STORED = "tol", "rtol", "confidence", "max_readings"
_KINDS_BY_FIELD = {
    "shape": ("an array", "SearchArray"),
    "min_opening": ("a window search", "WindowSearch"),
    "targets": ("several targets", "MultiTargetSearch"),
}

type Record = dict[str, Any]

UNDO: Record = {"event": "undo"}


class Schema:
    """How a `Search` is stored. Another kind of search overrides what it stores otherwise."""

    own_fields: ClassVar[tuple[str, ...]] = ()  # beyond those of a `Search`
    metadata: Record | None = None

    def __init__(self, settings: Settings) -> None:
        self.settings, self.axis = settings, Axis(settings)

    @classmethod
    def create(cls, fields: Record, metadata: object) -> Self:
        schema = cls.from_fields(fields)
        schema.metadata = None if metadata is None else json_object(option("metadata"), metadata)
        return schema

    @classmethod
    def from_fields(cls, fields: Record) -> Self:
        return cls(parse_settings(**fields))

    def check_rule(self, rule: StoppingRule) -> None:
        """Refuse stopping options that have no meaning with these settings."""
        if rule.width_rtol and self.settings.values and self.settings.target is not None:
            raise ValueError(
                f"{option('width_rtol')} needs yes/no answers: "
                f"with {setting('values', True)} no width is estimated"
            )

    def get_fields(self) -> Record:
        """The settings as arguments, with None for those that need not be given."""
        settings = self.settings
        return {
            "lo": settings.lo,
            "hi": settings.hi,
            "p": settings.p,
            "rates": _as_list(settings.rates),
            "target": settings.target,
            "increasing": settings.increasing,
            "prior": settings.prior and [list(part) for part in settings.prior],
            "step": settings.step,
            "levels": _as_list(settings.levels),
            "scale": settings.scale,
            "items": _as_list(settings.items),
            "floor": _encode_bounds(settings.floor),
            "ceiling": _encode_bounds(settings.ceiling),
            "width": _encode_bounds(settings.width),
            "values": settings.values or None,
            "independent_trials": settings.independent_trials or None,
            "start": settings.start,
        }

    def encode_header(self, rule: StoppingRule) -> Record:
        # None is not the default of `increasing`, and the own fields tell the class of the search.
        required = "increasing", *self.own_fields
        settings = {k: v for k, v in self.get_fields().items() if v is not None or k in required}
        version, stopping = VERSIONS[-1], _encode_rule(rule)
        header = {"format": FORMAT, "version": version, "settings": settings, "stopping": stopping}
        return header if self.metadata is None else header | {"metadata": deepcopy(self.metadata)}

    def encode_ask(self, level: Any) -> Record:
        return {"event": "ask", "x": level}

    def read_ask(self, x: Any) -> Any:
        return self.axis.locate(x)[0]

    def encode_entry(self, entry: Any) -> Record:
        level, z, trials = entry
        if not trials:
            return {"event": "skip", "x": level}
        record = {"event": "reading", "x": level, "z": z}
        if trials > 1:
            record["trials"] = trials
        if isinstance(entry, AnnotatedEntry) and entry.asked is not None:
            record["asked"] = entry.asked
        if get_concurrency(entry):
            record["concurrent"] = get_concurrency(entry)
        return record

    def encode_batch(self, entries: Sequence[Any]) -> Record:
        x, z, trials = ([entry[field] for entry in entries] for field in range(3))
        record = {"event": "readings", "x": x, "z": z}
        if max(trials) > 1:
            record["trials"] = trials
        if any(map(get_concurrency, entries)):
            record["concurrent"] = list(map(get_concurrency, entries))
        return record

    def read_entries(self, record: Any) -> Sequence[Any]:
        """The inverse of `encode_entry` and `encode_batch`."""
        match record:
            case {"event": "reading", "x": x, "z": z} if record.keys() <= _READING_FIELDS:
                answer = parse_answer(z, record.get("trials", 1), self.settings.values)
                asked = self.read_ask(record["asked"]) if "asked" in record else None
                entry = self.axis.locate(x)[0], *answer
                return [
                    annotate_entry(entry, asked, _parse_concurrency(record.get("concurrent", 0)))
                ]
            case {"event": "readings", "x": [*x], "z": [*z]} if len(x) == len(z):
                if record.keys() <= _READING_FIELDS - {"asked"}:
                    trials, counts = record.get("trials", 1), record.get("concurrent")
                    entries = parse_columns(self.axis, self.settings.values, z, x, trials)
                    if counts is None:
                        return entries
                    return mark_concurrent(entries, map(_parse_concurrency, counts))
            case {"event": "skip", "x": x} if len(record) == 2:
                return [(self.axis.locate(x)[0], 0, 0)]
        raise ValueError(f"unexpected record {brief(record)}")

    def describe_differences(self, given: Schema) -> list[str]:
        """What this search has that the given one has not. Each fits after "with"."""
        own_fields, given_fields = self.get_fields(), given.get_fields()
        if bool(own_fields["items"]) != bool(given_fields["items"]):
            return [
                "a list of items, not a range" if own_fields["items"] else "a range, not a list"
            ]
        if own_fields["items"]:
            del own_fields["hi"]  # It follows from the items.
        return [
            _describe_difference(name, value, given_fields.get(name))
            for name, value in own_fields.items()
            if value != given_fields.get(name)
        ]


class State(NamedTuple):
    """The persistent state of a search, from which its engine is rebuilt."""

    schema: Schema
    rule: StoppingRule
    entries: list[Any]
    pending: Any


def _as_list(values: Sequence[Any] | None) -> list[Any] | None:
    return None if values is None else list(values)


def _encode_bounds(bounds: Bounds | None) -> float | list[float] | None:
    return bounds.lower if bounds and bounds.lower == bounds.upper else _as_list(bounds)


def _describe_difference(name: str, stored: Any, given: Any) -> str:
    if name == "values":
        return "numbers as answers" if stored else "yes/no answers"
    if name in ("items", "levels", "prior") and stored and given:  # too long to show
        return "another prior" if name == "prior" else f"other {name}"
    formatted = [
        setting(name, tuple(value) if isinstance(value, list) else value)
        for value in (stored, given)
    ]
    return " instead of ".join(formatted)


def _encode_rule(rule: StoppingRule) -> Record:
    optional = {
        "limits": _as_list(rule.limits),
        "width_rtol": rule.width_rtol,
        "move_cost": rule.move_cost,
    }
    return {
        "tol": rule.tol,
        "rtol": rule.rtol,
        "confidence": rule.confidence,
        "max_readings": rule.max_readings,
        **{name: value for name, value in optional.items() if value},
    }


def _read_rule(stored: Record) -> StoppingRule:
    if missing := [name for name in _ALWAYS_STORED if name not in stored]:
        raise ValueError(f"the stopping options lack {missing[0]}")
    return parse_rule(**stored)


def add_time(record: Record) -> Record:
    """The time is for whoever reads the file. A search does not depend on it."""
    return record | {"time": datetime.now(UTC).isoformat(timespec="milliseconds")}


def encode_stopping(rule: StoppingRule) -> Record:
    return {"event": "stopping", **_encode_rule(rule)}


def read(
    schema_type: type[Schema],
    located_records: Iterable[tuple[int, Any]],
    describe: Callable[[int], str],
) -> State:
    """Replay a header and its records. An error gives the location of the invalid record."""
    entries: list[Any] = []
    schema = pending = None
    for location, record in located_records:
        try:
            if schema is None:
                schema, rule = _read_header(schema_type, record)
                schema.check_rule(rule)
                continue
            match record:
                case {"event": "ask", "x": x} if len(record) == 2:
                    pending = schema.read_ask(x)
                case {"event": "stopping"}:
                    rule = _read_rule({key: record[key] for key in record.keys() - {"event"}})
                    schema.check_rule(rule)
                case {"event": "undo"} if entries:
                    entries.pop()
                    pending = None
                case {"time": str(), **fields} | {**fields}:
                    entries += schema.read_entries(fields)
                    pending = None
                case _:
                    raise ValueError(f"unexpected record {brief(record)}")
        except (TypeError, ValueError) as error:
            raise JournalError(f"{describe(location)}: {error}") from None
    assert schema is not None
    return State(schema, rule, entries, pending)


def write_dict(state: State) -> Record:
    schema = state.schema
    records = [schema.encode_entry(entry) for entry in state.entries]
    if state.pending is not None:
        records.append(schema.encode_ask(state.pending))
    return {"header": schema.encode_header(state.rule), "records": records}


def read_dict(schema_type: type[Schema], stored: object) -> State:
    match stored:
        case {"header": first, "records": [*rest]}:
            return read(schema_type, enumerate([first, *rest]), "record {}".format)
    raise JournalError(f"expected what to_dict() gives, got {brief(stored)}")


def _read_header(schema_type: type[Schema], record: Any) -> tuple[Schema, StoppingRule]:
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ValueError(f"not the header of a {FORMAT} journal")
    if record.get("version") not in VERSIONS:
        raise ValueError(
            f"format version {record.get('version')!r} is not one that this release reads, "
            f"which are 1 to {VERSIONS[-1]}: upgrade {FORMAT}"
        )
    fields = record.get("settings", {})
    description, name = get_search_kind(fields)
    if name != get_search_kind(schema_type.own_fields)[1]:
        raise ValueError(f"it holds {description}: open it with {name}")
    return schema_type.create(fields, record.get("metadata")), _read_rule(
        record.get("stopping", {})
    )


def get_search_kind(field_names: Container[str]) -> tuple[str, str]:
    """Return the description and the class name of the search that has these settings."""
    kinds = (kind for name, kind in _KINDS_BY_FIELD.items() if name in field_names)
    return next(kinds, ("a single search", "Search"))


def _parse_concurrency(value: object) -> int:
    return integer("concurrent", value, 0)
