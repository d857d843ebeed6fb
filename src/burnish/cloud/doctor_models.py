"""Whether Vertex AI serves a Gemini model where the functions would call it."""

from collections.abc import Iterator

from google.api_core.exceptions import from_http_response
from google.auth.transport.requests import AuthorizedSession
from google.cloud import functions_v2

from burnish.cloud.doctor import Defect
from burnish.cloud.settings import Settings
from burnish.models.location import uses_vertex

_HOSTS = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}


def served(
    session: AuthorizedSession, settings: Settings, function: functions_v2.Function, model: str
) -> Iterator[Defect]:
    """Asks the model to count the tokens of one word, which is free."""
    environment = dict(function.service_config.environment_variables)
    secrets = {secret.key: secret.key for secret in function.service_config.secret_environment_variables}
    if not uses_vertex(environment | secrets):
        return
    project = environment.get("GOOGLE_CLOUD_PROJECT") or settings.project_id
    location = environment.get("GOOGLE_CLOUD_LOCATION") or settings.region
    response = session.post(
        f"https://{_HOSTS.get(location, f'{location}-aiplatform')}.googleapis.com/v1/projects/{project}"
        f"/locations/{location}/publishers/google/models/{model}:countTokens",
        json={"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]},
        timeout=30,
    )
    if response.status_code == 404:
        yield Defect(
            f"Vertex AI serves no model of this name in {location}, so every cycle would fail. If the name is right, "
            'choose where conversations may be processed: set model_location to "us", "eu" or "global" in '
            "terraform.tfvars. Most single regions serve no current Gemini model."
        )
    elif not response.ok:
        raise from_http_response(response)
