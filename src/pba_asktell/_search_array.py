"""`SearchArray`: a threshold for each of many channels. It checks, records and passes on."""

from collections.abc import Sequence
from copy import copy
from operator import length_hint
from os import PathLike
from typing import Any

import numpy as np

from ._array_result import ArrayResult
from ._base import BaseSearch, build_no_ask_error
from ._checks import Column
from ._config import StoppingRule
from ._errors import Skip
from ._journal.array_schema import ArraySchema
from ._policy.array.engine import ArrayEngine
from ._reading import Reading
from ._rounds import ArrayEntry, Exclusion, Round, Rounds, to_numeric_array

_MAX_SCAN_LENGTH = 1_000_000  # rounds


class SearchArray(BaseSearch[ArrayEngine, ArrayResult]):
    """Find the threshold of every channel of an array, a round of readings at a time.

    A round has one reading for each measured channel. The channels share what they learn of the
    response, so each needs fewer readings than a `Search`. A refused call changes nothing.

    Parameters
    ----------
    shape : int or sequence of int
        The shape of the array of channels, and of every level, answer, mask and result field.
    lo, hi : float
        The range of levels, the same for every channel.
    shared_level : bool
        Whether one source drives every channel, so that `ask` returns a single level.
    pool : bool
        Whether the prior over response curves is learned from the other channels.
    journal : path, optional
        A file that records every round, from which `load` restores the search.
    resume : bool
        Whether to continue `journal` if it exists.
    **options
        The options of `Search` for yes/no answers and counts, the same for every channel:
        `target`, `increasing`, `floor`, `ceiling`, `width`, `independent_trials`, `step`, `levels`,
        `scale`, `tol`, `rtol`, `confidence`, `max_readings` (in rounds), `limits`, `width_rtol`.
        Also `metadata`.

    Examples
    --------
    >>> thresholds = np.array([30.5, 61.5])
    >>> chip = SearchArray(2, 0, 100, step=1)
    >>> while not chip.done:
    ...     chip.tell(chip.ask() > thresholds)
    >>> chip.result().level_above
    array([31., 62.])
    """

    _schema_type = ArraySchema
    _schema: ArraySchema

    def __init__(
        self,
        shape: int | Sequence[int],
        lo: float,
        hi: float,
        *,
        shared_level: bool = False,
        pool: bool = True,
        journal: str | PathLike[str] | None = None,
        resume: bool = False,
        **options: Any,
    ) -> None:
        self._check_option_names(options, "SearchArray")
        layout = {"shape": shape, "shared_level": shared_level, "pool": pool}
        self._open(options | layout | {"lo": lo, "hi": hi, "journal": journal, "resume": resume})

    def _create_engine(self, rule: StoppingRule, entries: Sequence[ArrayEntry]) -> ArrayEngine:
        return ArrayEngine(self._settings, self._axis, self._schema.layout, rule, entries)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._schema.layout.shape

    # Asking

    @property
    def pending(self) -> Any:
        """The open ask, or None."""
        return copy(self._log.pending)

    def ask(self) -> Any:
        """A level for every channel, or the one that they share. It is repeated until a `tell`."""
        if self._log.pending is None:  # It is not written: a loaded search asks the same again.
            self._log.pending = self._query_engine(ArrayEngine.select_level)
        return self.pending

    @property
    def active(self) -> Column:
        """A mask of the channels that are still searching."""
        return self._query_engine(ArrayEngine.get_active_mask).reshape(self.shape)

    # Telling

    def tell(self, z: Any, *, x: Any = None, trials: Any = 1, where: Any = None) -> None:
        """Record a round: `z` true answers in `trials`, at the levels `x` or else the open ask.

        `where` marks the channels that were measured: the active ones by default, or all if none.
        """
        if isinstance(z, Reading):
            if (x is not None and z.x is not None) or np.any(trials != 1):
                raise TypeError("give x and trials once: in the Reading, or beside a plain z")
            z, x, trials = z.z, x if z.x is None else z.x, z.trials
        if x is None and (x := self._log.pending) is None:
            raise build_no_ask_error("name_level")
        if where is None:
            where = self._query_engine(ArrayEngine.get_default_mask).reshape(self.shape)
        round_index = self._query_engine(lambda engine: engine.round_count)
        self._append(self._schema.parser.parse(round_index, z, x, trials, where))

    def exclude(self, mask: Any) -> None:
        """Stop searching the channels where `mask` is true, so that they no longer delay `done`.

        `mask` is an array of bools that broadcasts to the shape. An open ask stays open.
        """
        bits, pending = np.packbits(self._schema.parser.parse_mask("mask", mask)), self._log.pending
        self._append(Exclusion(bits))
        self._log.pending = pending

    def _append(self, entry: Round | Exclusion) -> None:
        engine = self._take_engine()
        self._log.append(entry)
        engine.extend([entry])
        self._log.cache = engine

    def tell_many(self, z: Any, *, x: Any = None, trials: Any = 1) -> None:
        """Record a scan of every channel, or another array's `history`: all of it or none.

        The first axis of `z` is the round. `x` has a level, or an array of them, for each round.
        """
        parse = self._schema.parser.parse
        scan = self._parse_scan(z, x, trials)
        entries = [
            parse(number, each.z, each.x, each.trials, True) for number, each in enumerate(scan)
        ]
        if entries:
            entries[-1] = entries[-1]._replace(ends_scan=True)
            engine = self._take_engine()
            self._log.extend(entries)
            engine.extend(entries)
            self._log.cache = engine

    def _parse_scan(self, z: Any, x: Any, trials: Any) -> Sequence[Reading]:
        if isinstance(z, Sequence) and all(isinstance(each, Reading) for each in z[:1]):
            if len(z) and (x is not None or np.any(trials != 1)):
                raise TypeError("x and trials must be left out when z holds Readings")
            return z
        if x is None:
            raise TypeError("x must give the level of each round, unless z holds Readings")
        for name, given in ("z", z), ("x", x), ("trials", trials):
            if np.iterable(given) and (length := length_hint(given)) > _MAX_SCAN_LENGTH:
                raise ValueError(
                    f"{name} must have at most {_MAX_SCAN_LENGTH:,} rounds, got {length:,}: "
                    "sum the readings of each level, and pass trials"
                )
        if isinstance(z, list | tuple) and any(map(np.ma.is_masked, z)):
            z = np.ma.stack(z)
        z, x, trials = (
            to_numeric_array("z", z),
            to_numeric_array("x", x),
            to_numeric_array("trials", trials),
        )
        if z.ndim != 1 + len(self.shape) or any(
            length not in (1, expected)
            for length, expected in zip(z.shape[1:], self.shape, strict=True)
        ):
            hint = ": try numpy.moveaxis(z, -1, 0)" if z.shape[:-1] == self.shape else ""
            raise ValueError(
                f"z must have the rounds first and then the shape {self.shape}, "
                f"got shape {z.shape}{hint}"
            )
        columns = []
        for name, values in (("x", x), ("trials", trials)):
            if values.ndim and len(values) not in (1, len(z)):
                raise ValueError(
                    f"{name} must have an entry for each of {len(z)} rounds, "
                    f"got shape {values.shape}"
                )
            each = values if values.ndim else values[None]
            columns.append(list(each) * (len(z) if len(each) == 1 else 1))
        return [Reading(a, x=level, trials=n) for a, level, n in zip(z, *columns, strict=True)]

    def _record_answer(self, level: Any, answer: Any) -> None:
        if isinstance(answer, Skip):
            raise TypeError(
                "a SearchArray cannot skip a round: mask the channels that could not be measured "
                "in a numpy.ma array, or list the levels that can be set"
            ) from answer
        has_level = isinstance(answer, Reading) and answer.x is not None
        self.tell(answer, x=None if has_level else level)

    # Looking

    @property
    def history(self) -> Sequence[Reading]:
        """The rounds so far, each a `Reading` of masked arrays."""
        return Rounds(self._log.entries, self._schema.layout)

    def __repr__(self) -> str:
        return f"<SearchArray {self.shape}, {self._settings}: {self.result().summary()}>"
