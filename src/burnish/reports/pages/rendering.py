"""Templates to HTML. Every value is escaped, and the page's own policy lets nothing else load or run."""

import base64
import hashlib
import html
import json
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from burnish.core.candidate import MAIN, title
from burnish.core.text import printable, topic_words
from burnish.reports.causes import size_and_cause, subjects
from burnish.reports.edits import edits_by_problem
from burnish.reports.layout import cost_of_1000, counted, excerpt
from burnish.reports.pages.diff import blocks, changed_lines
from burnish.reports.pages.problems import shown_problems
from burnish.reports.problems import blame, proof
from burnish.scoring.faults import wrong_step

_LONGEST_TEXT = 4000
_LONGEST_LOGGED_TEXT = 100_000
_STYLE_SHEETS = ("page.css", "decision.css", "conversation.css", "history.css", "review.css")


def render(template: str, **values: Any) -> bytes:
    return _environment().get_template(template).render(values).encode(errors="replace")


def policy(interactive: bool = False) -> str:
    """The Content-Security-Policy. Only the review page has a script, for its keys, and forms."""
    allowed = f"script-src {_hash(_asset('review.js'))}; form-action 'self'" if interactive else "form-action 'none'"
    return f"default-src 'none'; style-src {_hash(_style())}; img-src data:; base-uri 'none'; {allowed}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("burnish.reports.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(asset=_asset, style=_style, policy=policy, diff_blocks=blocks)
    environment.globals.update(edits_by_problem=edits_by_problem, changed_lines=changed_lines)
    environment.filters.update(
        percent=_percent, along=_along, count=_count, usd=_usd, when=_when, clip=_clip, data=_data, measure=_measure
    )
    environment.globals.update(shown_problems=shown_problems, wrong_step=wrong_step, main_part=title(MAIN))
    environment.filters.update(
        cost_of_1000=cost_of_1000, excerpt=excerpt, logged=_logged, request=_request, subjects=subjects
    )
    environment.filters.update(
        size_and_cause=size_and_cause, blame=blame, proof=proof, numbered=lambda items: list(enumerate(items, 1))
    )
    return environment


@cache
def _asset(name: str) -> Markup:
    return Markup((files("burnish.reports.pages") / "templates" / name).read_text(encoding="utf-8"))


def _style() -> Markup:
    return Markup().join(map(_asset, _STYLE_SHEETS))


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _visible(value: Any) -> Any:
    return printable(value.replace("\r\n", "\n")) if isinstance(value, str) and not isinstance(value, Markup) else value


def _percent(share: float | None) -> str:
    """Formats a share, and never rounds it to 100% or 0%."""
    if share is None:
        return "no data"
    return f"{share:.0%}" if share in (0, 1) or 0.01 <= share <= 0.99 else "<1%" if share < 0.5 else ">99%"


def _along(share: float) -> str:
    """An SVG coordinate. In percent, a chart fits any width and its text keeps its size."""
    return f"{share:.2%}"


def _count(number: int, noun: str = "") -> str:
    return counted(number, noun) if noun else f"{number:,}"


def _usd(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.01 else f"${amount:,.2f}"


def _when(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _logged(text: str) -> Markup:
    """Escapes text for an element's content, never an attribute. Quotes stay, which keeps logged JSON small."""
    return Markup(html.escape(_visible(_clip(text, _LONGEST_LOGGED_TEXT)), quote=False))


def _clip(text: str, longest: int = _LONGEST_TEXT) -> str:
    if len(text) <= longest:
        return text
    return f"{text[:longest]}… [{len(text) - longest:,} more characters are not shown]"


def _request(messages: Iterable[str]) -> str:
    """Names a conversation by the user's first message that says more than a greeting does."""
    said = list(messages)
    return excerpt(next((each for each in said if len(topic_words(each)) > 1), max(said, key=len, default="")))


def _data(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _measure(value: float | None, name: str) -> str:
    if value is None:
        return "not logged"
    if name == "latency_ms":
        return f"{value / 1000:,.1f} s" if value >= 1000 else f"{value:,.0f} ms"
    if name == "error_rate":
        return _percent(value)
    return f"{value:,.0f}" if value >= 10 else f"{round(value, 1):g}"
