"""`burnish golden`: the golden set."""

from pathlib import Path
from typing import Annotated

import typer

from burnish.cli.common import Call, command
from burnish.cli.sessions import Sources
from burnish.core.errors import InputError

app = typer.Typer(no_args_is_help=True, help="Show and change the golden set.")


@app.command("list")
@command
def list_cases(call: Call) -> None:
    """List every case."""
    from burnish.reports.layout import excerpt, table

    golden = call.project.golden
    cases, version = golden.cases(), golden.latest().version
    rows = [
        [excerpt(case.id), case.role + " (stale)" * case.stale, excerpt(case.category), excerpt(case.question)]
        for case in cases
    ]
    lines = [f"Version {version}: {len(cases)} cases.", *table([["id", "role", "category", "question"], *rows])]
    call.show({"version": version, "cases": cases}, "\n".join(lines))


@app.command()
@command
def add(
    call: Call,
    question: str,
    role: Annotated[str, typer.Option(help="pinned, dev or holdout.")] = "pinned",
    category: str | None = None,
    contains: Annotated[list[str] | None, typer.Option(help="Text that the answer must hold.")] = None,
    expected_tool: str | None = None,
) -> None:
    """Add a case."""
    from burnish.cases.case import Case, redacted
    from burnish.core.records import parse

    fields = {"role": role, "category": category, "contains": contains, "expected_tool": expected_tool}
    case = parse(Case, {"question": question, **fields}, "The case")
    golden = call.project.golden
    if not (added := golden.add([case], "added by a person")):
        families = (case.family, redacted(case, call.project.redactor).family)
        twin = next(each for each in golden.cases() if each.family in families)
        raise InputError(f"The golden set already has this question, as {twin.id}. See: burnish golden list")
    call.show(added[0], f"Added {added[0].id}.{_redaction_note(added)}")


@app.command("import")
@command
def import_cases(
    call: Call,
    file: Path,
    role: Annotated[str | None, typer.Option(help="pinned, dev or holdout, for every case in the file.")] = None,
) -> None:
    """Add the cases of an ADK eval set, a cases file or a CSV file."""
    from burnish.cases.case import Case
    from burnish.cases.files import read_placed_cases
    from burnish.core.records import parse

    cases = [case for _, case in read_placed_cases(file, call.project.config.app_name)]
    if not cases:
        raise InputError(f"{file}: there are no cases in it.")
    if role is not None:
        chosen = parse(Case, {"question": "?", "role": role}, "--role").role
        cases = [case.model_copy(update={"role": chosen}) for case in cases]
    added = call.project.golden.add(cases, f"imported from {file.name}")
    merged = len(cases) - len(added)
    repeats = f" {merged} merged with a case that asks the same." if merged else ""
    call.show(
        {"read": len(cases), "added": len(added), "merged": merged, "cases": added},
        f"Added {len(added)} of {len(cases)} cases.{repeats}{_redaction_note(added)}",
    )


@app.command()
@command
def export(call: Call, file: Annotated[Path | None, typer.Argument(metavar="[FILE]")] = None) -> None:
    """Write the golden set as an ADK eval set, to FILE or to standard output, or as a .csv file."""
    from burnish.cases.export import eval_set_text, write_export

    config, cases = call.project.config, call.project.golden.cases()
    if file is None:
        call.write(eval_set_text(cases, config.app_name))
    else:
        write_export(file, cases, config.app_name, inputs=[value for _, value in config if isinstance(value, Path)])
        call.show({"file": str(file), "exported": len(cases)}, f"Wrote {len(cases)} cases to {file}.")


@app.command()
@command
def remove(
    call: Call,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Erase this user from every record.")] = None,
) -> None:
    """Remove cases by id, or erase one user's cases and sessions for good."""
    if bool(ids) == (user is not None):
        raise InputError("Give either the ids of cases or --user ID.")
    if ids:
        call.project.golden.remove(ids)
        call.show({"removed": ids}, f"Removed {', '.join(ids)}.")
    else:
        _erase(call, user or "")


@app.command()
@command
def goals(
    call: Call, sources: Sources, count: Annotated[int, typer.Option(min=1, max=300, help="How many.")] = 20
) -> None:
    """Add held-out goals for a simulated user, drawn from logged conversations."""
    from burnish.api.goals import add_goals

    added = add_goals(call.project, sources, count)
    call.show({"added": added}, f"Added {len(added)} goals.{_redaction_note(added)}")


@app.command()
@command
def prune(
    call: Call,
    max_cases: Annotated[int | None, typer.Option(min=1, help="The cap.", show_default="max_golden_cases")] = None,
) -> None:
    """Merge near-duplicates, and cut the set to its cap while keeping its coverage. Pinned cases stay."""
    project = call.project
    cap = max_cases or project.config.max_golden_cases
    dropped = project.golden.prune(cap, project.embedder)
    kept = len(project.golden.cases())
    over = f" That is over the cap of {cap}, since pinned cases and those in your file stay." if kept > cap else ""
    call.show(
        {"kept": kept, "removed": [case.id for case in dropped], "max_cases": cap},
        f"Removed {len(dropped)} cases and kept {kept}.{over}",
    )


@app.command()
@command
def reset(call: Call) -> None:
    """Go back to the starting cases. Earlier versions of the set stay in the store."""
    golden = call.project.golden
    golden.reset()
    call.show({"cases": golden.cases()}, f"The golden set has its {len(golden.cases())} starting cases.")


def _erase(call: Call, user: str) -> None:
    from burnish.api.erasure import erase_user
    from burnish.api.locking import only_cycle

    with only_cycle(call.project):
        done = erase_user(call.project, user)
    summary = "No record names this user. The id must be spelled as the log has it."
    if done.cases or done.sessions or done.labels:
        summary = (
            f"Erased {done.cases} cases, {done.sessions} sessions and {done.labels} labels. "
            f"Rewrote {done.files_rewritten} files, and "
            f"deleted {done.cached_replies_deleted} cached replies and {done.earlier_copies_deleted} earlier copies."
        )
    call.show(done, "\n".join([summary, "", "Not reached:", *(f"  {place}" for place in done.not_reached)]))


def _redaction_note(cases: object) -> str:
    from burnish.privacy import placeholders

    found = {text for text in placeholders(cases) if not text.startswith("[USER_")}
    advice = "No tool runs on a placeholder, so put a case that needs the real value in the file at eval_cases_path."
    return f" Placeholders stand for {len(found)} private values. {advice}" if found else ""
