"""`terraform/wiring.json`: what a deployment consists of."""

from typing import Literal

from pydantic import ConfigDict

from burnish.core.files import read_json, shipped
from burnish.core.records import Record, Stored, parse


class WiredFunction(Record):
    model_config = ConfigDict(extra="ignore")

    account: str
    trigger: Literal["schedule", "topic", "workflow"]
    topic: str | None = None
    publishes: list[str]
    writes: list[str]
    needs: list[str]


class Wiring(Stored):
    model_config = ConfigDict(extra="ignore")

    workflow: str
    topics: list[str]
    apis: list[str]
    project_roles: dict[str, list[str]]
    """For each need. A name that does not start with `roles/` is one of the deployment's custom roles."""
    functions: dict[str, WiredFunction]

    def triggered_by(self, trigger: str) -> list[str]:
        return [base for base, function in self.functions.items() if function.trigger == trigger]


def load_wiring() -> Wiring:
    path = shipped("terraform/wiring.json")
    return parse(Wiring, read_json(path), path)
