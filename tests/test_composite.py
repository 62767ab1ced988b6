"""What `WindowSearch` and `MultiTargetSearch` share with `Search`."""

import copy
import json
import pickle
import random
from functools import partial

import anyio
import pytest

from pba_asktell import (
    JournalError,
    MultiTargetSearch,
    Reading,
    Search,
    WindowSearch,
    aio,
    plot,
    run,
)

from simulation.case import count_moves
from support import advance, snapshot

create_targets = partial(MultiTargetSearch, targets=(0.2, 0.8))
TRUTHS = 0.3, 0.6


def build_oracle(factory, seed=0):
    """The thresholds of either kind of search are near `TRUTHS`."""
    rng = random.Random(seed)
    if factory is WindowSearch:
        return lambda x: (0.3 < x + rng.gauss(0, 0.01) < 0.6) != (rng.random() < 0.01)
    return lambda x: x + rng.gauss(0, 0.178) > 0.45


def get_estimates(result):
    results = result.values() if isinstance(result, dict) else (result.lower, result.upper)
    return [each.x for each in results]


@pytest.fixture(params=[WindowSearch, create_targets], ids=["window", "targets"])
def factory(request):
    return request.param


@pytest.mark.parametrize(
    "options",
    [{}, {"step": 0.02}, {"move_cost": 4}, {"scale": "log", "start": 0.2}, {"max_readings": 70}],
    ids=str,
)
def test_a_copy_asks_the_same_level_after_any_calls(factory, options):
    rng, oracle = random.Random(0), build_oracle(factory)
    search = factory(0.1, 1, **options)
    for _ in range(90):
        twin = copy.copy(search)
        assert (twin.done, twin.ask()) == (search.done, search.ask())
        match rng.randrange(20):
            case 0:
                search.skip()
            case 1:
                levels = search.ask_many(3)
                search.tell_many(list(map(oracle, levels)), x=levels)
            case 2:
                assert twin.result() == search.result()
                search.tell(True)
                search.undo()
            case _:
                search.tell(oracle(search.ask()))
    assert snapshot(pickle.loads(pickle.dumps(search))) == snapshot(search)


def test_one_journal_holds_the_search(factory, path):
    search, oracle = factory(0, 1, journal=path, metadata={"unit": 7}), build_oracle(factory)
    advance(search, oracle, 30)
    search.set_stopping(tol=0.05)
    loaded = type(search).load(path)
    assert (snapshot(loaded), loaded.metadata) == (snapshot(search), {"unit": 7})
    assert json.dumps(loaded.result().to_dict())
    with pytest.raises(JournalError, match=f"open it with {type(search).__name__}"):
        Search(0, 1, journal=path, resume=True)
    changed = {"min_opening": 0.2} if factory is WindowSearch else {"targets": (0.2, 0.7)}
    with pytest.raises(JournalError, match=min(changed)):
        factory(0, 1, journal=path, resume=True, metadata={"unit": 7}, **changed)


@pytest.mark.anyio
@pytest.mark.parametrize("in_flight", [1, 6])
async def test_async_runner(factory, in_flight):
    oracle, open_counts = build_oracle(factory), [0]

    async def measure(x):
        open_counts.append(open_counts[-1] + 1)
        for _ in range(20):
            await anyio.lowlevel.checkpoint()
        open_counts.append(open_counts[-1] - 1)
        return oracle(x)

    result = await aio.run(factory(0, 1, tol=0.05), measure, in_flight=in_flight, progress=True)
    assert (result.converged, max(open_counts)) == (True, in_flight)
    assert get_estimates(result) == pytest.approx(TRUTHS, abs=0.1)


def test_a_sweep_can_be_told_at_once(factory):
    search, oracle = factory(0, 1), build_oracle(factory)
    search.tell_many(
        [Reading(sum(oracle(x / 50) for _ in range(50)), x=x / 50, trials=50) for x in range(51)]
    )
    assert get_estimates(search.result()) == pytest.approx(TRUTHS, abs=0.03)


def test_move_cost_saves_moves(factory):
    def count_search_moves(move_cost):
        search = factory(0, 1, tol=0, max_readings=300, move_cost=move_cost)
        run(search, build_oracle(factory))
        return count_moves([reading.x for reading in search.history])

    assert count_search_moves(20) < 0.3 * count_search_moves(0)


def test_plot_shows_each_interval(factory):
    search = factory(0, 1, tol=0.05)
    assert plot(search).get_suptitle().endswith("after 0 readings")
    estimates = get_estimates(run(search, build_oracle(factory)))
    bands = plot(search).axes[0].patches
    for band, x in zip(bands, estimates, strict=True):
        assert band.get_x() < x < band.get_x() + band.get_width()


@pytest.mark.parametrize(
    ("create", "options", "cause"),
    [
        (WindowSearch, {"increasing": False}, "increasing"),
        (WindowSearch, {"limits": (0.2, 0.4)}, "limits"),
        (WindowSearch, {"prior": ([0, 1], [1])}, "prior"),
        (WindowSearch, {"targets": [0.5]}, "targets"),
        (WindowSearch, {"min_opening": 0}, "min_opening"),
        (WindowSearch, {"min_opening": 2}, "min_opening"),
        (WindowSearch, {"min_opening": "wide"}, "min_opening"),
        (WindowSearch, {"values": True, "width_rtol": 0.1}, "width_rtol"),
        (create_targets, {"target": 0.5}, "target"),
        (create_targets, {"p": 0.9}, "take p"),
        (create_targets, {"min_opening": 0.1}, "min_opening"),
        (create_targets, {"floor": 0.5}, "target=0.2 is never crossed"),
        (create_targets, {"targets": ()}, "targets"),
        (create_targets, {"targets": 0.5}, "targets"),
        (create_targets, {"targets": (0.5, 0.5)}, "targets"),
        (create_targets, {"targets": (0.5, 1)}, "target"),
        (create_targets, {"targets": [n / 200 for n in range(1, 200)]}, "targets"),
    ],
)
def test_invalid_options_are_named_and_leave_no_journal(path, create, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        create(0, 1, journal=path, **options)
    assert not path.exists()


def test_refused_stopping_options_change_nothing(path):
    search = WindowSearch(0, 1, journal=path)
    before = snapshot(search), path.read_bytes()
    with pytest.raises(ValueError, match="limits"):
        search.set_stopping(limits=(0.1, 0.2))
    assert (snapshot(search), path.read_bytes()) == before
