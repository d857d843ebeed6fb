"""`burnish sessions`, and the options of every command that reads logs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from burnish.cli.common import Call
from burnish.core.progress import log

if TYPE_CHECKING:
    from burnish.core.session import Session
from burnish.core.defaults import DEFAULT_TABLE_LIMIT, DEFAULT_TABLE_PERIOD

_LINES_AT_ONCE = 500

SOURCES = typer.Argument(
    metavar="SOURCE...", help="Log files, folders, bq://PROJECT.DATASET.TABLE or tempo+http://HOST:PORT."
)
Sources = Annotated[list[str], SOURCES]
AppName = Annotated[str | None, typer.Option(help="Only this app's or agent's sessions.")]
TimePeriod = Annotated[
    str | None,
    typer.Option(help=f"Only the last 30m, 24h, 7d and so on, or all. For a service, {DEFAULT_TABLE_PERIOD}."),
]
Limit = Annotated[
    int | None, typer.Option(min=1, help=f"Only the newest sessions. For a service, {DEFAULT_TABLE_LIMIT}.")
]

Signals = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Ratings or outcomes by session_id: CSV or JSON Lines.")
]


def sessions(
    call: Call,
    sources: Sources,
    app_name: AppName = None,
    time_period: TimePeriod = None,
    limit: Limit = None,
    signals: Signals = None,
) -> None:
    """Read logs and print their sessions."""
    from burnish.logs.sources import read_sessions, select

    reading = read_sessions(sources, app_name, time_period, limit, signals)
    show_sessions(call, found := select(reading.sessions, app_name, time_period, limit))
    for lack, count in (
        ("no system prompt", sum(not session.instruction for session in found)),
        ("a part missing, such as a tool's result", sum(session.truncated for session in found)),
    ):
        if count:
            log.info("%d of %d sessions have %s.", count, len(found), lack)


def show_sessions(call: Call, found: list["Session"]) -> None:
    if call.as_json:
        for start in range(0, len(found), _LINES_AT_ONCE):
            # In ASCII, logged text cannot break a line or drive a terminal.
            lines = (session.model_dump_json(ensure_ascii=True) for session in found[start : start + _LINES_AT_ONCE])
            call.write("\n".join(lines) + "\n")
    else:
        from burnish.reports.terminal import session_text

        call.show(None, "\n\n".join(map(session_text, found)))
