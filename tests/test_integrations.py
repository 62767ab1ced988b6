"""The gest-api generator, and the Bluesky plan on a real RunEngine."""

import asyncio
import copy
import importlib
import itertools
import json
import math
import pickle
import random
import sys
import threading

import numpy as np
import pytest
from bluesky import Msg, RunEngine, RunEngineInterrupted
from bluesky.plan_stubs import trigger_and_read
from bluesky.preprocessors import plan_mutator
from bluesky.run_engine import set_bluesky_event_loop
from bluesky.utils import DuringTask, single_gen
from gest_api.vocs import VOCS, ContinuousVariable
from ophyd import Signal
from ophyd.sim import SynAxis, SynSignal

from pba_asktell import (
    ContradictionError,
    JournalError,
    MultiTargetSearch,
    Reading,
    Search,
    SearchArray,
    Skip,
    WindowSearch,
    run,
)
from pba_asktell.integrations.bluesky import search_plan
from pba_asktell.integrations.gest import SearchGenerator


def create_oracle():
    rng = random.Random(0)
    return lambda x: rng.gauss(x, 0.02) > 0.3


@pytest.mark.parametrize(("extra", "package"), [("gest", "gest_api"), ("bluesky", "bluesky")])
def test_import_error_names_the_extra(monkeypatch, extra, package):
    module = f"pba_asktell.integrations.{extra}"
    monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf"pba-asktell\[{extra}\]"):
        importlib.import_module(module)


# gest-api


def create_vocs(**fields):
    return VOCS(**{"variables": {"x": [0.0, 1.0]}, "observables": {"z"}} | fields)


def evaluate_batch(generator, oracle, count=None):
    generator.ingest([point | {"z": oracle(point["x"])} for point in generator.suggest(count)])


@pytest.mark.parametrize("offset", [0, 0.03])
@pytest.mark.parametrize(
    "options", [{}, {"p": 0.8}, {"move_cost": 5}, {"step": 0.01}, {"targets": (0.2, 0.8)}], ids=str
)
def test_sequential_loop_equals_ask_tell(options, offset):
    options = options | {"max_readings": 40}
    search = (MultiTargetSearch if "targets" in options else Search)(0.0, 1.0, **options)
    oracle = create_oracle()
    expected = run(search, lambda x: Reading(oracle(x + offset), x=x + offset))
    generator, oracle = SearchGenerator(create_vocs(), **options), create_oracle()
    while not generator.search.done:
        [point] = generator.suggest(1)
        x = point["x"] + offset
        generator.ingest([point | {"x": x, "z": oracle(x)}])
    assert generator.search.history == search.history
    assert generator.search.result() == expected


def test_points_have_constants_and_unique_ids():
    generator = SearchGenerator(create_vocs(constants={"gain": 2}), p=0.8)
    assert generator.suggest() == [{"x": 0.5, "gain": 2, "_id": 0}]
    assert generator.suggest(0) == []
    assert [point["_id"] for point in generator.suggest(3)] == [1, 2, 3]
    with pytest.raises(ValueError, match="num_points"):
        generator.suggest(-1)


@pytest.mark.parametrize("keys", [("x", "_id"), ("x",)])
def test_points_are_pending_until_ingested(keys):
    generator, search = SearchGenerator(create_vocs(), p=0.8), Search(0.0, 1.0, p=0.8)
    [first], [second] = generator.suggest(1), generator.suggest(1)
    assert [second["x"]] == search.ask_many(1, pending=[first["x"]]) != [first["x"]]
    generator.ingest([{key: second[key] for key in keys} | {"z": True}])
    search.tell(True, x=second["x"])
    assert generator.search.to_dict() == search.to_dict()
    expected = search.ask_many(2, pending=[first["x"]])
    assert [point["x"] for point in generator.suggest(2)] == expected


def test_batches_converge_on_a_discrete_variable():
    generator = SearchGenerator(create_vocs(variables={"x": {64, 1, 8, 512, 2, 32}}))
    while not generator.search.done:
        evaluate_batch(generator, lambda x: x > 10, 3)
    result = generator.search.result()
    assert (result.status, result.level_below, result.level_above) == ("converged", 8, 32)


def test_ingest_accepts_numpy_scalars_and_unsuggested_points():
    generator = SearchGenerator(create_vocs())
    answers = [True, np.False_, 1.0, np.float32(0), np.int64(1)]
    generator.ingest([{"x": np.float32(0.25), "z": z, "_id": math.nan, "y": 3} for z in answers])
    assert generator.search.history == [Reading(bool(z), x=0.25) for z in answers]


