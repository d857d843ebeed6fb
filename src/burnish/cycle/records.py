"""What a cycle is asked to do, and what it reports."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from burnish.cases.case import Case
from burnish.cases.guards import ENOUGH_HELD_OUT
from burnish.core.commands import NextStep
from burnish.core.defaults import MOVE_MARGIN
from burnish.core.records import Record, Stored, StoredV2, is_empty, now
from burnish.core.session import Session
from burnish.cycle.plain_decision import PlainDecision
from burnish.gate.record import LostCase, MoveRecord
from burnish.scoring.causes import Cluster
from burnish.scoring.metrics import Metrics
from burnish.scoring.problems import Problem
from burnish.scoring.report import QualityReport
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import Score

CycleOutcome = Literal[
    "promoted", "blocked", "insufficient", "good_enough", "no_candidate", "evaluated", "awaiting_approval", "canary"
]


class CycleOptions(Record):
    eval_only: bool = False
    traffic_count: int | None = None
    traffic_file: str | None = None
    sources: list[str] = Field(default_factory=list)
    signals_file: str | None = Field(default=None, exclude_if=is_empty)
    model: str | None = Field(default=None, exclude_if=is_empty)
    """The prompt is repaired for this model, and the gate tests the move to it."""
    margin: float = Field(default=MOVE_MARGIN, exclude_if=lambda margin: margin == MOVE_MARGIN)


class Start(Stored):
    version: int
    options: CycleOptions
    agent: str | None = None
    """`Project.agent_digest`, for a cycle on one machine."""
    setup: str | None = None
    """A digest of the agent's models and the scorers, which may change before the cycle is resumed."""


class Questions(StoredV2):
    cases: list[Case]


class Sessions(StoredV2):
    sessions: list[Session]
    checked: list[Score | None] = Field(default_factory=list)
    """For sessions that ran from cases: the result of each case's own checks, made before redaction."""


class Trials(StoredV2):
    trials: list[Trial]


class GateSize(Stored):
    conversations: int
    """How many of the newest held-out conversations the budget pays for. It is fixed before any is run."""
    per_category: int = ENOUGH_HELD_OUT
    model_calls: int | None = None
    """The estimate if every repeat is run. Later cycles compare it with what the gate really took."""


class LiveMeasure(StoredV2):
    version: int
    before: QualityReport | None
    """The sessions that started the cycle, unless they have expired."""
    after: QualityReport


class CycleResult(Stored):
    cycle_id: str
    outcome: CycleOutcome
    reasons: list[str]
    decision: PlainDecision | None = None
    next_step: NextStep | None = None
    """Both are None in the result of an earlier Burnish."""
    version_before: int
    version_after: int
    candidate_version: int | None = None
    """The version that passed the gate, whether it is live, in a canary or awaiting approval."""
    sessions: int | None = None
    """How many sessions the cycle judged. The count is kept here because their own records can expire."""
    quality_before: float | None = None
    quality_after: float | None = None
    interval_before: tuple[float, float] | None = None
    interval_after: tuple[float, float] | None = None
    quality_basis: Literal["traffic", "held_out", "fresh"] = "traffic"
    """Which questions the quality figures and the metrics are from."""
    metrics_before: Metrics = Field(default_factory=dict)
    metrics_after: Metrics | None = None
    knowledge_gaps: list[str] = Field(default_factory=list)
    clusters: list[Cluster] = Field(default_factory=list)
    problems: list[Problem] = Field(default_factory=list)
    lost_cases: list[LostCase] = Field(default_factory=list)
    move: MoveRecord | None = None
    diff: str = ""
    agent_runs: int = 0
    model_calls: int = 0
    calls_by_stage: dict[str, int] = Field(default_factory=dict)
    calls_to_finalist: int | None = None
    """Model calls from the start of the diagnosis until the finalist was first tried. None after a resume."""
    usd: float = 0
    """At list prices, for the models that have one."""
    report_dir: str
    page: str | None = None
    """Where its HTML page is."""
    finished_at: datetime = Field(default_factory=now)
