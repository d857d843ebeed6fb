"""Parsing the values that every log format holds: JSON, times and ids."""

import ast
import base64
import contextlib
import re
import warnings
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec
from pydantic_core import from_json, to_json

MAX_RECORD_BYTES = 64 * 2**20
TOO_LONG = f"over the limit of {MAX_RECORD_BYTES // 2**20} MB"
TOO_DEEP = "the JSON is nested over the limit of 200 levels"  # The limit is `from_json`'s own.

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
"""What a reader raises for a record that holds the wrong kinds of value."""

_HEX = re.compile(r"[0-9a-f]{1,32}")


def load(text: str | bytes) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise ValueError(TOO_DEEP) from None
        if isinstance(text, bytes) and text.decode(errors="ignore").encode() != text:
            raise ValueError("not UTF-8 text. Save the file as UTF-8") from None
        raise ValueError(f"not valid JSON: {str(error).replace('line 1 ', '')}") from None


def structured(value: Any) -> Any:
    """The object or array that a string holds as JSON. Anything else is left as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            return from_json(value)
    return value


def decoded(value: Any) -> Any:
    """Like `structured`, but also reads JSON that was saved as a JSON string, even more than once."""
    while isinstance(value, str) and value.startswith('"'):
        try:
            value = from_json(value)
        except ValueError:
            break
    return structured(value)


def packed(value: Any) -> Any:
    """An object or array as JSON, which takes a fraction of the memory until it is needed."""
    return msgspec.json.encode(value).decode() if isinstance(value, dict | list) else value


def literal(value: Any) -> Any:
    """Like `structured`, but also reads a list or a dict as Python prints it."""
    if isinstance(value := structured(value), str) and value.startswith(("{", "[")):
        # Where no string holds a quote, the two differ at most in their quotes, and JSON is far quicker to read.
        if '"' not in value and "\\" not in value and not isinstance(plain := structured(value.replace("'", '"')), str):
            return plain
        with contextlib.suppress(*MALFORMED, SyntaxError, MemoryError), warnings.catch_warnings(action="ignore"):
            return from_json(to_json(ast.literal_eval(value)))
    return value


@lru_cache(maxsize=1000)
def column_name(name: str) -> str:
    """`event_type`, for `Event Type`, `eventType` and the like."""
    return re.sub(r"[ -]+|(?<=[a-z])(?=[A-Z])", "_", name.strip()).lower()


def in_snake_case(record: dict[str, Any]) -> dict[str, Any]:
    return {column_name(key): value for key, value in record.items()}


def moment(value: str | float) -> datetime:
    """An ISO or BigQuery time, in UTC if it names no zone, or a count of seconds (or parts of one) since 1970."""
    try:
        at = datetime.fromisoformat(value.replace(" UTC", "Z"))  # type: ignore[union-attr]
        return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)
    except (ValueError, AttributeError):
        with contextlib.suppress(ValueError):
            for per_second in (1, 1e3, 1e6, 1e9):
                if 1e9 <= (seconds := float(value) / per_second) < 1e10:
                    return datetime.fromtimestamp(seconds, UTC)
    raise ValueError(f"the time {str(value)[:40]!r} is not in a form such as 2026-01-31 09:30:00")


def hex_id(value: str, digits: int = 32) -> str:
    """A trace or span id in hex. Tempo drops leading zeros or uses base64, and ADK may log `e-` and a UUID."""
    if _HEX.fullmatch(plain := value.strip().lower().removeprefix("0x").removeprefix("e-").replace("-", "")):
        return plain.zfill(digits)
    with contextlib.suppress(ValueError):
        if 2 * len(raw := base64.b64decode(value, validate=True)) == digits:
            return raw.hex()
    return value


def unwrapped(result: Any) -> Any:
    """A tool's result as the tool gave it. ADK puts a plain value under the key "result"."""
    return result["result"] if isinstance(result, dict) and result.keys() == {"result"} else result
