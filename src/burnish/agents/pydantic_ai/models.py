"""Which model serves a Pydantic AI agent."""

from typing import Any

from google.adk.models.base_llm import BaseLlm
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.instrumented import InstrumentedModel

from burnish.agents.agent import Resolver
from burnish.agents.recorder import screen_for_current_run
from burnish.core.errors import InputError, describe
from burnish.models.names import canonical_name
from burnish.models.pydantic_ai.borrowed import BorrowedLlm
from burnish.models.pydantic_ai.served import BurnishModel
from burnish.models.pydantic_ai.throttled import ThrottledModel


def name_of(model: Model[Any] | str) -> str:
    if isinstance(model, str):
        return model
    return model.model_name if model.system == "burnish" else model.model_id


def choose_model(
    own: Model[Any] | str | None, override: BaseLlm | None, resolve: Resolver
) -> tuple[Model[Any], BaseLlm]:
    """The model that serves the agent, in two forms: Pydantic AI's for runs, and ADK's for Burnish's own calls."""
    own = own.wrapped if isinstance(own, InstrumentedModel) else own
    # If the override names the agent's own model, the agent keeps its client, address and settings.
    if override and not (isinstance(own, Model) and canonical_name(name_of(own)) == override.model):
        llm = override
    elif own is None:
        raise InputError("The agent has no model. Give it one, or set model_id.")
    elif isinstance(own, BurnishModel):
        llm = resolve(own.llm)
    elif isinstance(own, str) and canonical_name(own) == own:
        llm = resolve(own)
    else:
        try:
            model = ThrottledModel(infer_model(own))
        except Exception as error:
            raise InputError(f"Pydantic AI cannot set up the model {own}. {describe(error)}") from error
        return model, BorrowedLlm.of(model)
    return BurnishModel(llm, screen_for_current_run), llm
