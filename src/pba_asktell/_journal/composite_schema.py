"""The settings of the searches for several thresholds. Their records are those of a `Search`."""

from dataclasses import replace
from typing import Any, Self

from .. import _checks as check
from .._checks import Number
from .._config import Settings, StoppingRule, parse_settings
from .._words import option, setting
from .schema import Record, Schema

MAX_TARGET_COUNT = 100
_MIN_OPENING_FRACTION = 1e-5  # of the range. The scan has two levels for each opening.


def _refuse_options(search_name: str, fields: Record, reasons: dict[str, str]) -> None:
    for name, reason in reasons.items():
        if fields.get(name) is not None:
            raise ValueError(f"{search_name} does not take {option(name)}: {reason}")


class TargetsSchema(Schema):
    """`settings` are those of the median target."""

    own_fields = ("targets",)

    def __init__(self, settings: Settings, targets: tuple[Number, ...]) -> None:
        super().__init__(replace(settings, target=sorted(targets)[len(targets) // 2]))
        self.targets = targets

    @classmethod
    def from_fields(cls, fields: Record) -> Self:
        reasons = dict.fromkeys(("p", "rates"), "a step has the same threshold at every target")
        reasons["target"] = "list it in targets"
        _refuse_options("a search for several targets", fields, reasons)
        rest = dict(fields)
        targets = _parse_targets(rest.pop("targets", None))
        # The targets between the extremes are valid if these are.
        settings, _ = (parse_settings(**rest | {"target": t}) for t in (min(targets), max(targets)))
        return cls(settings, targets)

    def get_fields(self) -> Record:
        return super().get_fields() | {"target": None, "targets": list(self.targets)}


def _parse_targets(given: Any) -> tuple[Number, ...]:
    targets = check.numbers(option("targets"), given)
    if not 1 <= len(targets) <= MAX_TARGET_COUNT:
        raise ValueError(
            f"{option('targets')} must have 1 to {MAX_TARGET_COUNT} entries, got {len(targets):,}"
        )
    if len(set(targets)) < len(targets):
        raise ValueError(f"{option('targets')} must be distinct, got {list(targets)}")
    return targets


class WindowSchema(Schema):
    """`settings` are those of the lower edge, over the whole range."""

    own_fields = ("min_opening",)

    def __init__(self, settings: Settings, min_opening: Any) -> None:
        super().__init__(settings)
        self.min_opening = None
        if min_opening is not None:
            self.min_opening = check.number(option("min_opening"), min_opening)
            span = (self.axis.end - self.axis.start) / settings.width_unit
            if not _MIN_OPENING_FRACTION * span <= self.min_opening <= span:
                raise ValueError(
                    f"{option('min_opening')} must be from {_MIN_OPENING_FRACTION * span:.3g} to "
                    f"the range, {span:.6g}{' decades' * self.axis.logarithmic}, got {min_opening}"
                )

    @classmethod
    def from_fields(cls, fields: Record) -> Self:
        rest = dict(fields)
        min_opening = rest.pop("min_opening", None)
        reason = f"a prior or weights describe one threshold, so give {option('start')} instead"
        _refuse_options("a window search", rest, {"prior": reason})
        if (increasing := rest.get("increasing", True)) is not True:
            raise ValueError(
                f"a window search does not take {setting('increasing', increasing)}: "
                "true answers lie inside the window, so negate them if they lie outside"
            )
        # Here `width=0` declares sharp edges, and not a search for any change.
        rest["target"] = parse_settings(**rest | {"width": None}).target
        return cls(parse_settings(**rest), min_opening)

    def check_rule(self, rule: StoppingRule) -> None:
        super().check_rule(rule)
        reasons = {"limits": "compare the intervals of its result with them"}
        _refuse_options("a window search", {"limits": rule.limits}, reasons)

    def get_fields(self) -> Record:
        return super().get_fields() | {"min_opening": self.min_opening}
