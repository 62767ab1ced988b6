"""Overlap slow measurements, on asyncio or trio. Nothing here starts an event loop."""

from ._instrument import Instrument
from ._runners import RunErrors, as_completed, run, run_all

__all__ = ["Instrument", "RunErrors", "as_completed", "run", "run_all"]
