"""What a check of the set-up finds. It needs no Google client, because the local checks use it too."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from burnish.core.errors import describe
from burnish.core.records import Record

APPLY = "terraform apply"
TRY_AGAIN = "burnish doctor"


class Defect(NamedTuple):
    detail: str
    fix: str = APPLY
    status: Literal["problem", "unchecked"] = "problem"


class Finding(Record):
    check: str
    subject: str
    status: Literal["ok", "problem", "unchecked"]
    detail: str | None = None
    fix: str | None = None
    """The command to run."""


class Check(NamedTuple):
    name: str
    subject: str
    problems: Callable[[], Iterable[Defect]]


def unchecked(reason: str, fix: str = TRY_AGAIN) -> Defect:
    return Defect(reason, fix, "unchecked")


def run_check(
    check: Check, explain: Callable[[Exception], Defect] = lambda error: unchecked(describe(error))
) -> list[Finding]:
    """Runs one check. An exception becomes its last finding, so that the other checks still run."""
    problems: list[Defect] = []
    try:
        for problem in check.problems():
            problems.append(problem)
    except Exception as error:
        problems.append(explain(error))
    found = [Finding(check=check.name, subject=check.subject, **problem._asdict()) for problem in problems]
    return found or [Finding(check=check.name, subject=check.subject, status="ok")]


def as_text(findings: Sequence[Finding]) -> str:
    passed: dict[str, list[str]] = {}
    lines = []
    for each in findings:
        if each.status == "ok":
            passed.setdefault(each.check, []).append(each.subject)
        else:
            label = "PROBLEM" if each.status == "problem" else "NOT CHECKED"
            lines += [f"{label:<12} {each.check} {each.subject}: {each.detail}", f"{'':<12} Run: {each.fix}"]
    statuses = [each.status for each in findings]
    counts = f"Passed: {statuses.count('ok')}. Problems: {statuses.count('problem')}."
    return "\n".join(
        [
            *(f"{'ok':<12} {check}: {', '.join(subjects)}" for check, subjects in passed.items()),
            *lines,
            "",
            f"{counts} Not checked: {statuses.count('unchecked')}.",
        ]
    )
