"""The time of a reading with several thresholds, beside that of a `Search` for each of them."""

from functools import partial
from time import process_time

import numpy as np

from pba_asktell import MultiTargetSearch, Search, WindowSearch, run

from interfaces import run_aio
from simulation.devices import build_oracle
from simulation.shapes import normal
from timing import duration, table

TARGETS, SEED_COUNT = (0.1, 0.5, 0.9), 8


def run_loop(search, oracle):
    while not search.done:
        search.tell(oracle(search.ask()))


def define_targets(hi, trials, tol):
    """Return the search, the separate searches, the response and the trials of a reading."""
    separate = [partial(Search, 0, hi, target=target, tol=tol) for target in TARGETS]
    create = partial(MultiTargetSearch, 0, hi, targets=TARGETS, tol=tol)
    return create, separate, lambda x: normal((x - 0.37 * hi) / 2), trials


def define_window(hi, compute_rate, **options):
    lower, middle, upper = (hi // 10 * n for n in (3, 4, 5))
    separate = [
        partial(Search, 0, middle, step=1, **options),
        partial(Search, middle, hi, step=1, increasing=False, **options),
    ]
    create = partial(WindowSearch, 0, hi, step=1, **options)
    return create, separate, lambda x: compute_rate(min(x - lower, upper - x) + 0.3), 1


WORKLOADS = {
    "Three targets": define_targets(1000, 1, 1),
    "Three targets, counts of 50": define_targets(1000, 50, 0.25),
    "Window, 96 taps": define_window(95, lambda depth: normal(depth / 0.7)),
    "Window, a million taps": define_window(10**6, lambda depth: normal(depth / 2), tol=1),
    "Window, `p=0.9`": define_window(511, lambda depth: 0.9 if depth > 0 else 0.1, p=0.9),
}


def measure_reading_time(create, compute_rate, trials, drive):
    start, reading_count = process_time(), 0
    for seed in range(SEED_COUNT):
        drive(search := create(), build_oracle(np.random.default_rng(seed), compute_rate, trials))
        reading_count += len(search.history)
    return (process_time() - start) / reading_count


def generate_rows():
    for name, (create, separate, *device) in WORKLOADS.items():
        measure_reading_time(create, *device, run)  # Imports and cached tables are not timed.
        cells = []
        for drive in run_loop, run, run_aio:
            own, *others = (measure_reading_time(c, *device, drive) for c in (create, *separate))
            cells.append(f"{duration(own)}, {own / sum(others):.2f}")
        yield name, *cells


if __name__ == "__main__":
    table(("A reading, and its ratio", "`ask` and `tell`", "`run`", "`aio.run`"), generate_rows())
