"""Simulated devices and named cases, for the tests and the benchmarks.

`GROUPS["smooth"]["logistic"].run(seed)` runs one search and returns its `Outcome`. To add a group,
add its cases to `CASES`.
"""

from . import (
    changes,
    composite,
    decisions,
    declarations,
    faults,
    hard,
    held_out,
    mixtures,
    roots,
    start,
    tables,
    thresholds,
)
from .case import Case, Outcome

__all__ = ["CASES", "GROUPS", "Case", "Outcome"]

CASES = [
    *thresholds.STEPS,
    *thresholds.SMOOTH,
    *held_out.HELD_OUT,
    *thresholds.IRREGULAR,
    *thresholds.COUNTS,
    *tables.TABLES,
    *declarations.DECLARED,
    *decisions.LIMITS,
    *decisions.MOVE_COSTS,
    *faults.FAULTS,
    *hard.HARD,
    *mixtures.MIXTURES,
    *declarations.KNOWN,
    *roots.ROOTS,
    *changes.CHANGES,
    *declarations.PARAMETERS,
    *hard.STOPPING,
    *composite.WINDOWS,
    *composite.TARGETS,
    *start.START,
]
GROUPS = {
    group: {case.name: case for case in CASES if case.group == group}
    for group in dict.fromkeys(case.group for case in CASES)
}
