"""What the benchmarks share: timers, a process pool and a table printer."""

import gc
import multiprocessing
import os
from time import perf_counter


def advance(search, oracle, count):
    for _ in range(count):
        search.done  # noqa: B018
        search.tell(oracle(search.ask()))


def seconds(action):
    gc.collect()
    start = perf_counter()
    action()
    return perf_counter() - start


def fastest(*measures, repeats=7):
    """The least that each measure returns. They take turns, so that all meet the same load."""
    rounds = [[measure() for measure in measures] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def on_all_cores(function, cases):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool() as pool:
        return pool.starmap(function, cases, chunksize=len(cases) // 100 + 1)


def table(heading, rows):
    """Print Markdown, a row at a time."""
    print(f"\n| {' | '.join(heading)} |\n|{'---|' * len(heading)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def duration(time):
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if time >= size or unit == "us":
            return f"{time / size:.3g} {unit}" if time / size < 999 else f"{time / size:.0f} {unit}"
