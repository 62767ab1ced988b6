"""Find where a noisy yes/no measurement flips. The async runners are in `pba_asktell.aio`."""

from ._errors import ContradictionError, JournalError, OutOfTurnError, PBAError, Skip
from ._plot import plot
from ._reading import Reading
from ._result import Reason, Result, Status
from ._runner import run
from ._search import Search
lazy from ._search_array import SearchArray
lazy from ._search_targets import MultiTargetSearch
lazy from ._search_window import WindowSearch

__all__ = [
    "ContradictionError",
    "JournalError",
    "MultiTargetSearch",
    "OutOfTurnError",
    "PBAError",
    "Reading",
    "Reason",
    "Result",
    "Search",
    "SearchArray",
    "Skip",
    "Status",
    "WindowSearch",
    "plot",
    "run",
]
