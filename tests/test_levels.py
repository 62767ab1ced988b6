"""Steps, lists, labels, the log scale and skips."""

import pytest

from pba_asktell import Search, Skip, run

from support import advance, flipping, holds


def test_integers(noise):
    search = Search(0, 100, step=1, **noise)
    result = run(search, lambda x: x >= 31)
    assert {type(reading.x) for reading in search.history} == {int}
    assert (result.status, result.level_below, result.level_above) == ("converged", 30, 31)
    assert (result.interval, result.candidates) == ((30, 31), (31, 31))


@pytest.mark.parametrize("increasing", [True, False])
@pytest.mark.parametrize("count", [2, 3, 4, 9])
def test_the_flip_at_every_position(noise, count, increasing):
    for first in range(1, count):
        search = Search(0, count - 1, step=1, increasing=increasing, **noise)
        result = run(search, lambda x, first=first: (x >= first) == increasing)
        assert (result.status, result.level_above) == ("converged", first)
        assert result.n_readings < 40


def test_decimal_steps_are_exact_and_reach_the_top(noise):
    search = Search(0, 0.3, step=0.1, **noise)
    assert run(search, lambda x: x > 0.25).level_above == 0.3
    assert {reading.x for reading in search.history} <= {0, 0.1, 0.2, 0.3}
    search.tell(True, x=0.1 + 0.2)
    assert search.history[-1].x == 0.3


@pytest.mark.parametrize("stuck", [False, True])
def test_a_log_range_keeps_inside_its_ends(noise, stuck):
    levels = advance(Search(0.007, 100, scale="log", **noise), lambda x: stuck, 80)
    assert (min(levels), max(levels))[not stuck] == (0.007, 100)[not stuck]
    assert all(0.007 <= x <= 100 for x in levels)


def test_uneven_levels_on_a_log_scale(noise):
    levels = [1, 2, 5, 10, 20, 50, 100, 200.5, 1000]
    search = Search(1, 1000, levels=levels, scale="log", **noise)
    assert run(search, lambda x: x > 150).interval == (100, 200.5)
    assert {reading.x for reading in search.history} <= set(levels)


def test_a_million_million_steps(noise):
    result = run(Search(0, 10**12, step=1, **noise), lambda x: x >= 123_456_789_012)
    assert result.candidates == (123_456_789_012,) * 2


def test_labels(noise):
    commits = [f"c{index:03}" for index in range(200)]
    search = Search.over(commits, **noise)
    result = run(search, lambda commit: commit >= "c077")
    assert (result.level_below, result.level_above, result.interval) == ("c076", "c077", (76, 77))
    assert search.curve("c150") == search.curve(150) > 0.7
    with pytest.raises(ValueError, match="one of the items"):
        search.tell(True, x=5)


def test_numbers_as_labels_need_not_ascend(noise):
    assert run(Search.over([900, 30, 7, 0], **noise), lambda x: x < 10).level_above == 7


def test_weights_belong_to_the_first_item_past_the_threshold(noise):
    search = Search.over(list("abcde"), weights=[0, 0, 0, 1, 0], **noise)
    assert search.result().candidates == ("d", "d")


def test_a_skipped_level_is_never_asked_again(noise):
    search = Search(0, 100, step=1, **noise)
    search.skip(50)
    assert abs(search.ask() - 50) <= (1 if noise else 10)
    assert 50 not in advance(search, flipping(50), 100)


@pytest.mark.parametrize("grid", [{"step": 1}, {"tol": 0.5}])
def test_a_flip_among_skipped_levels(noise, grid):
    def oracle(x):
        if 45 <= x <= 55:
            raise Skip
        return x >= 52

    result = run(Search(0, 100, **grid, **noise), oracle)
    assert result.status == "unresolved"
    assert result.interval == pytest.approx((44, 56), abs=0 if "step" in grid else 1)
    assert "skips" in result.message


def test_a_broken_stretch_elsewhere_does_no_harm(noise):
    def oracle(x):
        if 0.35 < x < 0.65:
            raise Skip
        return x >= 0.8

    result = run(Search(0, 1, **noise), oracle)
    assert result.converged
    assert holds(result, 0.8)


@pytest.mark.parametrize("levels", [[0, 167, 168], [0, 1, 168]])
def test_a_wide_gap_beside_a_narrow_outermost_one_converges(levels):
    result = run(Search(0, 168, levels=levels), lambda x: x > 40)
    assert (result.converged, result.n_readings < 30) == (True, True)
    assert result.interval == ((0, 167) if 167 in levels else (1, 168))
