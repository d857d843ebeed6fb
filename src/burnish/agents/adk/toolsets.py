"""Reports a toolset that fails. ADK would run the agent without it, and the prompt would get the blame."""

import uuid
from collections.abc import Mapping
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.sessions import InMemorySessionService, Session
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset

from burnish.agents.recorder import current_recorder
from burnish.core.errors import ServiceError, describe
from burnish.models.meter import ModelFailure


def watched(toolset: BaseToolset) -> BaseToolset:
    """The same toolset, whose failure leaves the current run unscored."""
    kind: Any = type(toolset)

    async def get_tools(self: BaseToolset, *args: Any, **kwargs: Any) -> Any:
        try:
            return await kind.get_tools(self, *args, **kwargs)
        except Exception as error:
            if recorder := current_recorder():
                recorder.fail(ModelFailure(_unavailable(toolset, error)))
            raise

    twin: BaseToolset = object.__new__(type(kind.__name__, (kind,), {"get_tools": get_tools}))
    # The copy shares the original's attributes, which hold connections that are opened on demand.
    twin.__dict__ = vars(toolset)
    return twin


async def tools_of(agent: LlmAgent, state: Mapping[str, Any]) -> list[BaseTool]:
    """The tools that the agent is offered in a session with this state."""
    session = Session(id="burnish", app_name="burnish", user_id="burnish", state=dict(state))
    invocation = InvocationContext(
        session_service=InMemorySessionService(), invocation_id=uuid.uuid4().hex, agent=agent, session=session
    )
    context = ReadonlyContext(invocation)
    for toolset in (tool for tool in agent.tools if isinstance(tool, BaseToolset)):
        try:
            await toolset.get_tools_with_prefix(context)
        except (LookupError, AttributeError, TypeError):
            # The toolset may need state that only a run sets. If it fails in a run too, that run reports it.
            continue
        except Exception as error:
            raise ServiceError(_unavailable(toolset, error)) from error
    return await agent.canonical_tools(context)


def _unavailable(toolset: BaseToolset, error: Exception) -> str:
    return f"The agent's {type(toolset).__name__} is not available. {describe(error)}"
