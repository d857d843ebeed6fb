"""What a person needs to approve or reject a candidate."""

from burnish.core.records import Record
from burnish.core.store import Store
from burnish.cycle.plain_decision import PlainDecision
from burnish.gate.record import GateSummary
from burnish.release.history import Contender
from burnish.release.registry import PromptVersion, Registry
from burnish.release.watch import canary_progress
from burnish.reports.terminal import decision_lines
from burnish.scoring.statistics import Rate


class ApprovalEvidence(Record):
    version: int
    author: str
    diff: str
    gate: GateSummary | None
    canary: list[str]
    """How its latest canary compared with the control, and why it ended if it has."""


def evidence_of(version: PromptVersion, registry: Registry, store: Store) -> ApprovalEvidence:
    canary: list[str] = []
    for entry in registry.history().entries:
        if entry.version == version.version and entry.canary:
            canary = canary_progress(Contender.of(entry), store)
        elif entry.version == version.version and entry.action == "hold" and canary:
            canary.append(entry.reason)
    return ApprovalEvidence(
        version=version.version, author=version.author, diff=version.diff, gate=version.gate, canary=canary
    )


def candidate_text(evidence: ApprovalEvidence, decision: PlainDecision | None) -> str:
    """`decision` is None unless the version is still a candidate."""
    lines = [f"Version {evidence.version}, by {evidence.author}:", "", evidence.diff]
    if gate := evidence.gate:
        rates = f"Live prompt: {_rate(gate.before)}. Candidate: {_rate(gate.after)}."
        lines += [
            "",
            "Gate:",
            *decision_lines(decision or PlainDecision(headline="", words=gate.reasons)),
            f"  {rates}",
        ]
    if evidence.canary:
        lines += ["", "Canary:", *(f"  {line}" for line in evidence.canary)]
    return "\n".join(lines)


def _rate(rate: Rate) -> str:
    return f"{rate.passed} of {rate.scored} cases pass"
