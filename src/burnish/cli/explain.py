"""`burnish explain`."""

from typing import Annotated

import typer

from burnish.cli.common import Call
from burnish.cli.report import Html
from burnish.cli.sessions import Signals, Sources
from burnish.core.defaults import MAX_TRAFFIC


def explain(
    call: Call,
    sources: Sources,
    limit: Annotated[int | None, typer.Option(min=1, max=MAX_TRAFFIC, help="Only the newest sessions.")] = None,
    signals: Signals = None,
    html: Html = None,
) -> None:
    """Find the problems in logs, and the sentence of the prompt behind each. Changes nothing."""
    from burnish.api.explain import run_explain
    from burnish.reports.problems import explanation_text

    result = run_explain(sources, call.project, limit=limit, signals=signals, html=html)
    call.summarize(result, f"{explanation_text(result)}\n{result.next_step}")
