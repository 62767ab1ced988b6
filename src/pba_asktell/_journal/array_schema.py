"""How a `SearchArray` is stored: one record a round. docs/arrays.md describes it."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from reprlib import repr as brief
from typing import Any, Self

import numpy as np

from .._checks import Column
from .._config import Settings, StoppingRule, parse_settings
from .._domain.many import ArrayDomain
from .._rounds import (
    ArrayEntry,
    ArrayOptions,
    Exclusion,
    Round,
    RoundParser,
    parse_array_options,
    to_numeric_array,
)
from .._words import option, setting
from .schema import Record, Schema

_TYPES = {"u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f8"}
_ROUND_FIELDS = {"event", "where", "x", "z", "trials", "ends_scan"}


def _build_option_error(name: str) -> ValueError:
    alternatives = {
        "p": "declare floor and ceiling, or let the channels learn them",
        "rates": "declare floor and ceiling, or let the channels learn them",
        "prior": "narrow lo and hi, or use a Search for each channel",
        "values": "compare each number with a limit, or use a Search for each channel",
        "start": "narrow lo and hi, or use a Search for each channel",
        "move_cost": "take more trials at each level, or use a Search for each channel",
    }
    return ValueError(f"SearchArray does not take {option(name)}: {alternatives[name]}")


class ArraySchema(Schema):
    own_fields = ArrayOptions._fields

    def __init__(self, settings: Settings, layout: ArrayOptions) -> None:
        for name in ("p", "rates", "prior", "values"):
            if getattr(settings, name):
                raise _build_option_error(name)
        if settings.start is not None:
            raise _build_option_error("start")
        if settings.target is None:
            raise ValueError(
                f"SearchArray cannot search for any change: give a target beside "
                f"{setting('width', 0)}, or use a Search for each channel"
            )
        super().__init__(settings)
        self.layout, self.parser = layout, RoundParser(layout, self.axis)

    @classmethod
    def from_fields(cls, fields: Record) -> Self:
        rest = dict(fields)
        layout = parse_array_options(*(rest.pop(name, None) for name in ArrayOptions._fields))
        return cls(parse_settings(**rest), layout)

    def check_rule(self, rule: StoppingRule) -> None:
        if rule.move_cost:
            raise _build_option_error("move_cost")

    def get_fields(self) -> Record:
        return self.layout._asdict() | {"shape": list(self.layout.shape)} | super().get_fields()

    def encode_ask(self, level: Any) -> Record:
        return {"event": "ask", "x": level if self.layout.shared_level else _encode(level.ravel())}

    def read_ask(self, x: Any) -> Any:
        if self.layout.shared_level:
            return super().read_ask(x)
        levels = _decode("x", x, self.layout.size).astype(float)
        return ArrayDomain(self.axis).to_asked_type(levels).reshape(self.layout.shape)

    def encode_entry(self, entry: ArrayEntry) -> Record:
        if isinstance(entry, Exclusion):
            return {"event": "exclude", "where": _encode(entry.where)}
        record = {"event": "round", "x": _encode(entry.x), "z": _encode(entry.z)}
        if entry.max_trials > 1:
            record["trials"] = _encode(entry.trials)
        if entry.where is not None:
            record["where"] = _encode(entry.where)
        return record | ({"ends_scan": True} if entry.ends_scan else {})

    def encode_batch(self, entries: Sequence[Round]) -> Record:
        return {"event": "scan", "rounds": [self.encode_entry(entry) for entry in entries]}

    def read_entries(self, record: Any) -> Sequence[ArrayEntry]:
        match record:
            case {"event": "exclude", "where": where} if len(record) == 2:
                return [Exclusion(self._decode_bits(where))]
            case {"event": "scan", "rounds": [*rounds]} if len(record) == 2:
                return [self._read_round(number, each) for number, each in enumerate(rounds)]
        return [self._read_round(0, record)]

    def _decode_bits(self, stored: Any) -> Column:
        return _decode("where", stored, (self.layout.size + 7) // 8).astype(np.uint8)

    def _read_round(self, number: int, record: Any) -> Round:
        match record:
            case {"event": "round", "x": _, "z": _} if record.keys() <= _ROUND_FIELDS:
                bits = self._decode_bits(record.get("where", 255))
                measured = np.unpackbits(bits, count=self.layout.size).astype(bool)
                count = int(measured.sum())
                z, x, trials = (_decode(k, record.get(k, 1), count) for k in ("z", "x", "trials"))
                checked = self.parser.build_round(number, measured, z, x, trials)
                return checked._replace(ends_scan=record.get("ends_scan") is True)
        raise ValueError(f"unexpected record {brief(record)}")


def _encode(values: Column) -> Any:
    """One number if there is only one, and otherwise the type and the compressed bytes."""
    if values.size == 1:
        return values.item()
    data = zlib.compress(values.astype(values.dtype.newbyteorder("<")).tobytes(), 1)
    return f"{values.dtype.str[1:]}:{b64encode(data).decode()}"


def _decode(name: str, stored: Any, count: int) -> Column:
    if not isinstance(stored, str):
        return np.broadcast_to(to_numeric_array(name, stored), count)
    kind, _, text = stored.partition(":")
    if kind not in _TYPES:
        raise ValueError(f"{name} has the unknown type {brief(kind)}")
    dtype, stream = np.dtype(f"<{kind}"), zlib.decompressobj()
    try:
        data = stream.decompress(b64decode(text, validate=True), count * dtype.itemsize + 1)
    except (ValueError, zlib.error) as error:
        raise ValueError(f"{name} is damaged: {error}") from None
    if len(data) != count * dtype.itemsize or not stream.eof:
        raise ValueError(f"{name} is damaged: it must hold {count:,} numbers")
    return np.frombuffer(data, dtype)
