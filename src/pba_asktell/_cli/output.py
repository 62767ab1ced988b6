"""Results, errors, the progress line and exit codes."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO, TextIOWrapper
from itertools import pairwise
from typing import Any, TextIO

from .._base import SearchInternals
from .._channel import ChannelSearch
from .._composite_result import ChannelResult, TargetResults, get_threshold_results, summarize
from .._errors import PBAError
from .._result import Result

EXIT_FOUND, EXIT_NOT_FOUND, EXIT_ERROR, EXIT_INTERRUPTED = 0, 1, 2, 130
REPORTED_ERRORS = PBAError, OSError, ValueError, TypeError, ImportError, MemoryError
RESUME_HINT = ". To resume, run the same command with --resume"


def configure_stdout() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def format_result(result: ChannelResult, as_json: bool) -> str:
    if as_json and isinstance(result, TargetResults):
        return json.dumps([{"group": {}, "target": t, **r.to_dict()} for t, r in result.items()])
    return json.dumps(result.to_dict()) if as_json else str(result)


def get_exit_code(search: ChannelSearch[Any, Any]) -> int:
    rates = (reading.z / reading.trials for reading in search.history)
    is_discrete = SearchInternals(search).axis.levels is not None
    results = get_threshold_results(search.result())
    is_found = are_thresholds_found(results, is_discrete, rates, is_done=search.done)
    return EXIT_FOUND if is_found else EXIT_NOT_FOUND


def are_thresholds_found(
    results: list[Result], is_discrete: bool, rates: Iterable[float], *, is_done: bool
) -> bool:
    """`rates` has the mean answer of each reading."""
    if is_discrete:
        has_crossing = all(result.level_above is not None for result in results)
    else:
        has_crossing = any(first != second for first, second in pairwise(rates))
    return all(result.x is not None for result in results) and (has_crossing or not is_done)


def save_figure(figure: Any, path: str) -> None:
    image = BytesIO()  # in memory, so that a failure leaves no file
    image_format = os.path.splitext(path)[1][1:].lower() or "png"
    try:
        figure.savefig(image, format=image_format)
    except (RuntimeError, ValueError, KeyError) as error:  # It may need LaTeX, or a codec.
        raise ValueError(f"{path} cannot be drawn: try .png, .svg or .pdf ({error})") from None
    with open(path, "wb") as file:
        file.write(image.getvalue())


def print_output(text: str) -> None:
    """Print `text`, or raise `OSError`. For a command that has no other effect."""
    _write_stream(sys.stdout, text + "\n")


def print_result(text: str) -> None:
    """Print `text` without raising: a retry of a recorded step would record it twice."""
    try:
        print_output(text)
    except OSError as error:
        print_error(
            f"the work is done, but standard output failed ({format_error(error)}):\n{text}"
        )


def print_error(message: str) -> None:
    write_stderr(f"pba-asktell: {message}\n")


def write_stderr(text: str) -> None:
    with suppress(OSError):
        _write_stream(sys.stderr, text)


def _write_stream(stream: TextIO | None, text: str) -> None:
    if stream is None:
        return
    try:
        stream.write(text)
        stream.flush()
    except OSError:  # Python would flush it again at exit, and change the exit code to 120.
        with open(os.devnull, "w") as null_device:
            os.dup2(null_device.fileno(), stream.fileno())
        raise


def format_error(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for this input"
    if isinstance(error, OSError) and error.strerror:
        prefix = f"{error.filename}: " if error.filename else ""
        return prefix + error.strerror
    return " ".join(str(error).splitlines())


def _format_summary(search: ChannelSearch[Any, Any]) -> str:
    return summarize(search.result())


@contextmanager
def open_progress_line(
    format_line: Callable[[Any], str] = _format_summary,
) -> Iterator[Callable[[Any], None] | None]:
    """Yield a hook that displays `format_line(search)`, or None if stderr is not a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return
    try:
        yield lambda search: _overwrite_line(format_line(search))
    finally:
        _overwrite_line("")


def _overwrite_line(text: str) -> None:
    width = shutil.get_terminal_size().columns - 1
    write_stderr(f"\r{text:{width}.{width}}\r")
