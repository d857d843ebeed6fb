"""What a check found. These records hold only redacted text, and every report is made from them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from burnish.core.records import Record, Stored, now

Status = Literal["passed", "failed", "no_contract", "no_answer", "unverified", "outage"]


class Result(Record):
    """One run or trace, held to one contract."""

    trace_id: str | None = None
    passed: bool = False
    status: Status
    failed_checks: list[str] = Field(default_factory=list)
    unverified_checks: list[str] = Field(default_factory=list)
    """Checks that were applied, but that the evidence could not settle."""
    skipped_checks: list[str] = Field(default_factory=list)
    """Checks that the contract has, but that this command does not apply."""
    reasons: list[str] = Field(default_factory=list)
    agent_id: str | None = None
    prompt_version: str | None = None
    contract_version: int | None = None
    repeat: int | None = None
    agent_model: str | None = None
    judge_model: str | None = None
    judge_rubric: str | None = None
    judge_pass: bool | None = None
    judge_score: float | None = None
    judge_reason: str | None = None
    question: str | None = None
    answer: str | None = None
    tools: list[str] = Field(default_factory=list)
    model_requests: int | None = None
    tokens: int | None = None
    latency_ms: float | None = None

    @property
    def contract(self) -> str:
        version = "(no contract)" if self.contract_version is None else f"v{self.contract_version}"
        return f"{self.agent_id or 'unnamed agent'} {version}"

    @property
    def label(self) -> str:
        return f"run {self.repeat}" if self.repeat else f"trace {self.trace_id}"


class CheckReport(Stored):
    check: Literal["live", "traces", "judge"]
    created_at: datetime = Field(default_factory=now)
    passed: bool
    pass_rate: float | None
    """The share of all results that passed, unchecked ones included. None if there are no results."""
    selection: dict[str, Any]
    counts: dict[str, int]
    notes: list[str]
    results: list[Result]

    @classmethod
    def of(
        cls,
        check: Literal["live", "traces", "judge"],
        selection: dict[str, Any],
        counts: dict[str, int],
        results: list[Result],
        notes: list[str],
    ) -> "CheckReport":
        passes = sum(result.passed for result in results)
        return cls(
            check=check,
            passed=bool(results) and passes == len(results),
            pass_rate=passes / len(results) if results else None,
            selection=selection,
            counts=counts,
            notes=notes,
            results=results,
        )

    @property
    def outage(self) -> Result | None:
        return next((result for result in self.results if result.status == "outage"), None)