@pytest.mark.parametrize(
    ("options", "z", "trials"), [({"trials": 20}, 7.0, 20), ({"values": True}, -0.25, 1)]
)
def test_ingest_accepts_counts_and_values(options, z, trials):
    generator = SearchGenerator(create_vocs(), **options)
    evaluate_batch(generator, lambda x: z)
    evaluate_batch(generator, lambda x: z, 2)
    assert [(each.z, each.trials) for each in generator.search.history] == [(z, trials)] * 3


@pytest.mark.parametrize(
    ("point", "error", "message"),
    [
        ({"x": 0.5, "z": 0.4}, TypeError, r"results\[1\].*z must be"),
        ({"x": 7.0, "z": True}, ValueError, r"results\[1\].*x must be"),
        ({"x": 0.5}, ValueError, "'z' is missing"),
        ({"x": 0.5, "z": True, "_id": 9}, ValueError, "_id=9"),
        ({"x": 0.5, "z": True, "_id": 0}, ValueError, "_id=0"),
        ("x", TypeError, "list of dicts"),
        ({"x": 0.9, "z": False}, ContradictionError, "contradicts"),
    ],
)
def test_ingest_is_atomic(path, point, error, message):
    generator = SearchGenerator(create_vocs(), p=1, journal=path)
    valid_point = generator.suggest(1)[0] | {"z": True}
    content = path.read_bytes()
    with pytest.raises(error, match=message):
        generator.ingest([valid_point, point])
    assert (generator.search.history, path.read_bytes()) == ([], content)
    generator.ingest([valid_point])
    assert len(generator.search.history) == 1


@pytest.mark.parametrize("failure", [math.nan, np.float32("nan"), None])
def test_failed_level_is_retried_and_then_skipped(failure):
    generator = SearchGenerator(create_vocs(variables={"x": set(range(9))}), p=0.9)
    levels = []
    for _ in range(4):
        evaluate_batch(generator, lambda x: levels.append(x) or failure)
    assert levels[:3] == [4, 4, 4] != levels[1:]
    assert generator.search.to_dict()["records"] == [{"event": "skip", "x": 4}]


def test_intermittent_failures_skip_no_level():
    generator = SearchGenerator(create_vocs(variables={"x": {0, 1, 2}}), p=0.6)
    for z in [math.nan, math.nan, True] * 4:
        evaluate_batch(generator, lambda x, z=z: z)
    assert [record["event"] for record in generator.search.to_dict()["records"]] == ["reading"] * 4


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"variables": {"x": [0, 1], "y": [0, 1]}}, {}, "got variables"),
        ({"observables": set()}, {}, "got observables"),
        ({"objectives": {"f": "MINIMIZE"}}, {}, "got objectives"),
        ({"constraints": {"c": ["LESS_THAN", 0]}}, {}, "got constraints"),
        ({"variables": {"x": "CONTEXTUAL"}}, {}, "scalar"),
        ({"variables": {"x": ContinuousVariable(domain=[0, 1], dtype=(float, 3))}}, {}, "scalar"),
        ({"variables": {"x": {"a", "b"}}}, {}, "no order"),
        ({"variables": {"x": {1}}}, {}, "two or more"),
        ({"variables": {"x": {1, 2}}}, {"levels": [1, 2]}, "levels does not apply"),
        ({}, {"trials": 0}, "trials"),
        ({}, {"trials": 2, "values": True}, "trials"),
    ],
)
def test_invalid_generator_creates_no_journal(path, fields, options, message):
    with pytest.raises(ValueError, match=message):
        SearchGenerator(create_vocs(**fields), journal=path, **options)
    assert not path.exists()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copy_continues_the_journal(path, clone):
    original = SearchGenerator(create_vocs(), journal=path)
    evaluate_batch(original, create_oracle())
    results = [point | {"z": True} for point in original.suggest(2)]
    duplicate = clone(original)
    duplicate.ingest(results)
    assert json.loads(path.read_text().splitlines()[-1])["concurrent"] == [2, 2]
    with pytest.raises(JournalError, match="another writer"):
        original.ingest(results)
    assert len(original.search.history) == 1
    assert len(duplicate.search.history) == 3
    assert Search.load(path).history == duplicate.search.history


# Bluesky


