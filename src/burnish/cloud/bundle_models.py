"""The models that the functions would call: what each needs installed, and which cannot run there."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from burnish.core.config import Config, load_config
from burnish.core.errors import InputError
from burnish.core.progress import log
from burnish.models.names import LOCAL_PREFIX, canonical_name
from burnish.wiring.project import Project

_ROLES = ("model_id", "teacher_model_id", "judge_model_id", "user_model_id", "embedding_model_id")
# Mirrors `models.resolve`, which would import ADK. ADK calls a bare claude-… or gpt-… with its maker's client.
_NEEDS = {
    LOCAL_PREFIX: "burnish[local]",
    r"(?!projects/).*/": "burnish[litellm]",
    r"claude-": "anthropic[vertex]",
    r"gpt-|o\d+-": "openai",
}


def named_models(config: Config, demo_models: Iterable[str] = ()) -> list[tuple[str, str]]:
    """Pairs of a setting and the model that it names. `demo_models` are further values of DEMO_MODEL_ID."""
    named = [(key, getattr(config, key)) for key in _ROLES]
    if config.agent_module:
        named += [("DEMO_MODEL_ID", each) for each in (os.environ.get("DEMO_MODEL_ID"), *demo_models)]
    return [(place, model) for place, model in named if model]


def requirement_for(model: str) -> str:
    name = canonical_name(model)
    return next((needed for start, needed in _NEEDS.items() if re.match(start, name)), "burnish[cloud]")


def require_hosted_models(config_path: Path, demo_models: Iterable[str] = ()) -> None:
    """Rejects local models. The model in the agent's code counts too, because a role with no model uses that one."""
    config = load_config(config_path)
    for place, model in named_models(config, demo_models):
        _require_hosted(model, place, f"{place} in {config_path}" if place in _ROLES else place)
    if config.agent_module and not config.model_id:
        try:
            models = Project.open(config_path).models_in_code()
        except InputError as error:
            # It may need a secret or a network that only the functions have.
            log.warning("The agent's own model was not checked, because the agent does not load here. %s", error)
            return
        for model in models:
            _require_hosted(model, f"The model in {config.agent_module}", f"model_id in {config_path}")


def _require_hosted(model: str, place: str, setting: str) -> None:
    if canonical_name(model).startswith(LOCAL_PREFIX):
        raise InputError(
            f"{place} is {model}, which cannot run on Google Cloud: a function would download the model into its "
            f"memory at every start. Set {setting} to a hosted model."
        )
