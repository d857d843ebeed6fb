"""Choosing stored traces, and holding each to its own contract."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from burnish.core.errors import InputError
from burnish.core.records import digest
from burnish.core.session import Session
from burnish.logs.conversations import started
from burnish.logs.sources import read_traces, without_password
from burnish.privacy import Redactor
from burnish.scoring.contracts.contract import Contract, in_force, read_contracts
from burnish.scoring.contracts.holding import Held, agent_id_of, described, hold, trace_id_of, with_reason
from burnish.scoring.contracts.result import CheckReport


@dataclass(frozen=True)
class Drawn:
    traces: list[Session]
    counts: dict[str, int]
    notes: list[str]


@dataclass(frozen=True)
class Selection:
    contract: Path
    sources: list[str]
    trace_id: str | None
    limit: int | None
    sample_percent: float
    seed: int
    lookback_minutes: int

    @property
    def as_reported(self) -> dict[str, Any]:
        return asdict(self) | {"contract": str(self.contract), "sources": list(map(without_password, self.sources))}

    def draw(self) -> Drawn:
        if self.trace_id is not None and not self.trace_id.strip():
            raise InputError("--trace-id is empty. Give an id, or leave the option out to check every trace.")
        reading = read_traces(self.sources, self.lookback_minutes, self.limit, self.trace_id)
        traces = sample(reading.sessions, self.sample_percent, self.seed)
        counts = {"fetched": len(reading.sessions), "sampled": len(traces)}
        if not (unread := len(reading.problems)):
            return Drawn(traces, counts, [])
        note = f"Parts of the source that could not be read, and were not checked: {unread}."
        return Drawn(traces, counts | {"unreadable": unread}, [note])


def check_traces(selection: Selection) -> CheckReport:
    contracts = read_contracts(selection.contract)
    drawn = selection.draw()
    runs = map(_without_context, drawn.traces)
    results = [with_reason(hold_trace(run, contracts, Redactor()).result) for run in runs]
    skips_rubric = any(result.skipped_checks for result in results)
    notes = ["To grade the judge_rubric, run: burnish check judge"] if skips_rubric else []
    return CheckReport.of("traces", selection.as_reported, drawn.counts, results, drawn.notes + notes)


def _without_context(trace: Session) -> Session:
    """Drops the earlier turns, which only a judge reads. Redacting them for each run would take quadratic time."""
    return trace.model_copy(update={"turns": trace.turns[trace.context_turns :], "context_turns": 0})


def sample(traces: Sequence[Session], percent: float, seed: int) -> list[Session]:
    """Samples traces by the seed and their ids, whatever order they came in. Returns the newest first."""
    size = max(1, math.ceil(len(traces) * Fraction(str(percent)) / 100))
    drawn = sorted(traces, key=lambda trace: (digest([seed, trace_id_of(trace)]), repr(_without_context(trace))))[:size]
    return sorted(drawn, key=started, reverse=True)


def hold_trace(trace: Session, contracts: Sequence[Contract], redactor: Redactor, rubric_only: bool = False) -> Held:
    if contract := in_force(contracts, agent_id_of(trace), trace.prompt_version):
        return hold(trace, contract, redactor, rubric_only)
    redacted = redactor.session(trace)
    result = described(redacted, "no_contract").model_copy(update={"reasons": [_why_none(redacted, contracts)]})
    return Held(result=result, session=redacted)


def _why_none(trace: Session, contracts: Sequence[Contract]) -> str:
    if not (agent_id := agent_id_of(trace)):
        return "No contract: the trace records neither an agent_id nor an app name."
    if not (versions := sorted(contract.version for contract in contracts if contract.agent_id == agent_id)):
        return f"No contract has the agent_id {agent_id!r}."
    known = f"{agent_id!r} has contracts for versions {', '.join(map(str, versions))}"
    if trace.prompt_version is None:
        return f"No contract: the trace records no prompt_version, and {known}."
    return f"No contract is at or below the prompt_version {trace.prompt_version!r}; {known}."
