"""`WindowSearch`."""

import json
import math
import random
from statistics import fmean

import pytest

from pba_asktell import Reading, Search, Skip, WindowSearch, run

from cli_support import build_python_probe
from simulation import GROUPS
from support import sampling_error


def get_passing_levels(result):
    return result.lower.level_above, result.upper.level_below


@pytest.mark.parametrize(
    ("tap_count", "opening", "options"),
    [(24, 1, {}), (96, 3, {"p": 1}), (64, 7, {"min_opening": 7, "p": 1})],
)
def test_every_clean_window_is_found_exactly(tap_count, opening, options):
    for first in range(tap_count - opening + 1):
        taps = range(first, first + opening)
        result = run(WindowSearch(0, tap_count - 1, step=1, **options), taps.__contains__)
        if first == 0:
            assert (result.status, result.center) == ("below_range", None)
            assert get_passing_levels(result) == (None, taps[-1])
        elif taps[-1] == tap_count - 1:
            assert (result.status, result.center) == ("above_range", None)
            assert get_passing_levels(result) == (first, None)
        else:
            assert (result.converged, get_passing_levels(result)) == (True, (first, taps[-1]))
            assert (result.center, result.opening) == pytest.approx((fmean(taps), opening))


def test_11_of_96_taps_take_half_of_a_sweep():
    outcomes = [GROUPS["windows"]["11 in 96"].run(seed) for seed in range(0, 84, 2)]
    assert all(outcome.covered for outcome in outcomes)
    assert max(outcome.reading_count for outcome in outcomes) <= 48


def test_noisy_windows_are_covered_at_a_fraction_of_a_sweep():
    outcomes = [GROUPS["windows"]["40 in 512, sigma 2"].run(seed) for seed in range(80)]
    bound = 0.95 - sampling_error(0.95, len(outcomes))
    assert fmean(outcome.covered for outcome in outcomes) > bound
    assert fmean(outcome.metrics["opening_covered"] for outcome in outcomes) > bound
    assert fmean(outcome.metrics["sweep_percent"] for outcome in outcomes) < 20
    assert max(outcome.length for outcome in outcomes) <= 1 + 1e-9


@pytest.mark.parametrize("name", ["1% stray in 96", "5% stray in 512"])
def test_stray_answers_are_no_window(name):
    assert fmean(GROUPS["windows"][name].run(seed).covered for seed in range(100)) >= 0.95


def test_one_wrong_answer_hides_no_window():
    search = WindowSearch(0, 19, step=1)
    search.tell(False, x=7)
    assert get_passing_levels(run(search, lambda x: x == 7)) == (7, 7)


@pytest.mark.parametrize("options", [{}, {"p": 1}, {"p": 0.95}])
def test_a_second_window_in_the_readings_is_inconsistent(options):
    def passes(x):
        return 10 <= x <= 30 or 70 <= x <= 75

    search = WindowSearch(0, 95, step=1, **options)
    search.tell_many([True, False, True], x=[20, 50, 72])
    result = run(search, passes)
    assert (result.status, result.reason, result.center) == ("inconsistent", "non_monotonic", None)


def test_the_reported_center_is_never_a_failing_level():
    outcomes = [GROUPS["windows"]["two windows"].run(seed) for seed in range(60)]
    assert not any(outcome.metrics["center_fails"] for outcome in outcomes)


def test_a_window_over_the_whole_range():
    result = run(WindowSearch(0, 1), lambda x: True)
    assert (result.lower.status, result.upper.status) == ("below_range", "above_range")
    assert "both ends" in result.message


def test_start_is_measured_first_and_finds_a_narrow_window():
    search = WindowSearch(0, 1000, step=1, start=301)
    assert search.ask() == 301
    assert get_passing_levels(run(search, lambda x: 300 <= x <= 302)) == (300, 302)


def test_a_log_scale_has_a_geometric_center_and_an_opening_in_decades():
    result = run(WindowSearch(1, 1e6, scale="log", min_opening=0.5), lambda x: 30 < x < 3000)
    assert result.center_interval[0] < 300 < result.center_interval[1] < 310
    assert 1.97 < result.opening_interval[0] < 2 < result.opening_interval[1]


def test_numeric_answers_and_labels():
    rng = random.Random(0)
    search = WindowSearch(-5, 5, values=True, target=0.5, tol=0.05)
    result = run(search, lambda x: math.exp(-((x - 1) ** 2)) + rng.gauss(0, 0.02))
    assert (result.center, result.opening) == pytest.approx((1, 1.665), abs=0.1)
    assert get_passing_levels(run(WindowSearch.over(list("abcdefgh")), "cde".count)) == ("c", "e")


@pytest.mark.parametrize("offset", [-0.004, 0.004])
def test_levels_that_read_back_with_an_offset(offset):
    rng = random.Random(0)

    def measure(level):
        applied = level + offset + rng.gauss(0, 1e-5)
        return Reading((0.3 < applied < 0.4) != (rng.random() < 0.02), x=applied)

    result = run(WindowSearch(0, 1), measure)
    assert (result.converged, result.center) == (True, pytest.approx(0.35, abs=0.002))


def test_levels_that_cannot_be_reached_are_not_repeated_or_ruled_out():
    result = run(WindowSearch(0, 100), lambda x: Reading(False, x=min(x, 70)))
    assert (result.status, result.n_readings < 100) == ("unresolved", True)


def test_skips_are_avoided_and_can_hide_a_window():
    def measure(level, taps):
        if 40 <= level <= 50:
            raise Skip
        return level in taps

    result = run(WindowSearch(0, 95, step=1), lambda x: measure(x, range(30, 61)))
    assert (result.converged, get_passing_levels(result)) == (True, (30, 60))
    result = run(WindowSearch(0, 95, step=1), lambda x: measure(x, ()))
    assert (result.status, "could hide" in result.message) == ("unresolved", True)


def test_the_budget_is_shared_and_can_be_raised():
    search, passes = WindowSearch(0, 511, step=1, max_readings=3), range(300, 340).__contains__
    for budget in 3, 18:
        search.set_stopping(max_readings=budget)
        result = run(search, passes)
        assert (result.status, result.n_readings) == ("budget", budget)
    search.set_stopping(max_readings=None)
    assert get_passing_levels(run(search, passes)) == (300, 339)


def test_a_search_that_misses_a_window_names_window_search():
    result = run(Search(0, 63, step=1), lambda x: 8 <= x <= 24)
    assert (result.status, "WindowSearch" in result.message) == ("above_range", True)


def test_the_command_line_runs_and_resumes_a_window(cli):
    probe = build_python_probe("print(8 <= int(x) <= 24)")
    code, _, _ = cli("run 0 63 --step 1 --window --max-readings 9 --journal j", *probe)
    code, out, _ = cli("run --journal j --resume --max-readings 99 --json", *probe)
    result = json.loads(out)
    assert (code, result["center"], result["lower"]["level_above"]) == (0, 16, 8)
    assert cli("status j --json")[:2] == (0, out)
    assert cli("plot j eye.png")[0] == 0
    code, out, _ = cli("run 0 7 --step 1 --window", *build_python_probe("print(0)"))
    assert (code, out.split()[0]) == (1, "not_found")
