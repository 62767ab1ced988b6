"""A search as a Bluesky plan."""

import json
from collections.abc import Callable, Generator, Mapping, Sequence
from reprlib import repr as brief
from typing import Any

from .. import _checks as check
from .._channel import ChannelSearch
from .._reading import Answer
from .._runner import Driver

check.import_extra("bluesky", "bluesky")

from bluesky import plan_stubs, preprocessors
from bluesky.protocols import Movable, Readable
from bluesky.utils import Msg, get_hinted_fields, single_gen

__all__ = ["search_plan"]

type Plan[T] = Generator[Msg, Any, T]
type DeviceReading = dict[str, dict[str, Any]]

_MAX_ATTEMPT_COUNT = 3


def search_plan[R](
    search: ChannelSearch[Any, R],
    detectors: Sequence[Any],
    motor: Any,
    get_answer: Callable[[DeviceReading], Answer],
    *,
    md: Mapping[str, Any] | None = None,
) -> Plan[R]:
    """Move `motor` to each level that `search` asks for and read `detectors`, in one run.

    Parameters
    ----------
    search : Search, MultiTargetSearch or WindowSearch
        The search, which may already have readings.
    detectors : sequence of Readable
        They are triggered and read at each level.
    motor : Movable and Readable
        It is set to each level, and read with the detectors.
    get_answer : callable
        Takes `{field: {"value": ..., "timestamp": ...}}` for the detectors and the motor. It
        returns an answer or a `Reading`, or raises `Skip`. The level that is recorded is the
        setpoint, unless the `Reading` has an `x`.
    md : mapping, optional
        Metadata for the start document. It overrides the plan's own.

    Returns
    -------
    Result
        The result of `search`, as the value of `yield from` or the RunEngine's `plan_result`.
    """
    _check_arguments(search, detectors, motor, get_answer, md)
    recorder = _EventRecorder()

    def run_search() -> Plan[None]:
        driver = Driver(search)
        while (level := driver.level) is not None:
            reading = yield from _measure_level(detectors, motor, level, recorder)
            driver.call_oracle(get_answer, reading)

    metadata = _build_metadata(search, detectors, motor, get_answer, md or {})
    plan = preprocessors.run_wrapper(run_search(), md=metadata)
    plan = preprocessors.stage_wrapper(plan, [*detectors, motor])
    yield from preprocessors.subs_wrapper(plan, recorder)
    return search.result()


def _check_arguments(
    search: object, detectors: object, motor: object, get_answer: object, md: object
) -> None:
    if not isinstance(search, ChannelSearch):
        raise TypeError(f"search must be a search on one channel, got {brief(search)}")
    if not isinstance(detectors, Sequence) or not all(isinstance(d, Readable) for d in detectors):
        raise TypeError(f"detectors must be a list of readable devices, got {brief(detectors)}")
    if not (isinstance(motor, Movable) and isinstance(motor, Readable)):
        raise TypeError(f"motor must be a movable and readable device, got {brief(motor)}")
    check.function("get_answer", get_answer)
    if check.is_async(get_answer):
        raise TypeError("get_answer must be a synchronous function: nothing awaits it")
    if md is not None and not isinstance(md, Mapping):
        raise TypeError(f"md must be a mapping, got {brief(md)}")


def _build_metadata(
    search: ChannelSearch[Any, Any],
    detectors: Sequence[Any],
    motor: Any,
    get_answer: object,
    md: Mapping[str, Any],
) -> dict[str, Any]:
    fields = get_hinted_fields(motor)
    hints = {"dimensions": [(fields, "primary")]} if fields else {}
    return {
        "plan_name": "search_plan",
        "detectors": [detector.name for detector in detectors],
        "motors": [motor.name],
        "plan_args": {
            # As text, because a document refuses some keys that JSON allows, such as "a.b".
            "search": json.dumps(search.to_dict()["header"]),
            "detectors": [repr(detector) for detector in detectors],
            "motor": repr(motor),
            "get_answer": repr(get_answer),
        },
        "initial_reading_count": len(search.history),
        **md,
        "hints": hints | dict(md.get("hints", {})),
    }


class _EventRecorder:
    """A callback that keeps the latest event of the primary stream."""

    def __init__(self) -> None:
        self.event: dict[str, Any] | None = None
        self._descriptor_ids: set[str] = set()

    def __call__(self, name: str, document: dict[str, Any]) -> None:
        if name == "descriptor" and document.get("name") == "primary":
            self._descriptor_ids.add(document["uid"])
        elif name == "event" and document["descriptor"] in self._descriptor_ids:
            self.event = document


def _measure_level(
    detectors: Sequence[Any], motor: Any, level: Any, recorder: _EventRecorder
) -> Plan[DeviceReading]:
    """Save one event at `level`, and return the reading that it holds."""
    recorder.event = None
    # A pause can cancel the read of a detector that is not rewindable, and then nothing is saved.
    for _ in range(_MAX_ATTEMPT_COUNT):
        # A plain generator, since `throw` on Bluesky's `Plan` raises a DeprecationWarning.
        step = iter(plan_stubs.one_1d_step(detectors, motor, level))
        reading = yield from preprocessors.plan_mutator(step, _prevent_repeated_save)
        if (event := recorder.event) is None:
            continue
        if reading and {key: reading[key]["timestamp"] for key in reading} == event["timestamps"]:
            return dict(reading)
        # After a pause the RunEngine measures again, but gives the plan the earlier response.
        return {
            key: {"value": value, "timestamp": event["timestamps"][key]}
            for key, value in event["data"].items()
        }
    raise RuntimeError(f"no event was saved at x={level!r}: search_plan needs a RunEngine")


def _prevent_repeated_save(message: Msg) -> tuple[Plan[Any] | None, None]:
    """A pause between `save` and the next checkpoint would otherwise emit the event again."""
    if message.command != "save":
        return None, None
    return preprocessors.rewindable_wrapper(single_gen(message), False), None
