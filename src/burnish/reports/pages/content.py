"""What a run's page says. It is kept beside the page, so that erasure can edit it and draw the page again."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from burnish.core.commands import NextStep
from burnish.core.records import Record, StoredV2, is_empty, now
from burnish.core.session import Session
from burnish.core.spending import Spending
from burnish.cycle.plain_decision import PlainDecision
from burnish.cycle.records import CycleOutcome
from burnish.gate.record import MoveRecord
from burnish.reports.decision import headline
from burnish.scoring.calibration import Correction
from burnish.scoring.causes import Cluster
from burnish.scoring.metrics import Metrics
from burnish.scoring.problems import Problem
from burnish.scoring.statistics import Rate
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import Verdict

Basis = Literal["held_out", "fresh", "traffic"]


class QualityFigure(Record):
    basis: Basis
    before: Rate
    after: Rate | None = None


class Category(Record):
    name: str
    before: Rate
    after: Rate


class CasePair(Record):
    """One case, with a run of each prompt that shows the difference."""

    live: Trial | None
    """None for a pinned case, which only the candidate runs."""
    candidate: Trial


class Judged(Record):
    session: Session
    verdict: Verdict


class Tried(Record):
    change: str
    note: str


class RunContent(StoredV2):
    kind: Literal["cycle", "gate", "report", "explain"]
    app_name: str
    run_id: str = ""
    at: datetime = Field(default_factory=now)
    outcome: CycleOutcome | Literal["passed"]
    """`passed` means that the gate passed the candidate, and no release was asked for."""
    reasons: list[str]
    decision: PlainDecision | None = None
    next_step: NextStep | None = None
    live_version: int | None = None
    candidate_version: int | None = None
    live_prompt: str | None = None
    candidate_prompt: str | None = None
    tried: list[Tried] = Field(default_factory=list)
    scores: list[QualityFigure] = Field(default_factory=list)
    """The first is the one that the decision rests on."""
    faults_only: bool = Field(default=False, exclude_if=is_empty)
    """No judge was named. The rules only looked for faults."""
    corrected: Correction | None = None
    categories: list[Category] = Field(default_factory=list)
    compared: int = 0
    """How many cases both prompts ran. A whole conversation that was lost counts as one more."""
    fixed: list[CasePair] = Field(default_factory=list)
    lost: list[CasePair] = Field(default_factory=list)
    failed_pinned: list[CasePair] = Field(default_factory=list)
    failed: list[Judged] = Field(default_factory=list)
    unscored: list[Judged] = Field(default_factory=list)
    others: list[Judged] = Field(default_factory=list, exclude_if=is_empty)
    """Sessions that count in a problem, though they did not fail."""
    logged_prompt: str | None = Field(default=None, exclude_if=is_empty)
    """The prompt that most sessions ran under, for a page that has no live prompt."""
    notice: str = Field(default="", exclude_if=is_empty)
    problems: list[Problem] = Field(default_factory=list, exclude_if=is_empty)
    clusters: list[Cluster] = Field(default_factory=list)
    knowledge_gaps: list[str] = Field(default_factory=list)
    metrics_basis: Basis = "traffic"
    metrics_before: Metrics = Field(default_factory=dict)
    metrics_after: Metrics | None = None
    spent: Spending | None = None
    judge: str = ""
    models: list[str] = Field(default_factory=list)
    move: MoveRecord | None = Field(default=None, exclude_if=lambda move: move is None)

    @property
    def plain(self) -> PlainDecision:
        """A report, or the page of an earlier Burnish, has only its reasons."""
        has_candidate = self.candidate_prompt is not None
        title = headline(self.outcome, self.live_version, self.candidate_version, self.move, has_candidate)
        return self.decision or PlainDecision(headline=title, words=self.reasons)
