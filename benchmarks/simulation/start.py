"""`start`, on a device with 2% wrong answers whose threshold is about 100 times the start."""

import math
from functools import partial

from .case import Case, create_rng, run_search, score_result
from .devices import build_oracle
from .shapes import normal


def run_from_start(sigma, options, seed):
    """`sigma` is relative to the threshold. `exceeded` is a level above 4 times the threshold."""
    rng = create_rng(f"start {sigma}", seed)
    threshold = 100 * 2 ** rng.uniform(-0.5, 0.5)

    def compute_rate(x):
        return 0.02 + 0.96 * normal(math.log(max(x, 1e-9) / threshold) / sigma)

    search, result, cpu_time = run_search(options, build_oracle(rng, compute_rate))
    outcome = score_result(result, threshold, cpu_time)
    outcome.metrics["exceeded"] = max(reading.x for reading in search.history) > 4 * threshold
    return outcome


LOG_RANGE = {"lo": 1, "hi": 1e9, "scale": "log", "rtol": 0.04}
START = [
    Case("start", f"{name}, {subgroup}", partial(run_from_start, sigma, options | start), subgroup)
    for subgroup, start in {"start=1": {"start": 1}, "no start": {}}.items()
    for name, sigma, options in [
        ("step", 1e-6, LOG_RANGE),
        ("smooth", 0.15, LOG_RANGE),
        ("smooth, linear", 0.1, {"lo": 0, "hi": 1000, "tol": 3}),
    ]
]
