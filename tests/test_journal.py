import copy
import errno
import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from codecs import BOM_UTF8
from dataclasses import fields
from types import SimpleNamespace
from unittest.mock import ANY

import numpy as np
import pytest

from pba_asktell import (
    JournalError,
    MultiTargetSearch,
    OutOfTurnError,
    Reading,
    Search,
    WindowSearch,
    run,
)
from pba_asktell._config import Settings, StoppingRule, parse_rule, parse_settings
from pba_asktell._journal import disk, schema
from pba_asktell._journal import file as _journal

from support import ROOT, advance, flipping, snapshot


def create_search_with_all_events(path, **noise):
    search = Search(0, 1, journal=path, **noise)
    advance(search, flipping(0.3), 3)
    search.ask()
    search.skip()
    search.tell(2, x=0.1, trials=10)
    search.tell(True, x=0.9)
    search.undo()
    search.set_stopping(tol=0.01)
    search.ask()
    return search


def test_load_restores_all_state(path, noise):
    search = create_search_with_all_events(path, **noise)
    assert snapshot(Search.load(path)) == snapshot(search)


def test_version_1_keeps_opening(path):
    shutil.copy(ROOT / "tests" / "journal_v1.jsonl", path)
    search = Search.load(path)
    assert list(search.history) == [Reading(True, x=2.0), Reading(3, x=0.5, trials=20)]
    assert (search.pending, search.result().confidence) == (2.0, 0.9)
    levels, prior = [0.1, 0.2, 0.5, 1, 2, 5, 10], ([0.1, 1, 10], [4, 1])
    options = {"levels": levels, "prior": prior, "scale": "log", "target": 0.4, "tol": 0.05}
    twin = Search(0.1, 10, confidence=0.9, **options)
    for reading in search.history:
        twin.tell(reading)
    twin.skip(5)
    assert search.result() == twin.result()
    search.tell(False)
    assert len(Search.load(path).history) == 3


def test_resuming_changes_no_level(path, noise):
    oracle, levels = flipping(0.3, 0.8), []
    for _ in range(2):
        levels += advance(Search(0, 1, journal=path, resume=True, **noise), oracle, 25)
    assert levels == advance(Search(0, 1, **noise), flipping(0.3, 0.8), 50)


