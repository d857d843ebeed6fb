"""`burnish run`."""

from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from burnish.cli.common import Call
from burnish.cli.improve import TrafficCount
from burnish.cli.sessions import show_sessions
from burnish.core.errors import InputError

if TYPE_CHECKING:
    from burnish.cases.case import Case
    from burnish.release.registry import Registry
    from burnish.scoring.contracts.contract import Contract
    from burnish.wiring.project import Project

AgentId = Annotated[str | None, typer.Option(metavar="ID", help="Take the model and question from this contract.")]


def run(
    call: Call,
    question: Annotated[str | None, typer.Argument()] = None,
    agent_id: AgentId = None,
    traffic_count: TrafficCount = None,
) -> None:
    """Run the live prompt on a question, a contract's question or generated traffic. Only read-only tools run.

    The runs are traced. With PROJECT_ID and DATASET_ID set, an ADK agent's sessions are logged to BigQuery.
    """
    import asyncio

    from burnish.agents.adk.agent import AdkAgent
    from burnish.agents.agent import Production
    from burnish.cases.case import Case
    from burnish.cloud.event_log import checked_logging
    from burnish.models.calls import prepare
    from burnish.wiring.stage_parts import traffic_of

    question = question and question.strip()
    if (question and traffic_count) or not (question or traffic_count or agent_id):
        raise InputError("Give a question, or --agent-id ID, or --traffic-count N.")
    project = call.project
    live, app_name = project.registry.live(), project.config.app_name
    project.registry.require_plain_meaning()
    contract = _contract(project, agent_id, live.version) if agent_id else None
    runner = project.runner_for(contract.agent_model) if contract and contract.agent_model else project.runner
    agent = runner.build(live.text)
    for model in agent.models:
        prepare(model)

    async def ask() -> None:
        async with checked_logging() if isinstance(agent, AdkAgent) else nullcontext(()) as plugins:
            if traffic_count:
                # Goals are off, because each turn of a conversation would be logged as a session of its own.
                traffic = replace(traffic_of(project, live.text, await runner.tools(agent)), has_goals=False)
                cases = await traffic.draw(traffic_count, project.golden.cases())
            else:
                cases = [Case(question=question or (contract.prompt if contract else ""))]
            sessions = []
            for version, share in _by_version(project.registry, cases).items():
                production = Production(app_name, agent_id or app_name, str(version), plugins)
                raw = replace(runner, redactor=None, production=production)
                sessions += await raw.run(project.registry.get(version).text, share, "Running the agent")
            show_sessions(call, sessions)

    asyncio.run(ask())


def _by_version(registry: "Registry", cases: list["Case"]) -> dict[int, list["Case"]]:
    """As in production, a canary takes its share of the sessions."""
    import uuid

    from burnish.core.records import now
    from burnish.core.sampling import falls_within
    from burnish.release.plan import plan_of

    live, trial = registry.live(), registry.state().canary
    share = plan_of(registry.store, trial).share if trial and now() < trial.ends_at else 0
    shares: dict[int, list[Case]] = {}
    for case in cases:
        if trial and falls_within(share, uuid.uuid4()):
            shares.setdefault(trial.version, []).append(case)
        else:
            shares.setdefault(live.version, []).append(case)
    return shares


def _contract(project: "Project", agent_id: str, version: int) -> "Contract":
    from burnish.scoring.contracts.contract import contracts_of, default_file, in_force, newest, read_contracts

    path = project.config.contract_path or default_file(project.folder)
    own = contracts_of(read_contracts(path), [agent_id], path)
    return in_force(own, agent_id, str(version)) or newest(own)[0]
