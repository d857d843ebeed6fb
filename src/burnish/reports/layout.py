"""The pieces that plain-text reports are made of."""

import re
from collections.abc import Sequence

from burnish.scoring.metrics import Metric, Metrics

_EXAMPLES_SHOWN = 10
_EXCERPT_CHARACTERS = 160


def excerpt(text: str | None) -> str:
    line = " ".join((text or "").split())
    return line if len(line) <= _EXCERPT_CHARACTERS else f"{line[: _EXCERPT_CHARACTERS - 1]}…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def without_logged_text(reason: str) -> str:
    """A reason's later sentences and a category's name can quote a session."""
    unnamed = re.sub(r"""category (['"])(?:\\.|.)*?\1""", "category …", reason)
    return re.split(r"(?<=\.)\s|\n", unnamed, maxsplit=1)[0]


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def quality_with_interval(value: float | None, interval: tuple[float, float] | None) -> str:
    return "no data" if value is None or interval is None else f"{value:.0%} ({interval[0]:.0%} to {interval[1]:.0%})"


def _number(name: str, value: float) -> str:
    return f"{value:.0%}" if name == "error_rate" else f"{value:,.0f}"


def _metric(name: str, metric: Metric) -> str:
    if metric.value is None:
        return "not logged"
    return _number(name, metric.value) + ("" if metric.within_limit else " OVER")


def side_by_side(
    headings: list[str], qualities: list[str], metrics: list[Metrics], more: Sequence[list[str]] = ()
) -> list[str]:
    rows = [["", *headings, "limit"], ["quality (95% interval)", *qualities, ""]]
    for name, first in metrics[0].items():
        label = name if name == "error_rate" else f"{name} (p95)"
        rows.append([label, *(_metric(name, each[name]) for each in metrics), _number(name, first.limit)])
    return table([*rows, *more])


def cost_of_1000(usd_per_run: float | None) -> str:
    return "no list price" if usd_per_run is None else f"${1000 * usd_per_run:,.2f}"


def listing(heading: str, items: Sequence[str]) -> list[str]:
    if not items:
        return []
    more = [f"  and {len(items) - _EXAMPLES_SHOWN} more"] if len(items) > _EXAMPLES_SHOWN else []
    return ["", heading, *(f"  {item}" for item in items[:_EXAMPLES_SHOWN]), *more]
