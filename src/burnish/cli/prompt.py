"""`burnish prompt`: the registry."""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from burnish.cli.common import Call, command
from burnish.core.errors import DamagedRecord, InputError
from burnish.core.progress import log

if TYPE_CHECKING:
    from burnish.cloud.vertex_prompts import VertexPrompt
    from burnish.release.registry import PromptVersion, Registry

app = typer.Typer(no_args_is_help=True, help="Show and change the prompt's versions.")

Version = Annotated[int | None, typer.Option(metavar="N", help="A version's number.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the history.")]


@app.command()
@command
def show(call: Call, version: Version = None) -> None:
    """Print the live prompt, or another version."""
    registry = call.project.registry
    chosen = registry.live() if version is None else registry.get(version)
    if call.as_json or call.stdout.isatty():
        call.show(chosen, chosen.text)
    else:
        # Redirected to a file, it is the prompt exactly.
        call.write(chosen.text)


@app.command()
@command
def versions(call: Call) -> None:
    """List every version, with its author and how it went live."""
    from burnish.release.promotion import passed_with
    from burnish.reports.layout import table

    registry = call.project.registry
    history, every = registry.surviving_history(), registry.versions()
    state = history.state if history else None
    marks = dict.fromkeys(state.rejected, " (rejected)") | {state.live: " (live)"} if state else {}
    if state and state.candidate:
        marks[state.candidate.version] = " (canary)" if state.candidate.canary else " (awaits approval)"
    rows = [
        [
            f"{each.version}{marks.get(each.version, '')}",
            str(each.parent or ""),
            f"{each.created_at:%Y-%m-%d %H:%M}",
            each.author,
            passed_with(each.gate) if each.gate else "ungated",
        ]
        for each in every
    ]
    text = "\n".join(table([["version", "parent", "created (UTC)", "author", "gate"], *rows]))
    call.show({"live": state and state.live, "versions": every, "history": history.entries if history else []}, text)


@app.command()
@command
def history(call: Call) -> None:
    """List every change: who made it, when and why."""
    from burnish.reports.layout import table

    entries = call.project.registry.history().entries
    rows = [
        [f"{each.at:%Y-%m-%d %H:%M}", each.action, str(each.version), each.author, " ".join(each.reason.split())]
        for each in entries
    ]
    call.show({"history": entries}, "\n".join(table([["when (UTC)", "action", "version", "who", "why"], *rows])))


@app.command()
@command
def diff(
    call: Call,
    old: Annotated[int | None, typer.Argument(help="By default, the live version's parent.")] = None,
    new: Annotated[int | None, typer.Argument(help="By default, the live version.")] = None,
) -> None:
    """Show what changed between two versions."""
    registry = call.project.registry
    after = registry.live() if new is None else registry.get(new)
    before = registry.get((after.parent or after.version) if old is None else old)
    changes = after.diff if after.parent == before.version else registry.changes(before, after.text, after.version)
    call.show({"old": before.version, "new": after.version, "diff": changes}, changes or "No difference.")


@app.command("set")
@command
def set_prompt(
    call: Call,
    file: Annotated[Path | None, typer.Argument(help="A file that holds the prompt.")] = None,
    from_vertex: Annotated[
        bool, typer.Option("--from-vertex", help="Take the text from the Vertex AI Prompt Registry.")
    ] = False,
    reason: Reason = "",
) -> None:
    """Make a file's text the live prompt, with no gate. It is recorded as your edit."""
    from burnish.wiring.project import current_user

    if from_vertex == (file is not None):
        raise InputError("Give either a file or --from-vertex.")
    project = call.project
    text = project.prompt_file(file).read()[0] if file else _vertex(call, "--from-vertex").text()
    # The text is checked before it is compared with the live version, which may be what this is to replace.
    with suppress(DamagedRecord):
        project.checked(text, file or "Vertex AI")
    _change(call, lambda registry: registry.set(text, current_user(), reason))


@app.command()
@command
def sync(
    call: Call,
    recreate: Annotated[
        bool, typer.Option("--recreate", help="If the Vertex AI prompt was deleted, create a new one.")
    ] = False,
) -> None:
    """Bring the mirror file and the Vertex AI prompt up to the live version. It is safe to repeat."""
    if recreate:
        _vertex(call, "--recreate").forget_if_deleted()
    live = call.project.registry.sync_copies()
    call.show(live, f"Version {live.version} is live, and every copy of it is up to date.")


@app.command()
@command
def rollback(call: Call, version: Version = None, reason: Reason = "") -> None:
    """End a canary, or else go back to the live version's parent. Or go back to a version that you name."""
    from burnish.wiring.project import current_user

    _change(call, lambda registry: registry.rollback(current_user(), version, reason))


@app.command()
@command
def reset(call: Call, reason: Reason = "") -> None:
    """Go back to the first prompt. No version or report is deleted."""
    from burnish.wiring.project import current_user

    _change(call, lambda registry: registry.reset(current_user(), reason))


@app.command()
@command
def approve(call: Call, version: Version = None, reason: Reason = "") -> None:
    """Show the candidate's diff and evidence, and make it live."""
    _decide(call, "approve", version, reason)


@app.command()
@command
def reject(call: Call, version: Version = None, reason: Reason = "") -> None:
    """Show the candidate's diff and evidence, and turn it down. It is not proposed again."""
    _decide(call, "reject", version, reason)


def _decide(call: Call, verb: Literal["approve", "reject"], number: int | None, reason: str) -> None:
    from burnish.reports.candidate import candidate_text, evidence_of
    from burnish.reports.pages.gathering import of_waiting
    from burnish.wiring.project import current_user

    project = call.project
    promoter, registry = project.promoter, project.registry
    number = promoter.undecided().version if number is None else number
    try:
        version = registry.get(number)
    except DamagedRecord as error:
        if verb == "approve":
            raise
        promoter.reject(number, current_user(), reason)
        data = {"version": number, "outcome": "rejected", "live": registry.state().live}
        call.show(data, f"{error.fault} Version {number} was rejected unread.")
        return
    evidence = evidence_of(version, registry, project.store)
    if not call.as_json:
        # A candidate can be rejected even if the live version is damaged.
        waiting = of_waiting(project) if registry.readable(registry.state().live) else None
        decision = waiting.decision if waiting and waiting.candidate_version == number else None
        call.show(evidence, f"{candidate_text(evidence, decision)}\n\n")
        if sys.stdin.isatty():
            typer.confirm(f"{verb.capitalize()} version {version.version}?", abort=True, err=True)
    (promoter.approve if verb == "approve" else promoter.reject)(version.version, current_user(), reason)
    live, done = registry.state().live, "approved" if verb == "approve" else "rejected"
    data = dict(evidence) | {"outcome": done, "live": live}
    call.show(data, f"Version {version.version} was {done}. Version {live} is live.")


def _vertex(call: Call, option: str) -> "VertexPrompt":
    from burnish.cloud.vertex_prompts import VertexPrompt

    for copy in call.project.registry.copies:
        if isinstance(copy, VertexPrompt):
            return copy
    raise InputError(f'{option} needs "prompt_storage": "vertex" in the config.')


def _change(call: Call, change: Callable[["Registry"], "PromptVersion"]) -> None:
    history = call.project.registry.surviving_history()
    candidate = history.state.candidate if history else None
    live = change(call.project.registry)
    if candidate:
        log.warning(
            "This ends version %d's %s.", candidate.version, "canary" if candidate.canary else "wait for approval"
        )
    call.show(live, f"Version {live.version} is live.")
