"""The `fit` command, and its output."""

import json
from argparse import Namespace
from collections import defaultdict
from dataclasses import fields
from itertools import islice
from operator import truediv
from typing import Any

from .._result import Result, Status, effort, ending, findings, headline, rounded
from .arguments import get_search_options, get_table_options
from .fitting import GroupFit, fit_groups
from .output import (
    EXIT_FOUND,
    EXIT_NOT_FOUND,
    are_thresholds_found,
    format_result,
    print_error,
    print_output,
    save_figure,
)
from .parsing import read_labels
from .table_columns import TableOptions
from .tables import Table, read_table
lazy from .._plot.fit import MAX_PANEL_COUNT, FitPanel, plot_fits

_MAX_LISTED_GROUPS, _MAX_MESSAGE_COUNT = 5, 20  # in the text below a list


def execute_fit(arguments: Namespace) -> int:
    options, labels = get_search_options(arguments), None
    if "over" in options:
        labels = options["over"] = read_labels(options["over"])
    table_options = TableOptions(**get_table_options(arguments))
    table = read_table(arguments.table, table_options, "values" in options, labels)
    fits = fit_groups(list(table.groups.values()), arguments.bounds, options)
    if all(fit.error for fit in fits):
        raise ValueError(f"{arguments.table}: {fits[0].error}")
    if arguments.plot:
        _save_plot(table, fits, arguments.plot)
    is_list = bool(table.group_names) or len(fits[0].results) > 1
    if arguments.json:
        [result] = [None] if is_list else fits[0].results.values()
        print_output(format_result(result, True) if result else _format_json(table, fits))
        if arguments.skip_missing:
            print_error(table.notes[-1])
    else:
        lines = _format_list(table, fits) if is_list else _format_single(fits[0])
        print_output("\n".join([*lines, *table.notes]))
    return EXIT_FOUND if all(map(_is_found, fits)) else EXIT_NOT_FOUND


def _is_found(fit: GroupFit) -> bool:
    is_discrete = bool(fit.options.keys() & {"step", "levels", "over"})
    rates, results = (
        map(truediv, fit.readings.z, fit.readings.trials, strict=True),
        list(fit.results.values()),
    )
    return not fit.error and are_thresholds_found(results, is_discrete, rates, is_done=True)


def _format_json(table: Table, fits: list[GroupFit]) -> str:
    targets = next(list(fit.results) for fit in fits if fit.results)
    rows = []
    for key, fit in zip(table.groups, fits, strict=True):
        group = dict(zip(table.group_names, key, strict=True))
        for target in fit.results or targets:
            values = _build_error_fields(fit.error) if fit.error else fit.results[target].to_dict()
            rows.append({"group": group, "target": target, **values})
    return json.dumps(rows)


def _build_error_fields(message: str) -> dict[str, Any]:
    empty = dict.fromkeys(field.name for field in fields(Result))
    return empty | {"status": "error", "converged": False, "message": message}


def _format_single(fit: GroupFit) -> list[str]:
    [result] = fit.results.values()
    lines = findings(result)
    if result.width and result.width_interval:
        lower, upper = result.width_interval
        unit = " decades" if fit.options.get("scale") == "log" else ""
        lines.append(
            f"from {result.floor:.2f} to {result.ceiling:.2f}, with a 10-to-90% width of "
            f"{result.width:.3g}{unit} ({lower:.3g} to {upper:.3g})"
        )
    # The budget of a fit is internal, so it is not mentioned.
    sample = f"fitted to {effort(result)}" if result.status is Status.BUDGET else ending(result)
    return [*lines, f"{sample}. {result.message}", *filter(None, [fit.control])]


def _format_list(table: Table, fits: list[GroupFit]) -> list[str]:
    """Return an aligned table, and below it each distinct message with its groups."""
    confidence = next(result.confidence for fit in fits for result in fit.results.values())
    heading = ["target", "x", f"{100 * confidence:.10g}% interval", "readings", "status"]
    rows = [[*map(_escape, table.group_names), *heading]]
    groups_by_message: dict[str, dict[str, None]] = defaultdict(dict)
    for key, fit in zip(table.groups, fits, strict=True):
        cells, messages = list(map(_escape, key)), []
        for target, result in fit.results.items():
            status = "open-ended" if fit.is_open_ended(result) else str(result.status)
            if status in (Status.BUDGET, Status.CONVERGED):
                status = "fitted"
            else:
                messages.append(result.message)
            rows.append([*cells, *_format_row(target, result, "over" in fit.options), status])
        if fit.error:
            rows.append([*cells, *[""] * (len(heading) - 1), "error"])
        for message in filter(None, [*messages, fit.error or fit.control]):
            groups_by_message[message][_format_group(table, key)] = None
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    for message, titles in islice(groups_by_message.items(), _MAX_MESSAGE_COUNT):
        listed, other_count = list(titles)[:_MAX_LISTED_GROUPS], len(titles) - _MAX_LISTED_GROUPS
        prefix = "; ".join(listed) + (f" and {other_count:,} more" if other_count > 0 else "")
        lines.append(f"{prefix}: {message}" if prefix else message)
    if (other_count := len(groups_by_message) - _MAX_MESSAGE_COUNT) > 0:
        lines.append(f"--json has {other_count:,} more messages")
    return lines


def _format_row(target: float | None, result: Result, has_labels: bool) -> list[str]:
    x, interval = "", ""
    if has_labels and result.candidates:
        x, interval = str(result.level_above), "{} to {}".format(*result.candidates)
    elif result.x is not None and result.interval:
        length = result.interval[1] - result.interval[0]
        x, lower, upper = (rounded(value, length) for value in (result.x, *result.interval))
        interval = f"{lower} to {upper}"
    return ["any" if target is None else str(target), x, interval, str(result.n_readings)]


def _format_group(table: Table, key: tuple[str, ...]) -> str:
    return _escape(", ".join(map("{} {}".format, table.group_names, key, strict=True)))


def _escape(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def _save_plot(table: Table, fits: list[GroupFit], path: str) -> None:
    panels = []
    for key, fit in zip(table.groups, fits[:MAX_PANEL_COUNT], strict=False):
        title = _format_group(table, key)
        if not title and len(fit.results) == 1:
            title = headline(*fit.results.values())
        panels.append(FitPanel(title, None if fit.error else fit.create_search(), fit.results))
    save_figure(plot_fits(panels, len(fits)), path)
