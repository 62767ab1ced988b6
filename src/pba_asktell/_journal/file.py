"""The journal file: JSON Lines that are append-only, and readable after any crash.

The file is open and locked only during an append. A writer remembers where the file ended and
how, and refuses to append if that has changed. A last line that is cut short is dropped on
reading, and cut off before the next append.
"""

import errno
import json
import os
import re
from codecs import BOM_UTF8
from collections.abc import Container, Iterator
from contextlib import suppress
from io import FileIO
from itertools import chain
from reprlib import Repr
from typing import Any

from .._errors import JournalError
from .._words import action, option, setting
from . import disk, schema
from .schema import FORMAT, Record, Schema, State

MAX_FILE_BYTES = 256 * 2**20
_TAIL_BYTES = 256

_describe = Repr(maxstring=200, maxother=200).repr
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
_HEADER_PREFIX = _encode({"format": FORMAT}).encode()[:-1]
_LINE = re.compile(rb"\S[^\r\n]*")


class Journal:
    def __init__(self, path: str) -> None:
        self.name = path
        self._path = os.path.abspath(path)  # the program may change its directory
        self._end = 0  # of the complete lines
        self._tail = self._partial_line = b""  # the bytes just before that end, and those after it
        self._was_read = False

    # Opening

    def resume(self, given: Schema) -> State | None:
        """What the file holds, if anything. It must be a search with the given settings."""
        stored = self.read(type(given)) if os.path.exists(self._path) else None
        if stored is not None:
            self.check_metadata(stored.schema.metadata, given.metadata)
        if stored is not None and (differences := stored.schema.describe_differences(given)):
            raise JournalError(
                f"{self.name} holds a search with {', and with '.join(differences)}. "
                "Resume it with its own settings, or start a new journal "
                f"and keep the readings with {action('keep_readings')}"
            )
        return stored

    def check_metadata(self, stored: Record | None, given: Record | None) -> None:
        stored, given = stored or {}, given or {}
        for key in stored | given:
            if key not in stored or key not in given or stored[key] != given[key]:
                values = (
                    _describe(each[key]) if key in each else "absent" for each in (stored, given)
                )
                raise JournalError(
                    f"{self.name} may belong to another device: {option('metadata')} "
                    f"{_describe(key)} is {' there, and '.join(values)} here. "
                    "For a new device, start a new journal"
                )

    def start(self, header: Record) -> None:
        """Write the header to a new file, or to one that was read and held none."""
        if not self._was_read:
            self._create()
        try:
            self.append([header])
        except BaseException:
            with suppress(OSError):  # An empty file would only make the next try fail.
                if not self._was_read and not os.path.getsize(self._path):
                    os.remove(self._path)
            raise
        disk.sync_directory(os.path.dirname(self._path))

    def _create(self) -> None:
        try:
            FileIO(self._path, "x").close()
        except FileExistsError:
            hint = f"The journal exists: pass {setting('resume', True)} to continue it"
            hint += ", or choose a new file"
            raise FileExistsError(errno.EEXIST, hint, self.name) from None

    # Reading

    def read(self, schema_type: type[Schema] = Schema) -> State | None:
        """None if the file does not hold a complete header yet."""
        content = self._read_content()
        self._was_read, self._end, self._partial_line = True, len(content), b""
        records = self._parse_records(content)
        header = next(records, None)
        state = header and schema.read(
            schema_type,
            chain([header], records),
            lambda offset: self._describe_offset(content, offset),
        )
        self._tail = content[max(self._end - _TAIL_BYTES, 0) : self._end]
        return state

    def read_field_names(self) -> Container[str]:
        """Return the names of the header's settings, which tell the class of the search."""
        match next(self._parse_records(self._read_content()), None):
            case (_, {"settings": dict(fields)}):
                return fields
        return ()

    def _read_content(self) -> bytes:
        with open(self._path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > MAX_FILE_BYTES:
                raise self._build_size_error()
            return file.read(size)

    def _parse_records(self, content: bytes) -> Iterator[tuple[int, Any]]:
        """Each with its offset, and one at a time, so that a wrong file is refused at once."""
        is_first = True
        for match in _LINE.finditer(content):
            if not (line := match[0].removeprefix(BOM_UTF8).strip()):
                continue
            try:
                record = _parse_line(line, is_first)
            except ValueError as error:
                # A first line that does not start like ours belongs to another program's file.
                is_ours = not is_first or _HEADER_PREFIX.startswith(line[: len(_HEADER_PREFIX)])
                if match.end() < len(content) or not is_ours:
                    raise JournalError(
                        f"{self._describe_offset(content, match.start())}: {error}"
                    ) from None
                self._end = max(content.rfind(b"\n"), content.rfind(b"\r")) + 1
                self._partial_line = content[self._end :]
                return
            is_first = False
            yield match.start(), record

    def _describe_offset(self, content: bytes, offset: int) -> str:
        lf_count, cr_count, crlf_count = (
            content.count(end, 0, offset) for end in (b"\n", b"\r", b"\r\n")
        )
        return f"{self.name}, line {lf_count + cr_count - crlf_count + 1}"

    # Writing

    def append(self, records: list[Record], queue: list[Any] | None = None) -> None:
        """Write all of the records, and take as many items off the queue; or else do neither."""
        # An ask is not synced: a search that lost it selects the same level again.
        sync = any(record.get("event") != "ask" for record in records)
        text = "".join([_encode(record) + "\n" for record in records])
        data = text.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape
        if self._tail and not self._tail.endswith(b"\n"):
            data = b"\n" + data
        if self._end + len(data) > MAX_FILE_BYTES:
            raise self._build_size_error()
        with FileIO(self._path, "r+") as file, disk.locked(file):
            self._seek_end(file)
            self._write(file, data, sync, [] if queue is None else queue, slice(len(records)))

    def _write(
        self, file: FileIO, data: bytes, sync: bool, queue: list[Any], written: slice
    ) -> None:
        after = self._end + len(data), (self._tail + data)[-_TAIL_BYTES:], ()
        try:
            while data:
                data = data[file.write(data) :]
            if sync:
                disk.sync(file.fileno())
            self._end, self._tail, queue[written] = after
        except BaseException:
            file.truncate(self._end)
            raise

    def _seek_end(self, file: FileIO) -> None:
        expected = self._tail + self._partial_line
        file.seek(self._end - len(self._tail))
        # An append that was interrupted may have truncated the partial line already.
        if file.read(len(expected) + 1) not in (expected, self._tail):
            raise JournalError(
                f"{self.name} was changed by another writer, so nothing was recorded. "
                "Load it again to resume."
            )
        if self._partial_line:
            file.truncate(self._end)
            self._partial_line = b""
            file.seek(self._end)

    def _build_size_error(self) -> JournalError:
        return JournalError(f"{self.name}: a journal may be at most {MAX_FILE_BYTES >> 20} MB")


def _parse_line(line: bytes, is_first: bool) -> Any:
    try:
        text = line.decode()
    except UnicodeDecodeError:
        raise ValueError("not UTF-8 text: if this is a journal, save it as UTF-8") from None
    if is_first and f'"{FORMAT}"' not in text:  # Other JSON can take 25 times its size to parse.
        raise ValueError(f"not the header of a {FORMAT} journal")
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        raise ValueError("not a JSON record: the file is damaged, or is not a journal") from None
