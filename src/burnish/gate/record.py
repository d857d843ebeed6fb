"""What the gate decided, and the evidence."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from burnish.core.records import Record, Stored, digest, is_empty
from burnish.gate.decision import CategoryResult
from burnish.scoring.metrics import Metrics
from burnish.scoring.statistics import Rate
from burnish.scoring.trial import Trial

GateOutcome = Literal["promote", "blocked", "insufficient"]


class Binding(Record):
    """Everything that a decision depends on. The decision is void if any of it changes."""

    candidate: str
    incumbent: str
    models: list[str]
    judge: str
    cases: str
    """A hash of the cases, and of the policy and scorers that decide them."""
    contracts: str | None = None
    safe_callbacks: list[str] = Field(default_factory=list, exclude_if=is_empty)
    skip_callbacks: list[str] = Field(default_factory=list, exclude_if=is_empty)


class LostCase(Record):
    id: str
    question: str
    category: str
    before: str | None
    after: str | None
    reason: str


class MoveRecord(Record):
    """A test of another model. Latency and tokens are in the gate's metrics."""

    margin: float
    change: float | None
    """The change in the share of held-out conversations that pass, over all of their runs."""
    models_before: list[str]
    models_after: list[str]
    usd_per_run_before: float | None
    usd_per_run_after: float | None
    """At list prices. None for a model that has none."""


class WholeConversations(Record):
    """Held-out conversations that a simulated user played again, in the sandbox."""

    conversations: int
    reused: int
    """How many of them were held-out goals, which the gate had already run."""
    scored: int
    before: int
    after: int
    """How many of the scored ones each prompt passes on its first run."""
    lost_cases: list[LostCase]
    incumbent_trials: list[Trial]
    candidate_trials: list[Trial]


class GateSummary(Stored):
    outcome: GateOutcome
    reasons: list[str]
    p_value: float | None
    level: float | None = None
    """What the p-value had to reach. None if no gain or margin was tested."""
    no_worse: bool
    held_out_cases: int
    more_cases_needed: int | None
    repeats: int
    agent_runs: int
    replay_misses: int
    before: Rate
    after: Rate
    """Over held-out conversations. One passes when each of its scored steps does, in most of its runs."""
    binding: Binding

    @property
    def key(self) -> str:
        """Where the store keeps the whole record of a prompt that `gate --publish` passed."""
        return f"gates/{digest(self)[:16]}.json"


class GateRecord(GateSummary):
    format: int = 2
    held_out_steps: int | None = None
    """A conversation counts once in `held_out_cases`, however many of its steps were run."""
    model_versions: list[str] = Field(default_factory=list, exclude_if=is_empty)
    """The model versions that the candidate's replies named. `binding` has the models that were asked for."""
    left_open: bool = False
    """Unscored runs made it insufficient, so the same decision may end otherwise once the outage is over."""
    needs_a_person: list[str] = Field(default_factory=list, exclude_if=is_empty)
    """Refusals that the candidate has lost, and that may have been required."""
    method: list[str] = Field(default_factory=list, exclude_if=is_empty)
    """Those of the reasons that give the statistics, or say how the test was run."""
    move: MoveRecord | None = Field(default=None, exclude_if=lambda move: move is None)
    whole: WholeConversations | None = Field(default=None, exclude_if=lambda whole: whole is None)
    categories: list[CategoryResult]
    lost_cases: list[LostCase]
    metrics_before: Metrics
    metrics_after: Metrics
    incumbent_trials: list[Trial]
    candidate_trials: list[Trial]

    @property
    def pinned_trials(self) -> list[Trial]:
        """Only the candidate runs the pinned cases."""
        return self.candidate_trials[: len(self.candidate_trials) - len(self.incumbent_trials)]

    @property
    def pairs(self) -> list[tuple[Trial, Trial]]:
        return list(zip(self.incumbent_trials, self.candidate_trials[len(self.pinned_trials) :], strict=True))

    def summary(self) -> GateSummary:
        return GateSummary(**{name: getattr(self, name) for name in GateSummary.model_fields if name != "format"})


def approve_with_the_move(models: Sequence[str]) -> str:
    return f"The prompt was tested on {', '.join(models)} alone, so approve it when the agent moves there."
