"""`tempo+http://HOST:PORT` as a source of traces."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import httpx

from burnish.core.errors import InputError, ServiceError, describe
from burnish.core.progress import log
from burnish.logs.spans import Span, from_otlp
from burnish.logs.values import MALFORMED, MAX_RECORD_BYTES, TOO_LONG, hex_id, load

SEARCH_LIMIT = 100
MAX_DAYS = 366
_MAX_WINDOW = 168 * 3600
_MAX_IN_A_SECOND = 10_000
_QUERY = '{ span.gen_ai.operation.name =~ ".+" || span.llm.model_name =~ ".+" || name = "call_llm" }'
_TIMEOUT_SECONDS = 60
_RETRY_WAITS = (0.5, 2)
_PASSING = (429, 502, 503, 504)


class Tempo:
    def __init__(self, source: str) -> None:
        try:
            url = httpx.URL(source.removeprefix("tempo+"))
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError("A Tempo source is written tempo+http://HOST:PORT or tempo+https://HOST:PORT.")
        self._name = f"Tempo at {url.copy_with(username=None, password=None)}"
        self._client = httpx.Client(base_url=url, timeout=_TIMEOUT_SECONDS, headers={"Accept": "application/json"})

    def close(self) -> None:
        self._client.close()

    def search(self, since: datetime, until: datetime) -> Iterator[str]:
        """The ids of agents' traces, newest first. A window is searched only when its ids are wanted."""
        end = int(until.timestamp()) + 1
        first = max(int(since.timestamp()), end - MAX_DAYS * 86400)
        seen: set[str] = set()
        for window_end in range(end, first, -_MAX_WINDOW):
            for trace_id in self._window(max(window_end - _MAX_WINDOW, first), window_end, SEARCH_LIMIT):
                if trace_id not in seen:
                    seen.add(trace_id)
                    yield trace_id

    def _window(self, start: int, end: int, limit: int) -> Iterator[str]:
        """The trace ids in a time window. Tempo has no paging, so a window that reaches `limit` is split in two."""
        reply = self._get("api/search", q=_QUERY, start=start, end=end, limit=limit, spss=1)
        if reply is None:
            raise ServiceError(f"{self._name} has no /api/search. Is that Tempo's HTTP port?")
        try:
            found = [
                (int(each.get("startTimeUnixNano", 0)), hex_id(each["traceID"])) for each in reply.get("traces") or []
            ]
        except MALFORMED as error:
            raise self._unexpected(error) from error
        if len(found) >= limit and end - start > 1:
            middle = (start + end) // 2
            yield from self._window(middle, end, limit)
            yield from self._window(start, middle, limit)
        elif len(found) >= limit and limit < _MAX_IN_A_SECOND:
            yield from self._window(start, end, limit * 10)
        else:
            if len(found) >= limit:
                log.warning("%s has over %d traces in one second. Only that many are read.", self._name, limit)
            yield from (trace_id for _, trace_id in sorted(found, reverse=True))

    def trace(self, trace_id: str) -> tuple[list[Span], bool]:
        """A trace's spans, and whether Tempo left some out. An unknown trace has no spans."""
        # Before 2.6, Tempo has only the first version of this call.
        reply = self._get(f"api/v2/traces/{trace_id}") or self._get(f"api/traces/{trace_id}") or {}
        try:
            return list(from_otlp(reply.get("trace") or reply)), reply.get("status") in ("PARTIAL", 1)
        except MALFORMED as error:
            raise self._unexpected(error) from error

    def _get(self, path: str, **parameters: str | int) -> Any:
        """The reply's JSON, or None for a 404."""
        for wait in (*_RETRY_WAITS, None):
            status, body = self._fetch(path, parameters)
            if status not in _PASSING or wait is None:
                break
            time.sleep(wait)
        if status == 404:
            return None
        if status != 200:
            raise ServiceError(
                f"{self._name} answered {status}: {' '.join(body[:200].decode(errors='replace').split())}"
            )
        try:
            # Tempo cuts an attribute at a count of bytes, even inside a character.
            return load(body.decode(errors="replace"))
        except ValueError as error:
            raise self._unexpected(error) from error

    def _fetch(self, path: str, parameters: dict[str, str | int]) -> tuple[int, bytearray]:
        body = bytearray()
        try:
            with self._client.stream("GET", path, params=parameters) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_RECORD_BYTES:
                        raise ServiceError(f"{self._name}: the reply to {path} is {TOO_LONG}.")
        except httpx.HTTPError as error:
            raise ServiceError(f"{self._name} did not answer: {describe(error)}") from error
        return response.status_code, body

    def _unexpected(self, error: Exception) -> ServiceError:
        return ServiceError(f"{self._name} gave a reply that is not Tempo's: {describe(error)}")
