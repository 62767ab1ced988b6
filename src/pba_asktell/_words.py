"""How messages spell an option or a call: as in Python, or as on the command line."""

from contextvars import ContextVar
from reprlib import repr as brief
from typing import Literal

type Action = Literal["ask", "name_level", "name_skip", "keep_readings", "find_window"]

_CALLS: dict[Action, str] = {
    "ask": "call ask()",
    "name_level": "tell(z, x=level)",
    "name_skip": "skip(level)",
    "keep_readings": "new.tell_many(old.history)",
    "find_window": "WindowSearch",
}


class Words:
    """Python's. The command line puts a subclass of its own in `vocabulary`."""

    def option(self, name: str) -> str:
        return name

    def setting(self, name: str, value: object) -> str:
        """Fits after "with", as in "search again with ..."."""
        return f"{name}={brief(value)}"

    def action(self, action: Action) -> str:
        return _CALLS[action]


vocabulary = ContextVar("vocabulary", default=Words())  # noqa: B039 (it has no state)


def option(name: str) -> str:
    return vocabulary.get().option(name)


def setting(name: str, value: object) -> str:
    return vocabulary.get().setting(name, value)


def action(name: Action) -> str:
    return vocabulary.get().action(name)
