"""`canary`, `pause` and `resume`."""

from typing import Annotated

import typer

from burnish.cli.common import Call
from burnish.cli.prompt import Reason
from burnish.cli.sessions import Signals

_NEWS = {
    "promoted": "Version {} is live.",
    "rolled_back": "The canary of version {} was rolled back.",
    "awaiting_approval": "The canary has ended. Version {} awaits `burnish prompt approve` or `burnish prompt reject`.",
    "canary": "The canary of version {} goes on.",
    "none": "",
}


def canary(
    call: Call,
    source: Annotated[list[str], typer.Option("--from", metavar="SOURCE", help="Logged sessions.")],
    signals: Signals = None,
) -> None:
    """Judge the canary's new sessions, and promote it, roll it back or wait."""
    import asyncio

    from burnish.release.logs import look_at_logs

    project = call.project
    look = asyncio.run(look_at_logs(project.registry, project.config, source, lambda: project.panel, signals))
    call.show(look, f"{_NEWS[look.outcome].format(look.version)} {look.reason}".strip())


def pause(call: Call, reason: Reason = "") -> None:
    """Stop every automatic change, and take a canary's traffic away."""
    from burnish.wiring.project import current_user

    call.project.promoter.pause(current_user(), reason)
    _show_state(call, "Paused. Nothing changes automatically until `burnish resume`.")


def resume(call: Call, reason: Reason = "") -> None:
    """Allow automatic changes again. A suspended canary starts afresh."""
    from burnish.wiring.project import current_user

    call.project.promoter.resume(current_user(), reason)
    _show_state(call, "Automatic changes are allowed.")


def _show_state(call: Call, headline: str) -> None:
    state = call.project.registry.state()
    data = {"version": state.live, "paused": state.paused, "candidate": state.candidate}
    call.show(data, f"{headline} {state.pending or ''}".strip())
