"""`burnish run`."""

import asyncio
from dataclasses import replace
from typing import Annotated

import typer

from burnish.cli.common import Call
from burnish.cli.improve import TrafficCount
from burnish.cli.sessions import show_sessions
from burnish.errors import InputError


def run(
    call: Call, question: Annotated[str | None, typer.Argument()] = None, traffic_count: TrafficCount = None
) -> None:
    """Run the live prompt on a question or on generated traffic. Only read-only tools run.

    With PROJECT_ID and DATASET_ID set, the sessions are logged to BigQuery.
    """
    from burnish.cloud.event_log import checked_logging
    from burnish.golden.cases import Case
    from burnish.serving import VERSION_KEY

    if bool(question and question.strip()) == bool(traffic_count):
        raise InputError("Give a question, or --traffic-count N.")
    project = call.project
    live = project.registry.live()
    version = str(live.version)

    async def ask() -> None:
        async with checked_logging() as plugins:
            tools = await project.ready(live.text)
            if traffic_count:
                cases = await project.traffic(live.text, tools).draw(traffic_count, project.golden.cases())
            else:
                cases = [Case(question=question or "")]
            tagged = [case.model_copy(update={"state": case.state | {VERSION_KEY: version}}) for case in cases]
            done = await replace(project.runner, plugins=plugins).run(live.text, tagged, "Running the agent")
            show_sessions(call, [session.model_copy(update={"prompt_version": version}) for session in done])

    asyncio.run(ask())
