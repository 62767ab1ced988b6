"""`MultiTargetSearch`."""

import json
import random
from statistics import fmean

import pytest

from pba_asktell import MultiTargetSearch, Search, run

from cli_support import build_python_probe
from simulation import GROUPS
from support import advance, sampling_error

TARGETS = 0.1, 0.5, 0.9


def build_oracle(sign=1, seed=0):
    rng = random.Random(seed)
    return lambda x: sign * (x + rng.gauss(0, 0.02) - 0.4) > 0


def test_targets_are_covered_with_fewer_readings_than_separate_searches():
    outcomes = [GROUPS["targets"]["normal, default tolerance"].run(seed) for seed in range(40)]
    covered = [o.covered + o.metrics["first_covered"] + o.metrics["last_covered"] for o in outcomes]
    assert fmean(covered) / 3 > 0.95 - sampling_error(0.95, 3 * len(outcomes))
    assert {outcome.status for outcome in outcomes} == {"converged"}
    separate_count = sum(outcome.metrics["separate_readings"] for outcome in outcomes)
    assert sum(outcome.reading_count for outcome in outcomes) < 0.7 * separate_count


@pytest.mark.parametrize("sign", [1, -1])
def test_estimates_are_in_order_after_every_reading(sign):
    search = MultiTargetSearch(0, 1, targets=(0.55, 0.45, 0.5), increasing=sign > 0)
    oracle = build_oracle(sign)
    for _ in range(40):
        advance(search, oracle, 1)
        results = search.result()
        assert list(results) == [0.55, 0.45, 0.5]
        rows = [
            (results[t].interval[0], results[t].x, results[t].interval[1]) for t in sorted(results)
        ]
        assert all(list(row) == sorted(row) for row in rows)
        assert all(list(each) == sorted(each)[::sign] for each in zip(*rows, strict=True))


def test_one_target_is_a_search():
    search, single = (
        MultiTargetSearch(0, 1, targets=[0.3], tol=0.01),
        Search(0, 1, target=0.3, tol=0.01),
    )
    assert run(search, build_oracle()) == {0.3: run(single, build_oracle())}
    assert search.history == single.history


def test_a_target_that_cannot_converge_leaves_readings_for_the_others():
    rng = random.Random(0)
    search = MultiTargetSearch(0, 1, targets=(0.1, 0.6), tol=0.001, max_readings=400)
    results = run(search, lambda x: x > 0.4 or rng.random() < 0.1)
    assert results[0.6].converged
    assert results[0.6].x == pytest.approx(0.4, abs=0.002)


def test_a_fault_ends_every_target():
    results = run(MultiTargetSearch(0, 1, targets=TARGETS), build_oracle(-1))
    assert {result.reason for result in results.values()} == {"wrong_direction"}


def test_numeric_targets():
    rng = random.Random(0)
    search = MultiTargetSearch(0, 10, targets=(2, 8), values=True, tol=0.05)
    results = run(search, lambda x: 2 * x + rng.gauss(0, 0.1))
    assert [result.x for result in results.values()] == pytest.approx([1, 4], abs=0.1)


def test_the_command_line_takes_several_targets(cli):
    probe = build_python_probe("print(int(x) >= 31)")
    code, out, _ = cli("run 0 63 --step 1 --target 0.2,0.8 --journal j --json", *probe)
    assert [(r["target"], r["level_above"]) for r in json.loads(out)] == [(0.2, 31), (0.8, 31)]
    assert (code, cli("status j")[1].count("between levels 30 and 31")) == (0, 2)
