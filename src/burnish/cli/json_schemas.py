"""JSON Schemas of the files that people write, for editors and linters."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from burnish.core.config import Config
from burnish.scoring.contracts.contract import MAX_CONTRACTS, Contract

_OWN_SCHEMA = {"$schema": {"type": "string", "description": "Where an editor finds this schema. Burnish ignores it."}}
_GOOGLE_EXAMPLE_KEYS = {
    "use_vertex_optimizer": {"type": "boolean", "description": "As in Google's example. True means optimizer: vertex."},
    "max_attempts": {"type": "integer", "description": "As in Google's example. It means optimizer_max_iterations."},
    "judge_prompt": {"description": "As in Google's example. It is ignored, with a warning."},
}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def config_schema() -> dict[str, Any]:
    schema = _schema_of(Config)
    schema["properties"] |= _GOOGLE_EXAMPLE_KEYS
    return {"$schema": _Untitled.schema_dialect} | schema | {"title": "Burnish config"}


def contract_schema() -> dict[str, Any]:
    contract = _schema_of(Contract)
    definitions, one = contract.pop("$defs"), {"$ref": "#/$defs/Contract"}
    return {
        "$schema": _Untitled.schema_dialect,
        "title": "Burnish contracts",
        "description": "One behaviour contract, or a list of them.",
        "oneOf": [one, {"type": "array", "items": one, "minItems": 1, "maxItems": MAX_CONTRACTS}],
        "$defs": definitions | {"Contract": contract},
    }


def _schema_of(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_Untitled)
    return schema | {"properties": _OWN_SCHEMA | schema["properties"]}
