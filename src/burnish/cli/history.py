"""`burnish history`."""

from pathlib import Path
from typing import Annotated

import typer

from burnish.cli.common import Call


def history(
    call: Call,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write it.", show_default="reports/history.html")
    ] = None,
) -> None:
    """Write a page that plots quality and cost over the prompt's versions."""
    from burnish.reports.pages.writing import write_history_page

    page = write_history_page(call.project, html)
    call.show({"page": str(page)}, f"Page: {page}")
