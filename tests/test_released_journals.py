"""The files in tests/journals were written through `write` below, by earlier releases.

Those of `CASES` are format version 1 (commit d6978de), and those of `VERSION_2_CASES` are format
version 2 (commit a198436).
"""

import json
import re
import shutil

import pytest

from pba_asktell import Reading, Search, run

from support import ROOT

LABELS = ["v1", "10 kΩ", 3, "日本", 4.5, "z"]
PRIOR = [1, 10, 1000], [4, 1]

# How each was made, and three levels in ascending order.
CASES = {
    "default": (lambda **o: Search(0.0, 3.3, **o), (0.5, 1.25, 3.3)),
    "known": (lambda **o: Search(0, 1, p=0.8, tol=0.01, **o), (0.1, 0.5, 0.9)),
    "rates": (lambda **o: Search(0, 1, rates=(0.05, 0.4), step=0.1, **o), (0.1, 0.3, 0.9)),
    "log": (lambda **o: Search(1, 1e3, scale="log", target=0.3, prior=PRIOR, **o), (2, 20, 500)),
    "levels": (lambda **o: Search(0, 9, levels=[1, 2.5, 7], increasing=False, **o), (0.5, 2.5, 7)),
    "list": (lambda **o: Search.over(LABELS, weights=[1, 1, 2, 3, 1, 1], **o), ("v1", 3, "日本")),
}
VERSION_2_CASES = {
    "declared": (
        lambda **o: Search(0, 1, floor=0, ceiling=(0.8, 1), width=(0.1, 0.4), move_cost=3, **o),
        (0.1, 0.5, 0.9),
    ),
    "limits": (lambda **o: Search(0, 1, limits=(0.4, None), width_rtol=0.5, **o), (0.1, 0.5, 0.9)),
    "change": (lambda **o: Search.over(LABELS, width=0, increasing=None, **o), ("v1", 3, "日本")),
}
ALL_CASES = CASES | VERSION_2_CASES


def write(name, path):
    make, (low, middle, high) = ALL_CASES[name]
    search = make(journal=path)
    search.tell(False, x=low)
    search.tell(3, x=middle, trials=10)
    search.tell(True, x=low)
    search.undo()
    search.skip(middle)
    search.tell(True, x=high)
    search.set_stopping(max_readings=40)
    search.ask()


@pytest.mark.parametrize("name", ALL_CASES)
def test_it_opens_whole_and_carries_on(path, name):
    make, (low, middle, high) = ALL_CASES[name]
    shutil.copy(ROOT / "tests" / "journals" / f"{name}.jsonl", path)
    before = path.read_bytes()
    told = [Reading(False, x=low), Reading(3, x=middle, trials=10), Reading(True, x=high)]
    loaded = Search.load(path)
    assert loaded.history == told
    assert loaded.pending is not None
    resumed = make(journal=path, resume=True, max_readings=8)
    assert resumed.to_dict()["records"] == loaded.to_dict()["records"]
    assert run(resumed, lambda level: level == high).n_readings > 3
    assert Search.load(path).to_dict() == resumed.to_dict()
    assert path.read_bytes().startswith(before)


@pytest.mark.parametrize("name", ALL_CASES)
def test_the_same_calls_still_write_the_same_records(path, name):
    write(name, path)
    released = (ROOT / "tests" / "journals" / f"{name}.jsonl").read_bytes()
    # The last record is an ask, whose level depends on the model.
    header, *records, _ = path.read_bytes().splitlines()
    released_header, *released_records, _ = released.splitlines()
    assert [re.sub(rb', "time": "[^"]+"', b"", each) for each in records] == released_records
    assert json.loads(released_header)["version"] == (1 if name in CASES else 2)
    assert json.loads(header) == json.loads(released_header) | {"version": 4}


def write_values(path):
    search = Search(0, 1, values=True, target=2.0, journal=path)
    search.tell_many([0.5, 3.5], x=[0.1, 0.9])
    search.tell(2.25, x=search.ask() + 0.01)


def test_version_2_batches_values_and_read_back_levels_open_and_resume(path):
    shutil.copy(ROOT / "tests" / "journals" / "values.jsonl", path)
    header, *_, last = map(json.loads, path.read_bytes().splitlines())
    assert header["version"] == 2
    expected = [Reading(0.5, x=0.1), Reading(3.5, x=0.9), Reading(2.25, x=last["x"])]
    assert Search.load(path).history == expected
    resumed = Search(0, 1, values=True, target=2.0, journal=path, resume=True, max_readings=8)
    assert run(resumed, lambda x: 4 * x).n_readings > 3
    assert Search.load(path).to_dict() == resumed.to_dict()


def test_a_batch_can_be_appended_to_a_version_1_journal(path):
    shutil.copy(ROOT / "tests" / "journals" / "default.jsonl", path)
    resumed = CASES["default"][0](journal=path, resume=True)
    for x in resumed.ask_many(4):
        resumed.tell(x > 1.25, x=x)
    assert len(Search.load(path).history) == 7
    assert Search.load(path).to_dict() == resumed.to_dict()
