"""`burnish schema`."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from burnish.cli.common import Call


class Kind(StrEnum):
    config = "config"
    contract = "contract"


def schema(call: Call, kind: Annotated[Kind, typer.Argument(help="Which file's schema.")] = Kind.config) -> None:
    """Print the JSON Schema of the config or of a contracts file."""
    from burnish.cli.json_schemas import config_schema, contract_schema

    found = config_schema() if kind is Kind.config else contract_schema()
    call.show(found, json.dumps(found, indent=2))
