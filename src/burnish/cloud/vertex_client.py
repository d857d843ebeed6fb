"""The Vertex AI client. Importing it takes seconds, so that waits until it is used."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from burnish.core.errors import BurnishError, ServiceError, describe, missing_extra


class VertexRefusal(ServiceError):
    """The service answered with an error."""

    def __init__(self, message: str, code: int, status: str | None) -> None:
        super().__init__(message)
        self.not_found = code == 404
        self.stale = code in (409, 412) or status == "FAILED_PRECONDITION"


def connect(project: str, location: str, timeout_seconds: float) -> Any:
    """A client that retries only when a request asks it to, because a write that is sent twice happens twice."""
    try:
        import agentplatform  # type: ignore[import-untyped, unused-ignore]
    except ImportError as error:
        raise missing_extra("Vertex AI", "cloud") from error
    timeout = {"timeout": int(timeout_seconds * 1000)}
    return agentplatform.Client(project=project, location=location, http_options=timeout)


@contextmanager
def calling_vertex(what: str) -> Iterator[None]:
    """Like `calling`, for the Vertex AI client, which also raises APIError, transport errors and ValueError."""
    try:
        from google.genai.errors import APIError

        from burnish.cloud.calls import calling
    except ImportError as error:
        raise missing_extra("Vertex AI", "cloud") from error
    try:
        with calling(what):
            yield
    except BurnishError:
        raise
    except APIError as error:
        cause = " ".join(f"{error.code} {error.status}: {error.message}".split())[:400]
        advice = " To check the set-up, run: burnish doctor" if error.code in (401, 403) else ""
        raise VertexRefusal(f"{what} failed: {cause}{advice}", error.code, error.status) from error
    except Exception as error:
        raise ServiceError(f"{what} failed: {describe(error)}") from error
