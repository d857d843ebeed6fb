"""Decides whether a failed call is worth retrying, whichever client raised the error."""

import math
import re
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from burnish.core.errors import describe
from burnish.core.records import now

_PASSING_FAULTS = (408, 500, 502, 503, 504, 529)
# 429s that a short wait cannot fix: OpenAI's empty account and oversized request, and Gemini's daily quota.
_LASTING = re.compile(r"insufficient_quota|Request too large|PerDay")
_GEMINI_DELAY = re.compile(r"""retryDelay\\?['"]: \\?['"](\d+(?:\.\d+)?)s""")
# Matched by name, since most clients are optional: httpx, aiohttp, requests, OpenAI, Anthropic, Pydantic AI.
_LOST_CONNECTION = {
    *("TimeoutError", "ConnectionError", "TransportError", "ClientConnectionError", "ClientPayloadError"),
    *("ChunkedEncodingError", "APIConnectionError", "ModelConnectionError", "ModelRequestTimeout"),
}
_NO_CREDENTIALS = ("DefaultCredentialsError", "AuthenticationError", "No API key", "Missing credentials", "api_key")


def status_of(error: BaseException) -> int | None:
    codes = (getattr(error, name, None) for name in ("status_code", "code"))
    return next((code for code in codes if isinstance(code, int)), None)


def lacks_credentials(error: BaseException) -> bool:
    return status_of(error) == 401 or any(sign in describe(error) for sign in _NO_CREDENTIALS)


def is_denied(error: BaseException) -> bool:
    return status_of(error) in (400, 403, 404) or lacks_credentials(error)


def may_pass(error: BaseException) -> bool:
    """Whether the failure may be temporary. A missing key is not, although LiteLLM gives it status 500."""
    return (status_of(error) in _PASSING_FAULTS or _was_cut_off(error)) and not lacks_credentials(error)


def timed_out(error: BaseException) -> bool:
    return any("Timeout" in kind.__name__ for kind in type(error).__mro__)


def _was_cut_off(error: BaseException | None) -> bool:
    if error is None:
        return False
    return any(kind.__name__ in _LOST_CONNECTION for kind in type(error).__mro__) or _was_cut_off(error.__cause__)


def asks_to_slow_down(error: BaseException) -> bool:
    return status_of(error) == 429 and not _LASTING.search(f"{error} {getattr(error, 'body', '')}")


def retry_after(error: BaseException) -> float | None:
    """The seconds that the service asked for: in Retry-After, or in the body, where Gemini puts them."""
    # Pydantic AI wraps its client's error. LiteLLM keeps the provider's headers beside a response of its own making.
    for each in (error, error.__cause__):
        response = getattr(each, "response", None)
        for headers in (getattr(each, "litellm_response_headers", None), getattr(response, "headers", None)):
            if headers and (seconds := _seconds(headers.get("retry-after"))) is not None:
                return seconds
    return float(delay[1]) if (delay := _GEMINI_DELAY.search(str(error))) else None


def _seconds(header: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return seconds if 0 <= (seconds := float(header)) < math.inf else None
    with suppress(TypeError, ValueError):
        return max((parsedate_to_datetime(header) - now()).total_seconds(), 0)
    return None
