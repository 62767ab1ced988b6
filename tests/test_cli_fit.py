"""`fit` by group, at several targets, with a control, and its plot."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import ndtr, ndtri
from scipy.stats import binomtest

from pba_asktell._cli import fit as fit_command

from support import sampling_error

LEVELS = np.arange(0, 42, 3)
SIGMA = 4


def write_groups(centers, path="table", trials=200):
    counts = np.random.default_rng(0).binomial(trials, ndtr((LEVELS - np.c_[centers]) / SIGMA))
    rows = [
        f"u{unit},{level},{count},{trials}\n"
        for unit, row in enumerate(counts)
        for level, count in zip(LEVELS, row, strict=True)
    ]
    Path(path).write_text("".join(["unit,level,hits,trials\n", *rows]))
    return rows


def fit_json(cli, options=""):
    code, out, _ = cli(f"fit table --json {options}")
    return code, json.loads(out)


def test_each_group_has_the_result_of_its_own_table(cli):
    rows = write_groups([15, 20, 25])
    code, results = fit_json(cli, "--by unit")
    assert code == 0
    for index, result in enumerate(results):
        own_rows = rows[index * len(LEVELS) : (index + 1) * len(LEVELS)]
        Path("table").write_text("".join(["unit,level,hits,trials\n", *own_rows]))
        assert result == {"group": {"unit": f"u{index}"}, "target": 0.5} | fit_json(cli)[1]
    assert len(results) == 3


def test_pooled_units_point_to_the_by_option(cli):
    write_groups([10, 20, 30, 12, 28, 9, 31])
    code, out, _ = cli("fit table")
    assert (code, "--by COLUMN" in out) == (1, True)


def test_failed_groups_do_not_stop_the_others(cli):
    rows = write_groups([20, 200])
    invalid = "one level,3,1,5\ntypo,3,9,5\ntypo,4,1,5\nempty,3,,5\n"
    Path("table").write_text("".join(["unit,level,hits,trials\n", invalid, *rows]))
    code, results = fit_json(cli, "--by unit --skip-missing")
    assert code == 1
    assert [r["status"] for r in results[:3]] == ["error"] * 3
    assert "line 3: 9 true answers in 5" in results[1]["message"]
    assert (results[3]["x"], results[4]["status"]) == (pytest.approx(20, abs=1), "above_range")
    assert len({tuple(result) for result in results}) == 1
    code, out, _ = cli("fit table --by unit --plot fit.png")
    heading, *lines = out.splitlines()
    assert [line[heading.index("status") :] for line in lines[:5]] == [
        *["error"] * 3,
        "fitted",
        "above_range",
    ]
    assert "unit empty: line 5: a cell is empty" in out


def test_groups_by_two_columns_keep_their_text(cli):
    rows = [f"{a};{b};{x};{int(x > 2)}" for a in ("007", "7") for b in "éè" for x in range(1, 5)]
    Path("table").write_bytes("\n".join(["id;side;x;z", *rows]).encode("cp1252"))
    groups = [result["group"] for result in fit_json(cli, "--by ID,2")[1]]
    assert [group["id"] for group in groups] == ["007", "007", "7", "7"]


@pytest.mark.parametrize("group_count", [20, 150], ids=["searches", "array"])
def test_groups_are_covered_at_each_target_and_in_order(cli, group_count):
    centers = np.random.default_rng(1).uniform(15, 25, group_count)
    write_groups(centers)
    code, results = fit_json(cli, "--by unit --target 0.1,0.5,0.9")
    assert [r["target"] for r in results] == [0.1, 0.5, 0.9] * group_count
    x, lower, upper = np.array([[r["x"], *r["interval"]] for r in results]).reshape(-1, 3, 3).T
    truths = centers + SIGMA * ndtri([[0.1], [0.5], [0.9]])
    assert ((lower <= truths) & (truths <= upper)).mean() > 0.95 - sampling_error(0.95, x.size)
    assert (code, (np.diff(x, axis=0) > 0).all(), np.median(upper - lower) < 2) == (0, True, True)


def test_close_targets_of_a_falling_response_are_in_order(cli):
    Path("table").write_text("1,20,20\n2,20,20\n3,19,20\n4,0,20\n5,1,20")
    targets = np.arange(0.3, 0.7, 0.02).round(2)
    _, results = fit_json(cli, f"--decreasing --target {','.join(map(str, targets))}")
    values = np.array([[r["interval"][0], r["x"], r["interval"][1]] for r in results])
    assert (np.diff(values, axis=0) <= 0).all()
    assert (np.diff(values, axis=1) > 0).all()
    assert results[0]["group"] == {}


def test_an_interval_that_reaches_an_end_is_marked(cli):
    Path("table").write_text("1,6,60\n2,18,60\n3,35,60\n4,55,60\n5,60,60")
    _, first, second, note, _ = cli("fit table --target 0.1,0.5")[1].splitlines()
    assert (first.split()[-1], second.split()[-1]) == ("open-ended", "fitted")
    assert "beyond the range" in note


@pytest.mark.parametrize(("option", "name"), [("", "floor"), ("--decreasing", "ceiling")])
def test_a_control_at_zero_informs_the_asymptote(cli, option, name):
    def fit_with_control(count):
        rows = [(0, count, 400), (1, 12, 40), (2, 15, 40), (4, 26, 40), (8, 37, 40), (16, 40, 40)]
        lines = (f"{x},{n - z if option else z},{n}\n" for x, z, n in rows)
        Path("table").write_text("".join(lines))
        return fit_json(cli, f"--scale log {option}")[1]

    for count in 20, 100:
        result = fit_with_control(count)
        lower, upper = binomtest(400 - count if option else count, 400).proportion_ci()
        assert result[f"{name}_interval"] == pytest.approx([lower, upper])
        assert result["interval"][0] < 2.8 < result["interval"][1]  # The target stays 0.5.


def test_a_target_under_the_control_does_not_stop_the_others(cli):
    Path("table").write_text("0,12,50\n1,17,50\n2,20,50\n4,30,50\n8,48,50\n16,50,50")
    _, (low, middle) = fit_json(cli, "--scale log --target 0.1,0.5 --independent-trials")
    assert (low["status"], middle["x"]) == ("below_range", pytest.approx(2.9, abs=0.7))


@pytest.mark.parametrize(
    ("counts", "status"),
    [([0] * 6, "above_range"), ([20] * 6, "below_range"), ([20, 18, 14, 7, 2, 0], "inconsistent")],
)
def test_a_small_table_with_no_rising_crossing_has_no_estimate(cli, counts, status):
    Path("table").write_text("".join(f"{x},{z},20\n" for x, z in enumerate(counts)))
    code, result = fit_json(cli)
    assert (code, result["status"], result["x"]) == (1, status, None)


def test_the_plot_has_error_bars_and_an_interval_for_each_target(cli, monkeypatch):
    figures = []
    monkeypatch.setattr(fit_command, "save_figure", lambda figure, _: figures.append(figure))
    rows = write_groups([15, 25])
    _, results = fit_json(cli, "--by unit --target 0.1,0.9 --plot fit.png")
    first, second = figures[0].axes
    assert (first.get_title("left"), second.get_title("left")) == ("unit u0", "unit u1")
    for (lower, upper), row in zip(first.collections[0].get_segments(), rows, strict=False):
        _, level, count, trials = row.split(",")
        bounds = binomtest(int(count), int(trials)).proportion_ci(method="wilson")
        assert [*lower, upper[1]] == pytest.approx([int(level), *bounds], abs=1e-4)
    estimates = [line for line in second.lines if line.get_label() == "estimate"]
    for line, result in zip(estimates, results[2:], strict=True):
        assert list(line.get_xdata()) == pytest.approx([*result["interval"], result["x"]])
        assert set(line.get_ydata()) == {result["target"]}
