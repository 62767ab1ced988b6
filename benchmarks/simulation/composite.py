"""Windows, and several targets on one response."""

import math
from functools import partial
from time import process_time

import numpy as np

import pba_asktell  # The classes are looked up on use, since older commits lack them.
from pba_asktell import Search, run

from .case import Case, Outcome, contains, create_rng, get_length
from .devices import build_oracle
from .shapes import gumbel, logistic, normal, normal_quantile


def compute_window_rate(lower, upper, sigma, stray_rate, x):
    rate = normal((x - lower) / sigma) * normal((upper - x) / sigma)
    return stray_rate + (1 - 2 * stray_rate) * rate


def compute_edge_information(compute_rate, tap_count):
    """Return the Fisher information on one edge, of a sweep with one trial at each tap."""
    rates, shifted = (np.array([compute_rate(x + d) for x in range(tap_count)]) for d in (0, 1e-4))
    return 0.5 * (((shifted - rates) / 1e-4) ** 2 / (rates * (1 - rates))).sum()


def run_window(tap_count, oracle, **options):
    start = process_time()
    result = run(pba_asktell.WindowSearch(0, tap_count - 1, step=1, **options), oracle)
    return result, result.n_readings, str(result.status), process_time() - start


def run_noisy_window(tap_count, opening, sigma, stray_rate, trials, seed, **options):
    """`sweep_percent` is the trials over those that an efficient fit of a sweep needs.

    Both have the same mean squared error of the center. The sweep's is its Cramer-Rao bound.
    """
    rng = create_rng(f"window {tap_count} {opening} {sigma}", seed)
    lower = rng.uniform(4 * sigma + 1, tap_count - opening - 4 * sigma - 2)
    compute_rate = partial(compute_window_rate, lower, lower + opening, sigma, stray_rate)
    result, *figures = run_window(tap_count, build_oracle(rng, compute_rate, trials), **options)
    center, length = lower + 0.5 * opening, get_length(result.center_interval)
    outcome = Outcome(contains(result.center_interval, center), length, *figures)
    outcome.metrics["opening_covered"] = contains(result.opening_interval, opening)
    outcome.metrics["converged"] = result.converged
    if result.center is not None:
        outcome.length /= 2 * result.lower.tolerance
        information = compute_edge_information(compute_rate, tap_count)
        sweep_trials = tap_count / (2 * information * (result.center - center) ** 2)
        outcome.metrics["sweep_percent"] = 100 * result.n_trials / sweep_trials
    return outcome


def run_clean_window(tap_count, opening, seed):
    first = 1 + seed % (tap_count - opening - 1)
    result, *figures = run_window(tap_count, lambda x: first <= x < first + opening)
    edges = result.lower.level_above, result.upper.level_below
    return Outcome(edges == (first, first + opening - 1), math.nan, *figures)


def run_no_window(tap_count, stray_rate, seed):
    oracle = build_oracle(create_rng(f"no window {tap_count}", seed), lambda x: stray_rate)
    result, *figures = run_window(tap_count, oracle)
    return Outcome(result.status == "not_found", math.nan, *figures)


def run_two_windows(seed):
    """It is right to report either window, or that there are two, but not one that spans both."""
    rng = create_rng("two windows", seed)
    bounds = (rng.integers(4, 20, 4).cumsum() + 0.5).reshape(2, 2)
    result, *figures = run_window(
        96, lambda x: any(a < x < b for a, b in bounds) != (rng.random() < 0.01)
    )
    is_flagged = result.status == "inconsistent"
    is_right = is_flagged or any(contains(result.center_interval, c) for c in bounds.mean(axis=1))
    fails = result.center is not None and not any(a <= result.center <= b for a, b in bounds)
    return Outcome(
        is_right, math.nan, *figures, metrics={"flagged": is_flagged, "center_fails": fails}
    )


WINDOWS = [
    Case("windows", "11 in 96", partial(run_clean_window, 96, 11), "no noise"),
    *(
        Case("windows", name, partial(run_noisy_window, *device, **options), subgroup)
        for subgroup, name, device, options in [
            ("noisy edges", "30 in 96, sigma 1", (96, 30, 1.0, 0.01, 1), {}),
            ("noisy edges", "11 in 96, sigma 0.5", (96, 11, 0.5, 0.01, 1), {}),
            ("noisy edges", "120 in 512, sigma 3", (512, 120, 3.0, 0.01, 1), {"tol": 1}),
            ("noisy edges", "40 in 512, sigma 2", (512, 40, 2.0, 0.01, 1), {"tol": 1}),
            ("harder", "120 in 512, counts of 20", (512, 120, 3.0, 0.01, 20), {"tol": 1}),
            ("harder", "20 in 512, sigma 3", (512, 20, 3.0, 0.01, 1), {"tol": 1.5}),
            ("harder", "30 in 96, 10% stray", (96, 30, 0.5, 0.1, 1), {}),
        ]
    ),
    Case("windows", "1% stray in 96", partial(run_no_window, 96, 0.01), "no window"),
    Case("windows", "5% stray in 512", partial(run_no_window, 512, 0.05), "no window"),
    Case("windows", "two windows", run_two_windows, "two windows"),
]


def run_targets(response, invert, tol, trials, seed, targets=(0.1, 0.5, 0.9), *, compares=True):
    """A run is covered at its median target. `separate_ratio` compares with a search for each."""
    rng = create_rng(f"targets {response.__name__} {tol} {trials}", seed)
    center, scale, options = rng.uniform(1, 2), 0.004, {"tol": tol, "max_readings": 5000}
    oracle = build_oracle(rng, lambda x: response((x - center) / scale), trials)
    start = process_time()
    results = run(pba_asktell.MultiTargetSearch(0, 3.3, targets=targets, **options), oracle)
    cpu_time, result = process_time() - start, results[targets[len(targets) // 2]]
    covered = [contains(results[t].interval, center + scale * invert(t)) for t in targets]
    length = get_length(result.interval) / (2 * result.tolerance)
    outcome = Outcome(
        covered[len(targets) // 2], length, result.n_readings, result.status, cpu_time
    )
    outcome.metrics = {"first_covered": covered[0], "last_covered": covered[-1]}
    if compares:
        count = sum(run(Search(0, 3.3, target=t, **options), oracle).n_readings for t in targets)
        outcome.metrics |= {"separate_readings": count, "separate_ratio": result.n_readings / count}
    return outcome


TARGETS = [
    Case("targets", name, partial(run_targets, *arguments))
    for name, arguments in {
        "normal": (normal, normal_quantile, 0.002, 1),
        "normal, default tolerance": (normal, normal_quantile, None, 1),
        "logistic": (logistic, lambda p: math.log(p / (1 - p)), 0.003, 1),
        "skewed": (gumbel, lambda p: math.log(-math.log2(1 - p)), 0.002, 1),
        "normal, counts of 50": (normal, normal_quantile, 0.0005, 50),
    }.items()
]
