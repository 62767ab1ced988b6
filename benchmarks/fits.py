"""Compare 95% intervals for fixed tables of counts with psignifit's and a probit fit's.

python benchmarks/fits.py [DIRECTORY] [--runs N] [--experiment-type TYPE]

Without DIRECTORY the tables are simulated. DIRECTORY holds the CSV files that docs/benchmarks.md
credits. psignifit's default type, "yes/no", is about 8 times slower than "equal asymptote", which
holds for every simulated design without a floor. The probit fit models no floor and no lapses.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np
import psignifit
from measured import crossings, load

from simulation.case import contains, create_rng, get_length
from simulation.shapes import find_root, gumbel, logistic, normal
from simulation.tables import fit_probit, fit_rows
from timing import duration, table

METHODS = "Default", "independent_trials=True", "Probit", "psignifit"
CHANNELS = 0, 11, 22


class Design(NamedTuple):
    """Equally spaced levels on [0, 1]. `lapse_rate` applies to both asymptotes unless `floor`."""

    row_count: int
    trials: int
    shape: Callable[[float], float]
    scale: float
    target: float = 0.5
    floor: float = 0
    lapse_rate: float = 0
    correlation: float = 0


DESIGNS = {
    "5x40 normal": Design(5, 40, normal, 0.15),
    "20x10 normal": Design(20, 10, normal, 0.12),
    "7x25 logistic": Design(7, 25, logistic, 0.1),
    "14x40 logistic, target 0.8": Design(14, 40, logistic, 0.08, target=0.8),
    "10x60 Gumbel": Design(10, 60, gumbel, 0.12),
    "6x150 Gumbel": Design(6, 150, gumbel, 0.18),
    "9x40 normal, 4% lapses": Design(9, 40, normal, 0.13, lapse_rate=0.04),
    "10x50 two-choice": Design(10, 50, normal, 0.15, target=0.75, floor=0.5, lapse_rate=0.02),
    "10x40 overdispersed": Design(10, 40, normal, 0.16, correlation=0.08),
}


def fit_table(rows, target, floor, experiment_type):
    """Return the interval and the CPU time of each of `METHODS`. `floor` is 0 or 0.5."""
    levels, success_counts, trials = rows.T
    options = {"lo": levels.min(), "hi": levels.max(), "target": target, "floor": floor or None}
    fits = []
    for independent_trials in (False, True):
        options |= {"max_readings": len(rows), "independent_trials": independent_trials}
        result, cpu_time = fit_rows(options, levels, success_counts, trials)
        fits.append((result.interval, cpu_time))

    start = process_time()
    fits.append((fit_probit(levels, success_counts, trials, target), process_time() - start))

    start = process_time()
    with warnings.catch_warnings(action="ignore"):
        result = psignifit.psignifit(
            # psignifit recommends pooling single trials. The tolerance is 1% of the range.
            psignifit.pool_blocks(rows, max_tol=np.ptp(levels) / 100)
            if trials.max() == 1
            else rows,
            experiment_type="2AFC" if floor else experiment_type,
            thresh_PC=(target - floor) / (1 - floor),
        )
    return [*fits, (result.confidence_intervals["threshold"]["0.95"], process_time() - start)]


def score_fits(fits, truths):
    """Return each method's coverage of its truth, length over psignifit's, and CPU time."""
    reference_length = get_length(fits[-1][0])
    return [
        (contains(interval, truth), get_length(interval) / reference_length, cpu_time)
        for (interval, cpu_time), truth in zip(fits, truths, strict=True)
    ]


def simulate_table(name, seed):
    """Return the rows and each method's truth. psignifit's is defined on the unscaled sigmoid."""
    row_count, trials, shape, scale, target, floor, lapse_rate, correlation = DESIGNS[name]
    rng = create_rng(f"fit {name}", seed)
    levels, center = np.linspace(0, 1, row_count), rng.uniform(0.35, 0.65)
    lower = floor or lapse_rate
    rise = 1 - lapse_rate - lower
    rates = lower + rise * np.array([shape((level - center) / scale) for level in levels])
    if correlation:
        concentration = 1 / correlation - 1
        rates = rng.beta(rates * concentration, (1 - rates) * concentration)
    rows = np.column_stack([levels, rng.binomial(trials, rates), np.full(row_count, trials)])

    def find_level(fraction):
        return center + scale * find_root(lambda u: shape(u) - fraction, -20, 20)

    threshold = find_level((target - lower) / rise)
    return rows, [threshold] * 3 + [find_level((target - floor) / (1 - floor))]


def format_scores(name, scores):
    """Format the `score_fits` of many tables. A missing interval counts as infinitely long."""
    cells = []
    for covered, ratios, cpu_times in np.transpose(scores, (1, 2, 0)):
        error = covered.std() / np.sqrt(len(covered))
        ratio = np.median(np.where(np.isnan(ratios), np.inf, ratios))
        cpu_time = duration(np.median(cpu_times))
        cells.append(f"{covered.mean():.1%} ± {100 * error:.1f}, {ratio:.2f}, {cpu_time}")
    return name, len(scores), *cells


def report_simulated(run_count, experiment_type):
    scores = []

    def generate_rows():
        for name, design in DESIGNS.items():
            for seed in range(run_count):
                rows, truths = simulate_table(name, seed)
                fits = fit_table(rows, design.target, design.floor, experiment_type)
                scores.append(score_fits(fits, truths))
            yield format_scores(name, scores[-run_count:])
        yield format_scores("pooled", scores)

    print("Each cell: coverage, median length over psignifit's, median CPU time.")
    table(("Design", "Tables", *METHODS), generate_rows())
    *coverages, reference = np.array(scores)[:, :, 0].T
    print("\nPooled coverage minus psignifit's, in points, with the paired standard error:")
    for method, differences in zip(METHODS, 100 * (coverages - reference), strict=False):
        print(f"{method}: {differences.mean():+.1f} ± {differences.std() / len(scores) ** 0.5:.1f}")


def report_measured(directory, run_count, experiment_type):
    detector = load(directory / "gaps_scurves_32ch.csv")
    curves = {
        "beetles": (load(directory / "bliss_beetles.csv"), 0.5, 0),
        "psignifit_detection": (load(directory / "psignifit_detection.csv"), 0.75, 0.5),
        "psignifit_quest_log": (load(directory / "psignifit_quest_log.csv"), 0.75, 0.5),
    } | {f"channel {index}": (detector[detector[:, 0] == index, 1:], 0.5, 0) for index in CHANNELS}

    def format_intervals(name):
        fits = fit_table(*curves[name], experiment_type)
        cells = [
            f"{interval[0]:.5g} to {interval[1]:.5g}, "
            f"{get_length(interval) / get_length(fits[-1][0]):.2f}, {duration(cpu_time)}"
            if interval
            else "no interval"
            for interval, cpu_time in fits
        ]
        return name, len(curves[name][0]), *cells

    def resample_curve(name):
        rows, target, floor = curves[name]
        levels, success_counts, trials = rows.T
        rates, scores = success_counts / trials, []
        (truth,) = crossings(levels, rates, target)
        for seed in range(run_count):
            counts = create_rng(f"fit {name}", seed).binomial(trials.astype(int), rates)
            resampled = np.column_stack([levels, counts, trials])
            fits = fit_table(resampled, target, floor, experiment_type)
            scores.append(score_fits(fits, [truth] * len(METHODS)))
        return format_scores(name, scores)

    print("Each cell: interval, length over psignifit's, CPU time.")
    table(("Curve", "Rows", *METHODS), map(format_intervals, curves))
    print("\nEach cell: coverage of the interpolated crossing, median length ratio, CPU time.")
    names = "beetles", "psignifit_detection"
    table(("Resampled curve", "Tables", *METHODS), map(resample_curve, names))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--runs", type=int, default=30, help="tables for each design or curve")
    parser.add_argument(
        "--experiment-type", choices=("equal asymptote", "yes/no"), default="equal asymptote"
    )
    arguments = parser.parse_args()
    if arguments.directory:
        report_measured(arguments.directory, arguments.runs, arguments.experiment_type)
    else:
        report_simulated(arguments.runs, arguments.experiment_type)
