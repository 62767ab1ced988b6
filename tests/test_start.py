"""`start`: levels move outward in bounded steps."""

import json
import random
from statistics import fmean

import pytest

from pba_asktell import MultiTargetSearch, Reading, Search, SearchArray, Skip, run

from cli_support import build_python_probe
from simulation import GROUPS
from support import flipping, holds, sampling_error


def get_levels(search):
    return [reading.x for reading in search.history]


def test_levels_stay_near_the_threshold_and_intervals_cover():
    cases = {"step, start=1": 150, "smooth, start=1": 50}
    outcomes = [GROUPS["start"][name].run(s) for name, count in cases.items() for s in range(count)]
    assert fmean(outcome.metrics["exceeded"] for outcome in outcomes) <= 0.05
    assert fmean(outcome.covered for outcome in outcomes) > 0.95 - sampling_error(0.95, 200)
    assert max(outcome.length for outcome in outcomes) < 2


@pytest.mark.parametrize("start", [3, 900])
@pytest.mark.parametrize("increasing", [True, False])
@pytest.mark.parametrize(
    "axis", [{}, {"step": 1}, {"scale": "log"}, {"scale": "log", "step": 1}], ids=str
)
def test_each_step_outward_is_bounded(noise, axis, increasing, start):
    search = Search(1, 1001, start=start, increasing=increasing, **axis, **noise)
    oracle = flipping(120.5, 0.97)
    assert holds(run(search, lambda x: oracle(x) == increasing), 120.5)
    levels = get_levels(search)
    assert levels[0] == start
    for index, level in enumerate(levels[1:], 1):
        lowest, highest = min(levels[:index]), max(levels[:index])
        bounds = (lowest / 2, highest * 2) if "scale" in axis else (lowest - 100, highest + 100)
        assert bounds[0] <= level <= bounds[1]


def test_levels_move_only_the_way_that_the_readings_point(noise):
    search = Search(0, 100, start=50, **noise)
    assert search.ask_many(3) == [50] * 3
    search.tell(False, x=50)
    assert all(50 <= level <= 60 for level in search.ask_many(20))
    run(search, lambda x: x > 63)
    assert (min(get_levels(search)), max(get_levels(search))) == pytest.approx((50, 70))


@pytest.mark.parametrize(("answer", "status"), [(True, "below_range"), (False, "above_range")])
def test_the_far_end_is_not_measured(noise, answer, status):
    search = Search(0, 100, start=50, **noise)
    assert run(search, lambda x: answer).status == status
    assert (max if answer else min)(get_levels(search)) == 50


def test_coarse_levels_advance_one_at_a_time_and_past_skips():
    def measure(level):
        if level in (1, 100):
            raise Skip
        return level > 5000

    search = Search(1, 10**8, levels=[10**n for n in range(9)], scale="log", start=1)
    assert run(search, measure).level_above == 10_000
    assert max(get_levels(search)) == 10_000


@pytest.mark.parametrize(
    "options", [{"values": True}, {"limits": (None, 90)}, {"move_cost": 5}], ids=str
)
def test_other_options_stay_near_the_threshold(options):
    rng, search = random.Random(0), Search(0, 100, start=0, **options)
    result = run(search, lambda x: x - 25 + rng.gauss(0, 0.2) if "values" in options else x > 25)
    assert (result.status in ("converged", "decided"), holds(result, 25)) == (True, True)
    assert max(get_levels(search)) <= 40


def test_a_source_that_falls_short_still_advances():
    search = Search(1, 1e6, scale="log", start=10)
    result = run(search, lambda x: Reading(x - 6 >= 500, x=max(x - 6, 1)))
    assert (result.converged, holds(result, 500), max(get_levels(search)) < 1000) == (True,) * 3


def test_several_targets_start_there():
    rng, search = random.Random(0), MultiTargetSearch(0, 100, targets=(0.1, 0.9), start=0)
    assert run(search, lambda x: x + rng.gauss(0, 1) > 25).converged
    assert (get_levels(search)[0], max(get_levels(search)) <= 40) == (0, True)


@pytest.mark.parametrize(
    "options",
    [
        {"start": 11},
        {"start": "1"},
        {"start": float("nan")},
        {"start": 0.5, "step": 1},
        {"start": 1, "width": 0},
        {"start": 1, "prior": ([0, 5, 10], [0, 1])},
    ],
    ids=str,
)
def test_invalid_start_is_named(options):
    with pytest.raises((TypeError, ValueError), match="start"):
        Search(0, 10, **options)


def test_an_array_refuses_start():
    with pytest.raises(ValueError, match="does not take start"):
        SearchArray(2, 0, 10, start=0)


def test_the_command_line_takes_a_level_or_a_label(cli, tmp_path):
    probe = build_python_probe("assert int(x) <= 2048; print(int(x) > 1500)")
    code, out, _ = cli("run 1 1e12 --step 1 --scale log --start 1 --json", *probe)
    assert (code, json.loads(out)["level_below"]) == (0, 1500)
    (tmp_path / "labels").write_text("1\n02\n3\n4")
    cli("start j --over labels --start 02")
    assert cli("ask j")[1] == "02\n"