KINDS = {
    "search": (Search, {"p": 0.8}),
    "window": (WindowSearch, {"p": 0.8}),
    "targets": (MultiTargetSearch, {"targets": [0.2, 0.8]}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_truncation_at_every_byte(path, monkeypatch, kind):
    search_class, options = KINDS[kind]
    monkeypatch.setattr(disk, "sync", lambda descriptor: None)
    items = ["é", "naïve", "日本", "z"]
    search = search_class.over(items, journal=path, **options)
    states = [(path.stat().st_size, [])]
    for action in ("ask", "tell", "ask", "skip", "ask", "tell", "undo", "ask", "tell"):
        getattr(search, action)(*[True] * (action == "tell"))
        states.append((path.stat().st_size, list(search.history)))
    whole = path.read_bytes()
    for cut in range(len(whole) + 1):
        path.write_bytes(whole[:cut])
        kept = [history for size, history in states if size - 1 <= cut]  # A line end may be lost.
        if not kept:
            with pytest.raises(JournalError, match="header"):
                search_class.load(path)
        search_class.over(items, journal=path, resume=True, **options).tell(False, x="é")
        expected = [*(kept[-1] if kept else []), Reading(False, x="é")]
        assert search_class.load(path).history == expected


WRITER = """
import json, os, sys
import pba_asktell
search_class, options = getattr(pba_asktell, sys.argv[1]), json.loads(sys.argv[2])
search_class(0, 1, **options).ask()  # so that no child imports the model
for path in sys.stdin:
    if not os.fork():
        os.write(1, b"%d\\n" % os.getpid())
        search = search_class(0, 1, journal=path.strip(), resume=True, **options)
        while True:
            search.tell(search.ask() > 0.3)
            os.write(1, b"%d\\n" % len(search.history))
    os.wait()
    os.write(1, b"killed\\n")
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("kind", KINDS)
def test_200_kills_lose_no_acknowledged_reading(tmp_path, kind):
    search_class, options = KINDS[kind]
    command = [sys.executable, "-c", WRITER, search_class.__name__, json.dumps(options)]
    rng, total = random.Random(0), 0
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=env, **pipes) as parent:
        for kill in range(200):
            path = tmp_path / f"{kill // 10}.jsonl"
            print(path, file=parent.stdin, flush=True)
            writer = int(parent.stdout.readline())
            counts = [int(parent.stdout.readline()) for _ in range(kill % 3)]
            time.sleep(rng.uniform(0, 0.005))
            os.kill(writer, 9)
            counts += map(int, iter(parent.stdout.readline, "killed\n"))
            kept = len(search_class(0, 1, journal=path, resume=True, **options).history)
            assert kept >= max(counts, default=0)
            total += len(counts)
    assert total >= 199


def test_a_reading_is_synced_before_tell_returns(path, monkeypatch):
    search, synced = Search(0, 1, journal=path), []
    monkeypatch.setattr(disk, "sync", lambda descriptor: synced.append(path.read_bytes()))
    search.tell(True, x=0.25)
    expected = {"event": "reading", "x": 0.25, "z": True, "time": ANY}
    assert json.loads(synced[-1].splitlines()[-1]) == expected


def test_existing_journal_requires_resume(path):
    create_search_with_all_events(path)
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match="resume=True"):
        Search(0, 1, journal=path)
    assert path.read_bytes() == before


def test_the_open_ask_is_stored(path):
    Search(0, 1, journal=path).ask()
    Search.load(path).tell(True)
    with pytest.raises(OutOfTurnError):
        Search.load(path).tell(True)


@pytest.mark.parametrize(
    ("damage", "line"),
    [
        (lambda lines: [*lines[:2], lines[2][:9] + b"\n", *lines[3:]], 3),
        (lambda lines: [*lines[:2], b"\0" * 30 + b"\n", *lines[3:]], 3),
        (lambda lines: [lines[0], b'{"event": "reading", "x": 7, "z": true}\n'], 2),
        (lambda lines: [lines[0], b'{"event": "reading", "x": 0.5, "z": "yes"}\n'], 2),
        (lambda lines: [lines[0], b'{"event": "undo"}\n'], 2),
        (lambda lines: [lines[0], b"[" * 100_000 + b"\n"], 2),
        (lambda lines: [lines[0], *lines], 2),
        (lambda lines: [b"volts,tripped\n", b"1.2,yes\n"], 1),
        (lambda lines: [b"some notes"], 1),
        (lambda lines: [b'{"name": "other"}'], 1),
        (lambda lines: [lines[0].replace(b'"version": 4', b'"version": 5')], 1),
        (lambda lines: [b"".join(lines).decode().encode("utf-16")], 1),
    ],
)
def test_a_bad_file_is_named_and_left_untouched(path, damage, line):
    create_search_with_all_events(path)
    damaged = b"".join(damage(path.read_bytes().splitlines(keepends=True)))
    path.write_bytes(damaged)
    for resume in (Search.load, lambda path: Search(0, 1, journal=path, resume=True)):
        with pytest.raises(JournalError, match=f"{path.name}, line {line}:"):
            resume(path)
    assert path.read_bytes() == damaged


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: BOM_UTF8 + data,
        lambda data: b"\n" + data.replace(b"\n", b"  \n\n\t"),
        bytes.rstrip,
    ],
)
def test_editor_encodings_and_line_endings_load(path, save):
    search = copy.copy(create_search_with_all_events(path))
    path.write_bytes(save(path.read_bytes()))
    Search.load(path).tell(True)
    search.tell(True)
    assert snapshot(Search.load(path)) == snapshot(search)


def test_the_second_writer_raises_and_changes_nothing(path):
    first, second = Search(0, 1, journal=path), Search.load(path)
    first.tell(True, x=0.5)
    before = snapshot(second), path.read_bytes()
    with pytest.raises(JournalError, match="another writer"):
        second.tell(False, x=0.25)
    assert (snapshot(second), path.read_bytes()) == before


@pytest.mark.skipif(sys.platform == "win32" or not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_2000_journals_hold_no_file_open(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "sync", lambda descriptor: None)
    before = len(os.listdir("/dev/fd"))
    searches = [Search(0, 1, p=0.8, journal=tmp_path / f"{n}.jsonl") for n in range(2000)]
    for search in searches:
        search.tell(True, x=0.5)
    assert len(os.listdir("/dev/fd")) <= before


@pytest.mark.parametrize("change", [{"hi": 2}, {"increasing": False}, {"p": 0.8}, {"step": 0.1}])
def test_other_settings_are_refused(path, change):
    create_search_with_all_events(path)
    with pytest.raises(JournalError, match=f"{next(iter(change))}="):
        Search(**{"lo": 0, "hi": 1} | change, journal=path, resume=True)


@pytest.mark.parametrize(
    ("stored", "given", "words"),
    [
        ({}, {"hi": 2, "p": 0.8}, "hi=1 instead of hi=2, and with p=None instead of p=0.8."),
        ({}, {"increasing": False}, "increasing=True instead of increasing=False."),
        ({"levels": [0, 0.5, 1]}, {"levels": [0, 0.6, 1]}, "other levels."),
        ({"items": "abc"}, {"items": "abcd"}, "other items."),
        ({"items": "abc"}, {}, "a list of items, not a range."),
    ],
)
def test_the_refusal_says_what_differs_and_how_to_keep_the_readings(path, stored, given, words):
    def start(items=None, **options):
        if items:
            return Search.over(list(items), journal=path, resume=True)
        return Search(**{"lo": 0, "hi": 1} | options, journal=path, resume=True)

    start(**stored)
    with pytest.raises(JournalError, match=f"search with {re.escape(words)} .*tell_many"):
        start(**given)


@pytest.mark.parametrize(
    ("options", "stopping"),
    [
        ({"target": 0.3, "increasing": False}, {}),
        ({"independent_trials": True}, {}),
        ({"floor": 0, "ceiling": (0.8, 0.9), "width": (0.1, 0.2)}, {}),
        ({"width": 0, "increasing": None}, {}),
        ({"values": True, "target": -3.5}, {}),
        ({}, {"limits": (None, 0), "width_rtol": 0.1, "move_cost": 20}),
    ],
)
def test_every_option_is_stored(options, stopping):
    stored = schema.Schema(parse_settings(0, 1, **options))
    rule = parse_rule(None, None, 0.9, None, **stopping)
    header = json.loads(json.dumps(stored.encode_header(rule)))
    assert header["version"] == 4
    for records in ([], [schema.encode_stopping(rule)]):
        state = schema.read_dict(schema.Schema, {"header": header, "records": records})
        assert (state.schema.settings, state.rule) == (stored.settings, rule)


def test_schema_covers_every_field():
    assert set(schema.Schema(parse_settings(0, 1)).get_fields()) == {
        f.name for f in fields(Settings)
    }
    record = schema.encode_stopping(parse_rule(1, 0.1, 0.9, 5, (0, 1), 0.1, 2))
    assert set(record) == {"event", *(field.name for field in fields(StoppingRule))}


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_failed_start_leaves_nothing(path, monkeypatch, error):
    def fail(descriptor):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(disk, "sync", fail)
        with pytest.raises(type(error)):
            Search(0, 1, journal=path)
    assert not path.exists()
    Search(0, 1, journal=path)


@pytest.mark.parametrize("call", ["open", "fsync"])
def test_directory_sync_failure_is_ignored(path, monkeypatch, call):
    real = getattr(os, call)

    def refuse_directories(target, *rest):
        if os.path.isdir(target):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(target, *rest)

    monkeypatch.setattr(os, call, refuse_directories)
    Search(0, 1, journal=path).tell(True, x=0.5)
    assert len(Search.load(path).history) == 1


@pytest.mark.parametrize(
    ("code", "expected"), [(0, [51]), (errno.ENOTSUP, [51, "fsync"]), (errno.EIO, [51, "raised"])]
)
def test_macos_is_asked_to_flush_the_drive(monkeypatch, code, expected):
    calls = []

    def control(descriptor, command):
        calls.append(command)
        if code:
            raise OSError(code, "refused")

    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(vars(disk), "fcntl", SimpleNamespace(fcntl=control, F_FULLFSYNC=51))
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
    try:
        disk.sync(0)
    except OSError:
        calls.append("raised")
    assert calls == expected


def test_new_stopping_options_are_accepted(path):
    run(Search(0, 1, max_readings=3, journal=path), flipping(0.3))
    assert not Search(0, 1, max_readings=4, journal=path, resume=True).done
    assert run(Search.load(path), flipping(0.3)).n_readings == 4


def test_numpy_scalars_round_trip(path):
    options = {"p": np.float32(0.8), "step": np.int8(2), "increasing": np.True_, "journal": path}
    search = Search(np.int64(0), np.float32(9.1), tol=np.float64(0.1), **options)
    search.tell(np.True_, x=np.uint8(4))
    search.tell(np.int16(1), x=np.float32(2), trials=np.int64(5))
    assert snapshot(Search.load(path)) == snapshot(search)


@pytest.mark.parametrize(
    "action",
    [lambda s: s.tell(True), Search.skip, Search.undo, lambda s: s.set_stopping(max_readings=1)],
)
def test_a_full_disk_leaves_memory_and_file_agreeing(path, monkeypatch, action):
    search = create_search_with_all_events(path)
    before = snapshot(search), path.read_bytes()

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(disk, "sync", full)
        with pytest.raises(OSError, match="No space"):
            action(search)
    assert (snapshot(search), path.read_bytes()) == before
    action(search)
    assert snapshot(Search.load(path)) == snapshot(search)


def test_ctrl_c_during_the_write_keeps_the_reading(path, monkeypatch):
    search = Search(0, 1, journal=path)

    def interrupt(descriptor):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(disk, "sync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        search.tell(True, x=0.5)
    assert search.history == Search.load(path).history == [Reading(True, x=0.5)]


def test_a_copy_does_not_write(path):
    twin, before = copy.deepcopy(create_search_with_all_events(path)), path.read_bytes()
    twin.tell(True)
    assert path.read_bytes() == before


def test_too_large_a_file_is_refused(path):
    with path.open("wb") as file:
        file.truncate(_journal.MAX_FILE_BYTES + 1)
    with pytest.raises(JournalError, match="at most 256 MB"):
        Search.load(path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs flock")
def test_missing_flock_names_the_path_and_the_cause(path, monkeypatch):
    def flock(file, operation):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.raises(OSError, match="does not support file locks") as caught:
        Search(0, 1, journal=path)
    assert caught.value.filename == str(path)
    assert not path.exists()
