"""What a result tells its reader."""

import random
from statistics import fmean

from pba_asktell import Search, run

COMMITS = [f"c{number:02}" for number in range(64)]


def test_a_range_that_must_change_says_how_to_keep_the_readings(noise):
    assert "tell_many(old.history)" in run(Search(0, 1, **noise), lambda _: False).message


def test_a_flaky_test_gives_its_rates_and_points_to_any_change():
    rng = random.Random(0)
    search = Search.over(COMMITS)
    result = run(search, lambda commit: commit >= "c20" and rng.random() < 0.3)
    newest = fmean(reading.z for reading in search.history if reading.x == COMMITS[-1])
    assert result.status == "above_range"
    assert f"about 0 at the start and {newest:.2g} at the end" in result.message
    assert "width=0" in result.message


def test_a_default_tolerance_is_stated():
    assert "tolerance of 0.0033 is met" in run(Search(0, 3.3, p=1), lambda x: x > 1).message


def test_a_list_leads_with_its_candidates():
    search = Search.over(COMMITS, p=1, max_readings=3)
    result = run(search, lambda commit: commit >= "c20")
    first, last = result.candidates
    assert f"one of {first} to {last}" in str(result).splitlines()[0]
    assert f"one of {first} to {last}" in repr(search)


def test_rtol_is_only_blamed_near_zero():
    search = Search(1e-6, 100, scale="log", p=1, rtol=1e-3, max_readings=2)
    assert "around 0" not in run(search, lambda x: x > 0.01).message
    search = Search(-1, 1, p=1, rtol=1e-3, max_readings=20)
    assert "around 0" in run(search, lambda x: x >= 0).message
