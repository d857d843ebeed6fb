"""Choosing stored traces, and holding each to its own contract."""

import math
from collections.abc import Sequence
from fractions import Fraction

from burnish.contracts.contract import Contract, in_force
from burnish.contracts.holding import Held, agent_id_of, described, hold, trace_id_of
from burnish.privacy import Redactor
from burnish.records import digest
from burnish.sessions.record import Session


def sample(traces: Sequence[Session], percent: float, seed: int) -> list[Session]:
    """Newest first. The choice rests on the seed and the traces' ids, and not on the order that they came in."""
    size = max(1, math.ceil(len(traces) * Fraction(str(percent)) / 100))
    drawn = sorted(traces, key=lambda trace: (digest([seed, trace_id_of(trace)]), trace.model_dump_json()))[:size]
    return sorted(drawn, key=lambda trace: -trace.started_at.timestamp() if trace.started_at else math.inf)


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
