"""A move to another model: the candidate's arm runs on it, and what each model's runs cost is kept apart."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from burnish.agents.evaluation import Evaluator
from burnish.agents.runner import AgentRunner, Hints, Run
from burnish.cases.case import Case
from burnish.models.prices import price


@dataclass
class Bill:
    """The cost of the agent's own calls, without the judge's or the teacher's."""

    usd: float = 0
    runs: int = 0

    def per_run(self, models: Sequence[str]) -> float | None:
        is_priced = all(price(model, 1, 1) is not None for model in models)
        return self.usd / self.runs if self.runs and is_priced else None


@dataclass(frozen=True)
class BilledRunner(AgentRunner):
    bill: Bill = field(default_factory=Bill)

    async def runs(self, prompt: str, cases: Sequence[Case], label: str, hints: Hints | None = None) -> list[Run]:
        usd, count = self.meter.usd, self.meter.agent_runs
        runs = await super().runs(prompt, cases, label, hints)
        self.bill.usd += self.meter.usd - usd
        self.bill.runs += self.meter.agent_runs - count
        return runs


@dataclass(frozen=True)
class Move:
    evaluator: Evaluator
    """It runs the new model, and has the present one's scorers."""
    margin: float
    bill_before: Bill = field(default_factory=Bill)
    bill_after: Bill = field(default_factory=Bill)
