"""`terraform/wiring.json`: what a deployment consists of."""

from typing import Literal

from pydantic import ConfigDict

from burnish.cloud.settings import Settings
from burnish.core.files import read_json, shipped
from burnish.core.records import Record, Stored, parse


class WiredStep(Record):
    trigger: Literal["schedule", "topic", "workflow"]
    topic: str | None = None


class WiredFunction(Record):
    model_config = ConfigDict(extra="ignore")

    account: str
    steps: dict[str, WiredStep]
    publishes: list[str]
    writes: list[str]
    needs: list[str]


class Wiring(Stored):
    model_config = ConfigDict(extra="ignore")

    workflow: str
    topics: list[str]
    apis: list[str]
    service_agents: list[str]
    always: str
    """The IAM condition, always true, on the service agents' roles."""
    project_roles: dict[str, list[str]]
    """The roles for each of a function's `needs`. A name without `roles/` is one of the deployment's custom roles."""
    functions: dict[str, WiredFunction]

    @property
    def steps(self) -> dict[str, WiredStep]:
        return {name: step for function in self.functions.values() for name, step in function.steps.items()}

    def triggered_by(self, trigger: str) -> list[str]:
        return [name for name, step in self.steps.items() if step.trigger == trigger]

    def function_of(self, step: str) -> str:
        return next(key for key, function in self.functions.items() if step in function.steps)


def function_name(settings: Settings, key: str) -> str:
    return settings.name(f"burnish-{key}")


def load_wiring() -> Wiring:
    path = shipped("terraform/wiring.json")
    return parse(Wiring, read_json(path), path)