class Beamline:
    """A RunEngine with a motor, a detector that counts its triggers, and all that was emitted."""

    def __init__(self, loop):
        self.engine = RunEngine(
            loop=loop, context_managers=[], during_task=DuringTask(), call_returns_result=True
        )
        self.motor = SynAxis(name="motor")
        self.detector = SynSignal(itertools.count().__next__, name="trigger_count")
        self.documents, self.messages, self.readings = [], [], []
        self.engine.subscribe(lambda *pair: self.documents.append(pair))
        self.engine.msg_hook = self.messages.append

    def get_answer(self, reading):
        self.readings.append({key: field["value"] for key, field in reading.items()})
        return reading["motor"]["value"] > 0.3

    def create_plan(self, search, get_answer=None, **options):
        get_answer = get_answer or self.get_answer
        return search_plan(search, [self.detector], self.motor, get_answer, **options)

    def get_documents(self, name):
        return [document for kind, document in self.documents if kind == name]

    def get_exit_statuses(self):
        return [document["exit_status"] for document in self.get_documents("stop")]

    def assert_one_event_per_reading(self, search):
        events = self.get_documents("event")
        assert [event["data"] for event in events] == self.readings
        assert [event["seq_num"] for event in events] == list(range(1, len(events) + 1))
        expected = [reading.x for reading in search.history]
        assert [event["data"]["motor_setpoint"] for event in events] == expected


@pytest.fixture
def beamline():
    loop, earlier_threads = asyncio.new_event_loop(), set(threading.enumerate())
    yield Beamline(loop)
    # A RunEngine never closes its loop, which would warn during a later test.
    loop.call_soon_threadsafe(loop.stop)
    for thread in set(threading.enumerate()) - earlier_threads:
        if thread.name == "bluesky-run-engine":
            thread.join()
    loop.close()
    set_bluesky_event_loop(None)


def insert_pause(plan, index):
    """Pause before the message at `index`, counted from the first checkpoint."""
    commands = []

    def pause_before(message):
        yield Msg("pause")
        return (yield from single_gen(message))

    def process_message(message):
        if commands or message.command == "checkpoint":
            commands.append(message.command)
        return pause_before(message) if len(commands) == index + 1 else None, None

    return plan_mutator(plan, process_message)


@pytest.mark.parametrize("options", [{}, {"targets": (0.2, 0.8)}], ids=str)
def test_plan_equals_run(beamline, options):
    search = (MultiTargetSearch if options else Search)(0.0, 1.0, max_readings=20, **options)
    reference = copy.deepcopy(search)
    result = beamline.engine(beamline.create_plan(search)).plan_result
    assert result == run(reference, lambda x: x > 0.3)
    assert search.history == reference.history
    beamline.assert_one_event_per_reading(search)
    assert beamline.get_exit_statuses() == ["success"]


def test_plan_finds_a_window(beamline):
    plan = beamline.create_plan(WindowSearch(0, 31, step=1), lambda r: 9 < r["motor"]["value"] < 20)
    result = beamline.engine(plan).plan_result
    assert (result.lower.level_above, result.upper.level_below) == (10, 19)


def test_plan_metadata_and_staging(beamline):
    md = {"sample": "A17", "hints": {"gridding": "rectilinear"}}
    search = Search(0.0, 1.0, p=1, tol=0.2, metadata={"lot.wafer": 7})
    beamline.engine(beamline.create_plan(search, md=md))
    [start] = beamline.get_documents("start")
    expected = {"plan_name": "search_plan", "detectors": ["trigger_count"], "motors": ["motor"]}
    assert start.items() >= (expected | {"sample": "A17"}).items()
    assert start["hints"] == {"gridding": "rectilinear", "dimensions": [(["motor"], "primary")]}
    assert json.loads(start["plan_args"]["search"])["metadata"] == {"lot.wafer": 7}
    assert md["hints"] == {"gridding": "rectilinear"}
    commands = [message.command for message in beamline.messages]
    assert commands[1:5] == ["stage", "stage", "open_run", "checkpoint"]
    assert commands[-4:-1] == ["close_run", "unstage", "unstage"]


@pytest.mark.parametrize("index", range(13))
def test_pause_before_each_message_of_a_step(beamline, index):
    search = Search(0.0, 1.0, p=0.8, max_readings=3)
    with pytest.raises(RunEngineInterrupted):
        beamline.engine(insert_pause(beamline.create_plan(search), index))
    assert beamline.engine.resume().plan_result.n_readings == 3
    beamline.assert_one_event_per_reading(search)
    assert beamline.engine.rewindable


