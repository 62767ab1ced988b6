"""Ctrl-C at each line that a call executes: the search still works, and agrees with its journal."""

import copy
import sys
from pathlib import Path

import pytest

import pba_asktell
from pba_asktell import MultiTargetSearch, Search, WindowSearch
from pba_asktell._journal import disk

PACKAGE = str(Path(pba_asktell.__file__).parent)

CALLS = {
    "tell": lambda search: search.tell(True),
    "tell a count": lambda search: search.tell(4, x=0.75, trials=5),
    "tell_many": lambda search: search.tell_many([False, True], x=[0.125, 0.875]),
    "skip": Search.skip,
    "undo": Search.undo,
    "ask": Search.ask,
    "set_stopping": lambda search: search.set_stopping(tol=0.125),
}


def call_with_trace(call, search, on_line):
    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        if event == "line":
            on_line((frame.f_code.co_filename, frame.f_lineno))
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        call(search)
    finally:
        sys.settrace(previous)


def interrupt_at(line, visit):
    visits = []

    def on_line(here):
        if here == line:
            visits.append(here)
            if len(visits) == visit:
                raise KeyboardInterrupt

    return on_line


def get_outcome(search):
    return search.to_dict(), search.result(), search.ask_many(1)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    ("search_class", "options", "journalled"),
    [
        (Search, {"p": 0.8}, True),
        (Search, {"p": 0.8, "step": 0.125}, False),
        (Search, {}, True),
        (WindowSearch, {"p": 0.8}, True),
        (MultiTargetSearch, {"targets": [0.2, 0.8]}, True),
    ],
    ids=["known", "steps, in memory", "learned", "window", "targets"],
)
def test_an_interrupt_at_every_line(path, monkeypatch, search_class, options, journalled, name):
    monkeypatch.setattr(disk, "sync", lambda descriptor: None)
    first = search_class(0, 1, journal=path, **options)
    first.tell(False, x=0.25)
    if search_class is WindowSearch:  # so that its edges are searched
        first.tell_many([True, True], x=0.625)
    if name != "ask":
        first.ask()
    stored = path.read_bytes() + b'{"event": "rea'  # so that the repair is interrupted too

    def create_search():
        path.write_bytes(stored)
        return search_class.load(path) if journalled else copy.copy(first)

    call, lines = CALLS[name], []
    call_with_trace(
        call, create_search(), lambda line: None
    )  # Whatever is computed only once is now out of the way.
    call_with_trace(call, finished := create_search(), lines.append)
    allowed, seen = [get_outcome(first), get_outcome(finished)], set()
    # A `with` is visited again on its way out.
    revisited_lines = [line for line in lines if "_journal" in line[0] and lines.count(line) > 1]
    stops = {(line, 1) for line in lines} | {(line, 2) for line in revisited_lines}
    if not options:  # The known-noise case has been through the storage.
        stops = {(line, visit) for line, visit in stops if "_journal" not in line[0]}
    if search_class is not Search:  # The other cases have been through the models.
        stops = {(line, visit) for line, visit in stops if "_models" not in line[0]}
    for line, visit in sorted(stops):
        search = create_search()
        with pytest.raises(KeyboardInterrupt):
            call_with_trace(call, search, interrupt_at(line, visit))
        now = get_outcome(search)
        assert now in allowed, line
        seen.add(allowed.index(now))
        if journalled and options:
            assert search_class.load(path).to_dict() == now[0], line
        search.tell(True, x=0.5)
        if journalled:
            assert search_class.load(path).to_dict() == search.to_dict(), line
    assert 0 in seen
    assert 1 in seen or name in ("undo", "ask")


def test_a_second_interrupt_cannot_make_an_undo_take_the_wrong_reading(path, monkeypatch):
    search = Search(0, 1, p=0.8, journal=path)
    search.tell(False, x=0.25)

    def interrupt(descriptor):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(disk, "sync", interrupt)
        with pytest.raises(KeyboardInterrupt):
            search.tell(True, x=0.5)
    search.undo()
    assert [reading.x for reading in Search.load(path).history] == [0.25]
    assert Search.load(path).history == search.history
