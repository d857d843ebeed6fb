"""What a person needs to approve or reject a candidate."""

from burnish.quality.statistics import Rate
from burnish.records import Record
from burnish.release.canary import comparisons
from burnish.release.gate_record import GateSummary
from burnish.release.history import Candidate
from burnish.release.registry import PromptVersion, Registry
from burnish.release.watch import observations
from burnish.store import Store


class Evidence(Record):
    version: int
    author: str
    diff: str
    gate: GateSummary | None
    canary: list[str]
    """How its latest canary compared with the control, and why it ended if it has."""


def evidence_of(version: PromptVersion, registry: Registry, store: Store) -> Evidence:
    canary: list[str] = []
    for entry in registry.history().entries:
        if entry.version == version.version and entry.canary:
            canary = canary_progress(Candidate.of(entry), store)
        elif entry.version == version.version and entry.action == "hold" and canary:
            canary.append(entry.reason)
    return Evidence(version=version.version, author=version.author, diff=version.diff, gate=version.gate, canary=canary)


def canary_progress(canary: Candidate, store: Store) -> list[str]:
    lines = comparisons(observations(store, canary), canary.canary) if canary.canary else []
    return lines or ["No session has been judged."]


def candidate_text(evidence: Evidence) -> str:
    lines = [f"Version {evidence.version}, by {evidence.author}:", "", evidence.diff]
    if gate := evidence.gate:
        rates = f"Live prompt: {_rate(gate.before)}. Candidate: {_rate(gate.after)}."
        lines += ["", "Gate:", *(f"  {line}" for line in [rates, *gate.reasons])]
    if evidence.canary:
        lines += ["", "Canary:", *(f"  {line}" for line in evidence.canary)]
    return "\n".join(lines)


def _rate(rate: Rate) -> str:
    return f"{rate.passed} of {rate.scored} cases pass"