@pytest.mark.parametrize("is_rewindable", [True, False])
def test_pause_that_cancels_a_read(beamline, is_rewindable):
    read, call_counter = beamline.detector.read, itertools.count()

    async def read_with_pause():
        if beamline.readings and next(call_counter) == 0:
            await asyncio.to_thread(beamline.engine.request_pause)
        return read()

    beamline.detector.read = read_with_pause
    beamline.detector.rewindable = Signal(name="rewindable", value=is_rewindable)
    search = Search(0.0, 1.0, p=0.8, max_readings=3)
    with pytest.raises(RunEngineInterrupted):
        beamline.engine(beamline.create_plan(search))
    assert beamline.engine.resume().plan_result.n_readings == 3
    beamline.assert_one_event_per_reading(search)


def test_other_streams_and_extra_fields(beamline):
    ring_current, read = Signal(name="ring_current"), beamline.detector.read
    beamline.detector.read = lambda: {key: read()[key] | {"alarm_severity": 2} for key in read()}

    def read_after_save(message):
        is_after_save = message.command == "rewindable" and message.args == (True,)
        return None, trigger_and_read([ring_current], "secondary") if is_after_save else None

    search = Search(0.0, 1.0, p=0.8, max_readings=2)
    plan = beamline.create_plan(search, lambda r: r["trigger_count"]["alarm_severity"] == 2)
    beamline.engine(plan_mutator(plan, read_after_save))
    assert [reading.z for reading in search.history] == [True, True]
    assert len(beamline.get_documents("event")) == 4


def test_error_fails_the_run_and_keeps_the_readings(beamline):
    search, answers = Search(0.0, 1.0, p=1), [True]
    with pytest.raises(IndexError, match=r"while measuring x=0\.25"):
        beamline.engine(beamline.create_plan(search, lambda reading: answers.pop()))
    assert search.history == [Reading(True, x=0.5)]
    assert beamline.get_exit_statuses() == ["fail"]
    assert [message.command for message in beamline.messages].count("unstage") == 2


def test_skip_on_labels(beamline):
    beamline.motor = Signal(name="foil", value="a")

    def get_answer(reading):
        if reading["foil"]["value"] == "e":
            raise Skip
        return reading["foil"]["value"] >= "c"

    search = Search.over(list("abcdefghi"), p=1)
    assert beamline.engine(beamline.create_plan(search, get_answer)).plan_result.level_above == "c"
    assert len(beamline.get_documents("event")) == len(search.history) + 1


@pytest.mark.parametrize(("use_readback", "expected"), [(False, 0.5), (True, 0.51)])
def test_readback_is_recorded_only_on_request(beamline, use_readback, expected):
    beamline.motor = SynAxis(name="motor", readback_func=lambda x: x + 0.01)

    def get_answer(reading):
        return Reading(True, x=reading["motor"]["value"] if use_readback else None)

    search = Search(0.0, 1.0, p=0.8, max_readings=1)
    beamline.engine(beamline.create_plan(search, get_answer))
    assert search.history == [Reading(True, x=expected)]


def test_journal_resumes_after_abort(beamline, path):
    search = Search(0.0, 1.0, p=0.8, max_readings=6, journal=path)
    reference = copy.deepcopy(search)
    with pytest.raises(RunEngineInterrupted):
        beamline.engine(insert_pause(beamline.create_plan(search), 25))
    beamline.engine.abort()
    result = beamline.engine(beamline.create_plan(Search.load(path))).plan_result
    assert result == run(reference, lambda x: x > 0.3)
    assert Search.load(path).history == reference.history
    assert beamline.get_exit_statuses() == ["abort", "success"]
    assert [start["initial_reading_count"] for start in beamline.get_documents("start")] == [0, 2]
    assert len(beamline.get_documents("event")) == 6


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("search", SearchArray),
        ("detectors", Signal(name="detector")),
        ("detectors", ["detector"]),
        ("motor", "motor"),
        ("get_answer", None),
        ("get_answer", asyncio.sleep),
        ("md", "sample"),
    ],
)
def test_invalid_plan_argument_emits_no_message(name, value):
    arguments = {"search": Search(0, 1), "detectors": [], "motor": Signal(name="motor")}
    with pytest.raises(TypeError, match=f"^{name} must"):
        next(search_plan(**arguments | {"get_answer": bool, name: value}))


def test_plan_without_a_run_engine_terminates():
    with pytest.raises(RuntimeError, match="needs a RunEngine"):
        list(search_plan(Search(0, 1), [], Signal(name="motor"), bool))
