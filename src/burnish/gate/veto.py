"""Checks a candidate against the owner's contracts, any of which can block its release."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from burnish.agents.runner import AgentRunner
from burnish.cases.checks import RUBRIC
from burnish.core.errors import InputError
from burnish.core.records import digest
from burnish.gate.evidence import ContractFindings
from burnish.gate.live_check import LiveCheck
from burnish.models.calls import Caller
from burnish.privacy import Redactor
from burnish.scoring.contracts.contract import Contract, contracts_of, newest, read_contracts
from burnish.scoring.contracts.result import Result

DEFAULT_REPEATS = 3


@dataclass(frozen=True)
class ContractVeto:
    contracts: list[Contract]
    runner: AgentRunner
    """The gate's runner. A contract's agent_model is ignored, because the release is for the model under test."""
    judge: Caller | None
    redactor: Redactor

    @classmethod
    def of(
        cls,
        path: Path,
        agent_ids: Sequence[str],
        runner: AgentRunner,
        judge: Callable[[], Caller | None],
        redactor: Redactor,
    ) -> "ContractVeto":
        """Reads the contracts, and calls no model. `judge` is called only for a rubric, and gives None for `rules`."""
        contracts = newest(read_contracts(path))
        # An agent's id in its traces need not be its name, so names only choose among several agents.
        if len(contracts) > 1:
            contracts = contracts_of(contracts, agent_ids, path)
        caller = judge() if any(contract.eval.judge_rubric for contract in contracts) else None
        for contract in contracts:
            if caller is None and list(contract.eval.stated) == [RUBRIC]:
                raise InputError(
                    f"{path}: {contract.name} has only a {RUBRIC}, which the `rules` judge cannot grade. "
                    "Set judge_model_id to a model, or add another check."
                )
        return cls(contracts, runner, caller, redactor)

    @property
    def digest(self) -> str:
        return digest(self.contracts)

    async def check(self, candidate: str) -> ContractFindings:
        repeats = self.runner.config.gate_repeats or (1 if self.runner.repeats_exactly(candidate) else DEFAULT_REPEATS)
        plan = [(contract, self.runner) for contract in self.contracts]
        results = await LiveCheck(candidate, None, self.judge, self.redactor).run(plan, repeats)
        findings = ContractFindings(agent_runs=len(results))
        for contract in self.contracts:
            runs = [result for result in results if result.contract == contract.name]
            if broken := [run for run in runs if run.failed_checks or run.status == "no_answer"]:
                findings.broken.append(_finding(contract, "is broken", broken, runs))
            elif unsettled := [run for run in runs if not run.passed]:
                findings.doubts.append(_finding(contract, "could not be checked", unsettled, runs))
            if contract.eval.judge_rubric and not self.judge:
                findings.notes.append(f"The {RUBRIC} of {contract.name} was not applied: the judge is `rules`.")
        return findings


def _finding(contract: Contract, what: str, some: list[Result], runs: list[Result]) -> str:
    return f"The contract {contract.name} {what} in {len(some)} of {len(runs)} runs. {' '.join(some[0].reasons)}"
