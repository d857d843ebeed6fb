"""Running an agent on its contracts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from burnish.agents.agent import Production
from burnish.agents.runner import AgentRunner
from burnish.cases.case import Case
from burnish.core.errors import BudgetError, ServiceError
from burnish.core.outage import reports_an_outage
from burnish.core.session import CONTROL_TOOLS, Session
from burnish.models.calls import Caller, prepare
from burnish.privacy import Redactor
from burnish.scoring.contracts.contract import Contract
from burnish.scoring.contracts.grading import graded
from burnish.scoring.contracts.holding import Held, hold, with_reason
from burnish.scoring.contracts.result import Result


@dataclass(frozen=True)
class LiveCheck:
    prompt: str
    prompt_version: str | None
    """None for a candidate, whose runs must leave no trace that could be taken for production's."""
    judge: Caller | None
    """Without one, rubrics are skipped."""
    redactor: Redactor

    async def run(self, plan: Sequence[tuple[Contract, AgentRunner]], repeats: int) -> list[Result]:
        """Runs the contracts one at a time, so that no run slows another. An outage ends the list early."""
        for _, runner in plan:
            # Load models first, so that a wrong one fails before any spending and loading is not counted as latency.
            for model in runner.build(self.prompt).models:
                prepare(model)
        results = []
        for contract, runner in plan:
            models = ", ".join(runner.model_names(self.prompt))
            for repeat in range(1, repeats + 1):
                facts = {"agent_id": contract.agent_id, "prompt_version": self.prompt_version, "agent_model": models}
                label = f"{contract.name}, run {repeat} of {repeats}"
                result = await self._result(contract, runner, models, label)
                results.append(result.model_copy(update=facts | {"repeat": repeat}))
                if result.status == "outage":
                    return results
        return results

    async def _result(self, contract: Contract, runner: AgentRunner, models: str, label: str) -> Result:
        async def run_and_hold() -> Held:
            version = self.prompt_version
            traced = Production(runner.config.app_name, contract.agent_id, version) if version else None
            raw = replace(runner, redactor=None, production=traced)
            (session,) = await raw.run(self.prompt, [Case(question=contract.prompt)], label)
            held = hold(session, contract, self.redactor)
            if "forbidden_tools" not in held.result.failed_checks:
                _require_working_tools(held.session)
            return held

        try:
            # What a driver saves is the redacted outcome, never the raw session.
            held = await runner.meter.once([models, self.prompt, contract], Held, run_and_hold)
        except BudgetError:
            raise
        except ServiceError as error:
            return Result(status="outage", contract_version=contract.version, reasons=[self.redactor.text(str(error))])
        return with_reason(await graded(held, self.judge, self.redactor) if self.judge else held.result)


def _require_working_tools(session: Session) -> None:
    """Raises if a tool was down, because the run is then no evidence for the contract or against it."""
    for last_call in {call.name: call for call in session.tool_calls}.values():
        if reports_an_outage(last_call):
            raise ServiceError(f"The tool {last_call.name} is down. {last_call.error}")


async def absent_forbidden_tools(contracts: Sequence[Contract], runner: AgentRunner, prompt: str) -> list[str]:
    """Notes on each forbidden name that no tool has. It may guard against a future tool, or be misspelt."""
    if not (forbidden := [(each, name) for each in contracts for name in each.eval.forbidden_tools]):
        return []
    known = CONTROL_TOOLS | {tool.name for tool in await runner.tools(runner.build(prompt))}
    return [
        f"{contract.name} forbids {name!r}, but the agent has no tool of that name."
        for contract, name in forbidden
        if name not in known
    ]
