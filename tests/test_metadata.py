"""`metadata`, and the time of each reading in a journal."""

import copy
import json
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import pytest

from pba_asktell import JournalError, Search, SearchArray

METADATA = {"serial": "A17", "taps": [1, 2.5], "µ": {"cold": True}}


@pytest.fixture(params=[Search, partial(SearchArray, 2)], ids=["search", "array"])
def factory(request):
    return request.param


def test_metadata_is_stored_and_immutable(factory, path):
    given = copy.deepcopy(METADATA) | {"taps": (np.int64(1), 2.5)}
    search = factory(0, 1, journal=path, metadata=given)
    given["µ"].clear()
    search.metadata["taps"].clear()
    resumed = factory(0, 1, journal=path, resume=True, metadata=dict(reversed(METADATA.items())))
    for each in search, resumed, type(search).load(path), copy.deepcopy(search):
        assert each.metadata == METADATA
    assert factory(0, 1).metadata is None


@pytest.mark.parametrize(
    ("stored", "given", "cause"),
    [
        ({"serial": "A17"}, {"serial": "B2"}, "'serial' is 'A17' there, and 'B2' here"),
        ({"serial": "A17"}, None, "'A17' there, and absent here"),
        (None, {"serial": None}, "absent there, and None here"),
    ],
)
def test_another_device_is_refused_on_resume(factory, path, stored, given, cause):
    factory(0, 1, journal=path, metadata=stored).tell(True, x=0.5)
    before = path.read_bytes()
    with pytest.raises(JournalError, match=cause):
        factory(0, 1, journal=path, resume=True, metadata=given)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "metadata",
    ["A17", [1], {1: 2}, {"a": float("nan")}, {"a": {1, 2}}, {"a": "x" * 1_000_000}],
    ids=lambda value: str(value)[:20],
)
def test_invalid_metadata_is_named_and_leaves_no_journal(path, metadata):
    with pytest.raises((TypeError, ValueError), match="metadata"):
        Search(0, 1, journal=path, metadata=metadata)
    assert not path.exists()


def test_each_reading_has_its_utc_time(factory, path):
    before = datetime.now(UTC) - timedelta(milliseconds=1)
    search = factory(0, 1, journal=path)
    search.tell(True, x=0.5)
    search.tell_many([[True, False]], x=[0.25])
    _, *records = map(json.loads, path.read_text().splitlines())
    first, second = (datetime.fromisoformat(record["time"]) for record in records)
    assert before <= first <= second <= datetime.now(UTC)
    assert first.utcoffset() == timedelta(0)
    assert type(search).load(path).to_dict() == search.to_dict()


@pytest.mark.parametrize("settings", ["0 1", ""])
def test_the_command_line_checks_metadata(cli, settings):
    cli("start j 0 1 --metadata serial=A17 --metadata note=a=b")
    assert Search.load("j").metadata == {"serial": "A17", "note": "a=b"}
    resume = f"start j {settings} --resume --metadata note=a=b --metadata"
    assert cli(resume, "serial=A17")[0] == 0
    code, _, err = cli(resume, "serial=B2")
    assert (code, "--metadata 'serial' is 'A17' there" in err) == (2, True)
    assert "KEY=VALUE" in cli(resume, "serial")[2]
