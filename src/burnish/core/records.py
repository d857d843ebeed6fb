"""The base of every record, and validation errors that say where and why."""

import difflib
import hashlib
import json
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainSerializer,
    SerializationInfo,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import from_json, to_jsonable_python

from burnish.core.errors import InputError

FORMAT = 2
"""The newest format. A kind of record that is unchanged stays at 1, so an older Burnish can still serve prompts."""
Model = TypeVar("Model", bound=BaseModel)

_SAME_AS = "same as "


def _written_once(text: str, info: SerializationInfo) -> str:
    if info.context is None:
        return text
    if text in info.context:
        return str(info.context[text])
    info.context[text] = _SAME_AS + digest(text)
    return text


def _read_once(text: str, info: ValidationInfo) -> str:
    if info.context is None:
        return text
    if not text.startswith(_SAME_AS):
        return str(info.context.setdefault(_SAME_AS + digest(text), text))
    # Erasure may have taken the first copy.
    return str(info.context.get(text, ""))


Bulky = Annotated[str, PlainSerializer(_written_once), AfterValidator(_read_once)]
"""A long text that is written once for each stored file. Later copies in the file refer to the first."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Stored(Record):
    """A record that is written to a file of its own, and so carries the version of its format."""

    remedy: ClassVar[str] = "Restore it from a backup."
    """What the error message advises when a record of this kind is damaged."""

    format: int = 1

    @field_validator("format")
    @classmethod
    def _not_from_the_future(cls, value: int) -> int:
        if value > FORMAT:
            raise ValueError(f"a newer Burnish wrote this (format {value}); upgrade to read it")
        # An old record is upgraded as it is read, so it is written back in the current format.
        return max(value, int(cls.model_fields["format"].default))

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1, context={}).encode() + b"\n"


class StoredV2(Stored):
    """A record that can hold scores or step cases. Format 1 had neither, and needs no migration."""

    format: int = 2


class Authored(Record):
    """A record that people type. A misspelt key gets a suggestion."""

    # A field's docstring is its description in the JSON Schema.
    model_config = ConfigDict(use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _suggest_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                nearest = difflib.get_close_matches(key.lower().strip(), cls.model_fields, n=1, cutoff=0.5)
                hint = f"did you mean {nearest[0]!r}?" if nearest else f"the keys are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r}; {hint}")
        return data


def is_empty(value: object) -> bool:
    """For `exclude_if`. A field that is left out when empty keeps the hashes of older records as they were."""
    return not value


def without_schema(document: dict[str, Any]) -> dict[str, Any]:
    """Drops `$schema`, which only editors read."""
    return {key: value for key, value in document.items() if key != "$schema"}


def parse(model: type[Model], data: Any, where: object) -> Model:
    try:
        return model.model_validate_json(data, context={}) if isinstance(data, bytes) else model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"]).lstrip(".")
        cause = "expected a JSON object" if first["type"] == "model_type" else first["msg"]
        message = ": ".join(filter(None, [str(where), place, cause.removeprefix("Value error, ")]))
        raise InputError(message) from error


def canonical_json(value: Any) -> str:
    plain = to_jsonable_python(value, fallback=str, bytes_mode="base64")
    return json.dumps(plain, sort_keys=True, ensure_ascii=False)


def plain(value: Any) -> Any:
    """A copy that holds only what JSON can."""
    return from_json(canonical_json(value))


def digest(value: Any) -> str:
    return hashlib.sha256(canonical_json(value).encode()).hexdigest()


def now() -> datetime:
    return datetime.now(UTC)
