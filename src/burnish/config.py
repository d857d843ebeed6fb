"""config.json."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from burnish.errors import InputError
from burnish.files import read_json
from burnish.progress import log
from burnish.records import Authored, parse

MAX_TRAFFIC = 2000
# One config serves a laptop and a deployment, whose environment says where its state is.
OVERRIDES = {
    "store": "BURNISH_STORE",
    "prompt_storage": "BURNISH_PROMPT_STORAGE",
    "vertex_prompt_id": "VERTEX_PROMPT_ID",
    "webhook_url": "BURNISH_WEBHOOK_URL",
}

PromotionMode = Literal["auto", "approve", "canary"]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
OptionalPath = Annotated[Path | None, BeforeValidator(lambda value: value or None)]
OptionalName = Annotated[Name | None, BeforeValidator(lambda value: value or None)]


class Limits(Authored):
    latency_ms: float = Field(default=10_000, gt=0)
    tokens: int = Field(default=50_000, gt=0)
    turns: int = Field(default=10, gt=0)
    error_rate: float = Field(default=0.1, ge=0, le=1)


class Budget(Authored):
    max_model_calls: int = Field(default=20_000, gt=0)
    max_usd: float | None = Field(default=25, gt=0)
    max_model_calls_per_day: int = Field(default=60_000, gt=0)
    max_usd_per_day: float | None = Field(default=75, gt=0)


class CanarySettings(Authored):
    share: float = Field(default=0.2, ge=0.01, le=0.5)
    sessions: int = Field(default=200, gt=0)
    max_hours: float = Field(default=72, gt=0, le=24 * 90)


class Config(Authored):
    app_name: Name
    agent_module: Name
    prompts_path: OptionalPath = None
    prompt_variable: Name = "CURRENT_PROMPT"
    version_variable: Name = "CURRENT_VERSION"
    eval_cases_path: OptionalPath = None
    traffic_generator: OptionalPath = None
    traffic_pool: OptionalPath = None
    traffic_count: int = Field(default=80, gt=0, le=MAX_TRAFFIC)
    measure_count: int = Field(default=30, gt=0, le=MAX_TRAFFIC)
    session_state: dict[str, Any] = Field(default_factory=dict)
    model_id: OptionalName = None
    teacher_model_id: OptionalName = None
    judge_model_id: OptionalName = None
    judge_rubric: OptionalName = None
    labels_path: OptionalPath = None
    embedding_model_id: OptionalName = None
    concurrency: int = Field(default=8, gt=0, le=256)
    optimizer: Literal["auto", "edits", "rewrite", "gepa", "vertex"] = "auto"
    optimizer_max_iterations: int = Field(default=3, gt=0)
    max_failure_extract: int | Literal["auto"] | None = None
    max_golden_cases: int = Field(default=500, gt=0)
    max_prompt_characters: int = Field(default=20_000, gt=0)
    quality_threshold: float = Field(default=0.95, ge=0, le=1)
    gate_repeats: int | None = Field(default=None, gt=0, le=10)
    prompt_storage: Literal["python_file", "vertex"] = "python_file"
    vertex_prompt_id: OptionalName = None
    vertex_project: OptionalName = None
    vertex_location: OptionalName = None
    read_only_tools: list[Name] = Field(default_factory=list)
    limits: Limits = Limits()
    budget: Budget = Budget()
    promotion: PromotionMode | None = None
    canary: CanarySettings = CanarySettings()
    webhook_url: OptionalName = Field(default=None, repr=False)
    contract_path: OptionalPath = None
    store: Name = ".burnish"

    @model_validator(mode="before")
    @classmethod
    def _accept_google_example_keys(cls, data: Any) -> Any:
        """The spellings of Google's `agent_improvement_cycle` example."""
        if not isinstance(data, dict):
            return data
        data = dict(data)
        if data.pop("use_vertex_optimizer", False):
            data.setdefault("optimizer", "vertex")
        if "max_attempts" in data:
            data.setdefault("optimizer_max_iterations", data.pop("max_attempts"))
        if data.pop("judge_prompt", None):
            log.warning("judge_prompt is ignored: Burnish's judge has its own prompt.")
        return data

    @field_validator("max_failure_extract", mode="before")
    @classmethod
    def _count_or_auto(cls, value: Any) -> Any:
        if value is None or value == "auto" or (str(value).isdecimal() and int(value) > 0):
            return value
        raise ValueError('expected null, "auto" or a whole number above 0')

    @property
    def promotion_mode(self) -> PromotionMode:
        """A store in a bucket is a deployment's, whether a function or a person's command uses it."""
        return self.promotion or ("canary" if self.store.startswith("gs://") else "auto")


def load_config(path: Path) -> Config:
    """The config, with its paths made absolute."""
    if not path.exists():
        raise InputError(f"{path}: no such config. Pass --agent-config FILE, or start with: burnish init")
    config = parse(Config, read_json(path), path)
    for key, variable in OVERRIDES.items():
        if value := os.environ.get(variable):
            config = parse(Config, config.model_dump(exclude_unset=True) | {key: value}, variable)
    folder = path.resolve().parent
    return config.model_copy(update={key: folder / value for key, value in config if isinstance(value, Path)})
