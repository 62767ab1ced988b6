"""The `pba-asktell` command."""

import signal
import sys
from argparse import Namespace

from .._words import vocabulary
from .arguments import CommandWords, parse_arguments
from .commands import execute_run, execute_step
from .output import (
    EXIT_ERROR,
    EXIT_INTERRUPTED,
    REPORTED_ERRORS,
    configure_stdout,
    format_error,
    print_error,
)
lazy from .fit import execute_fit
lazy from .git import execute_git


def main(argv: list[str] | None = None) -> int:
    """Run the command line `argv`, by default `sys.argv[1:]`, and return its exit code."""
    configure_stdout()
    _reset_child_signal()
    token = vocabulary.set(CommandWords())
    try:
        return _dispatch_command(parse_arguments(sys.argv[1:] if argv is None else argv))
    except REPORTED_ERRORS as error:
        print_error(format_error(error))
        return EXIT_ERROR
    except KeyboardInterrupt:
        print_error("interrupted")
        return EXIT_INTERRUPTED
    finally:
        vocabulary.reset(token)


def _reset_child_signal() -> None:
    """While SIGCHLD is ignored, as it may be by inheritance, the kernel discards exit codes."""
    if sys.platform != "win32" and signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def _dispatch_command(arguments: Namespace) -> int:
    match arguments.name:
        case "run":
            return execute_run(arguments)
        case "git":
            return execute_git(arguments)
        case "fit":
            return execute_fit(arguments)
    return execute_step(arguments)
