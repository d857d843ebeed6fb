"""Where Vertex AI's models are called. Conversations leave the chosen region only if the operator says so."""

import os
import re
from collections.abc import Mapping

from burnish.models.http_errors import status_of

_VARIABLE = "GOOGLE_CLOUD_LOCATION"
_IN_A_MODELS_PATH = re.compile(r"/locations/([a-z0-9-]+)/publishers/")


def uses_vertex(environment: Mapping[str, str]) -> bool:
    """Whether Gemini is called through Vertex AI. Unless google-genai's variables say, it is when no key is set."""
    if chosen := environment.get("GOOGLE_GENAI_USE_ENTERPRISE") or environment.get("GOOGLE_GENAI_USE_VERTEXAI"):
        return chosen.lower() in ("true", "1")
    return not (environment.get("GOOGLE_API_KEY") or environment.get("GEMINI_API_KEY"))


def keep_to_the_region() -> None:
    """Sets the models' location in the environment. The agent's own client reads it, and defaults to `global`."""
    if not (region := os.environ.get("REGION")):
        return
    # Terraform's model_location comes under another name, so that it does not override the agent's own choice.
    location = os.environ[_VARIABLE] = os.environ.get(_VARIABLE) or os.environ.get("BURNISH_MODEL_LOCATION") or region
    # LiteLLM reads these, and would default to us-central1.
    if not (os.environ.get("VERTEXAI_LOCATION") or os.environ.get("VERTEX_LOCATION")):
        os.environ["VERTEXAI_LOCATION"] = location


def model_location() -> str:
    keep_to_the_region()
    return os.environ.get(_VARIABLE) or "global"


def not_served(model: str, error: BaseException) -> str | None:
    """What to do, if Vertex AI does not have the model in the location that was asked."""
    if status_of(error) != 404 or not (found := _IN_A_MODELS_PATH.search(str(error))):
        return None
    variable = "VERTEXAI_LOCATION" if model.startswith("vertex_ai/") else _VARIABLE
    return (
        f"Vertex AI has no model {model} in the location {found[1]}. If the name is right, set {variable} "
        "(in Terraform, model_location) to a location that has it. Conversations are then processed there: "
        "with `us` or `eu` anywhere in that jurisdiction, and with `global` anywhere in the world."
    )
