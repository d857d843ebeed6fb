"""The settings in config.json. Each field's docstring is its description in the JSON Schema."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt, StringConstraints, field_validator, model_validator

from burnish.core.defaults import MAX_TRAFFIC
from burnish.core.errors import InputError
from burnish.core.files import read_json
from burnish.core.progress import log
from burnish.core.records import Authored, parse, without_schema

# The canary's default margin is left out of records, so that an older Burnish can still read the history.
_MARGIN = 0.05
LEAST_SHARE = 0.01
_SIGNAL_HOURS = 12
LEAST_MARGIN, MOST_MARGIN = 0.01, 0.5
# Environment variables that override keys, so that one config serves both a laptop and a deployment.
OVERRIDES = {
    "store": "BURNISH_STORE",
    "prompt_storage": "BURNISH_PROMPT_STORAGE",
    "vertex_prompt_id": "VERTEX_PROMPT_ID",
    "webhook_url": "BURNISH_WEBHOOK_URL",
}

RULES, NO_JUDGE = "rules", "none"
"""The values of judge_model_id that name no model."""

PromotionMode = Literal["auto", "approve", "canary"]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
OptionalPath = Annotated[Path | None, BeforeValidator(lambda value: value or None, str | None)]
OptionalName = Annotated[Name | None, BeforeValidator(lambda value: value or None, str | None)]


class Limits(Authored):
    latency_ms: float = Field(default=10_000, gt=0)
    """The 95th percentile of a session's latency, in milliseconds."""
    tokens: int = Field(default=50_000, gt=0)
    """The 95th percentile of a session's tokens."""
    turns: int = Field(default=10, gt=0)
    """The 95th percentile of a session's turns."""
    error_rate: float = Field(default=0.1, ge=0, le=1)
    """The share of sessions with an error."""


class Budget(Authored):
    max_model_calls: int = Field(default=20_000, gt=0)
    """Model calls in one cycle."""
    max_usd: float | None = Field(default=25, gt=0)
    """Dollars in one cycle, at list prices. null for no limit."""
    max_model_calls_per_day: int = Field(default=60_000, gt=0)
    """Model calls in one day of unattended work."""
    max_usd_per_day: float | None = Field(default=75, gt=0)
    """Dollars in one day of unattended work. null for no limit."""


class CanarySettings(Authored):
    share: float = Field(default=0.2, ge=LEAST_SHARE, le=0.5)
    """The share of new sessions that get the candidate. At high volume it is narrowed."""
    sessions: int = Field(default=100, gt=0)
    """The fewest scored sessions in each arm. A canary goes on until it has the evidence."""
    margin: float = Field(default=_MARGIN, ge=LEAST_MARGIN, le=MOST_MARGIN, exclude_if=lambda margin: margin == _MARGIN)
    """It is promoted on evidence that its pass rate is less than this far below the control's."""
    max_hours: float = Field(default=72, gt=0, le=24 * 90)
    """After this long, a person decides."""
    min_hours: float | None = Field(default=None, gt=0, exclude_if=lambda hours: hours is None)
    """Sessions are sampled over at least this long before a promotion. By default 24 at high volume, or else none."""
    signal_hours: float | None = Field(default=None, ge=0, exclude_if=lambda hours: hours is None)
    """With no judge, how old a session is when its signal counts towards a promotion. By default 12."""

    @model_validator(mode="after")
    def _leaves_time_to_promote(self) -> "CanarySettings":
        if (self.min_hours or 0) + (self.signal_hours or 0) >= self.max_hours:
            raise ValueError("min_hours and signal_hours must add up to less than max_hours, or nothing is promoted")
        return self

    @property
    def signal_wait_hours(self) -> float:
        spare = self.max_hours - (self.min_hours or 0)
        return min(_SIGNAL_HOURS, spare / 3) if self.signal_hours is None else self.signal_hours


class Config(Authored):
    """One agent's settings. Paths and modules are relative to the config's folder."""

    app_name: Name
    """The agent's or the app's name in the logs."""
    agent_module: OptionalName = None
    """The module or .py file that holds the agent. Without it, the agent is model_id, the prompt and tool schemas."""
    agent_variable: OptionalName = None
    """The agent's name in that module. By default create_agent(prompt), root_agent or agent."""
    prompts_path: OptionalPath = None
    """A text or .py file with the first prompt, which a release rewrites. By default, the agent's own instruction."""
    policy_path: OptionalPath = None
    """What you want of the agent, in prose. Scorers read it. By default, the prompt as a person last wrote it."""
    tools_path: OptionalPath = None
    """A JSON list of tool schemas in OpenAI's form, for an agent with no code. By default, those in the logs."""
    prompt_variable: Name = "CURRENT_PROMPT"
    """The prompt's variable, when prompts_path is a .py file."""
    version_variable: Name = "CURRENT_VERSION"
    """The version's variable, when prompts_path is a .py file."""
    eval_cases_path: OptionalPath = None
    """Cases that you wrote: a cases file, an ADK eval set or a CSV file."""
    traffic_generator: OptionalPath = None
    """A script that takes --count N --output FILE and writes a cases file."""
    traffic_pool: OptionalPath = None
    """A file of questions to draw on before a model writes any."""
    traffic_count: int = Field(default=80, gt=0, le=MAX_TRAFFIC)
    """Questions in a cycle, or sessions in a cycle on Google Cloud."""
    measure_count: int = Field(default=30, gt=0, le=MAX_TRAFFIC)
    """Fresh questions or sessions on which a release is measured."""
    session_state: dict[str, Any] = Field(default_factory=dict)
    """State for the prompt's {variables}, where a case has none."""
    model_id: OptionalName = None
    """Replaces the agent's own model: gemini-…, local/<hub id or path>, or provider/model."""
    teacher_model_id: OptionalName = None
    """The model that teaches, and writes questions and prompts. By default, the agent's."""
    judge_model_id: OptionalName = None
    """The model that judges. By default, the agent's. "rules" calls no model, and "none" does not judge."""
    judge_rubric: OptionalName = None
    """Your own standard, which an answer must also meet."""
    scorers: list[Name] = Field(default_factory=list)
    """Your own functions that score a session, each as "module:function"."""
    outcome_signal: OptionalName = None
    """The signal that says whether a logged session went well."""
    outcome_threshold: float | None = None
    """The least value of that signal that passes. By default 0.5, and then no value may be above 1."""
    labels_path: OptionalPath = None
    """Labelled sessions. A label decides its session, and lets a report correct for the judge's error."""
    trust_logs: bool = False
    """Whether a prompt that was written from users' conversations may go live with no person."""
    embedding_model_id: OptionalName = None
    """What compares questions: words, or an embedding model. By default it follows the judge."""
    concurrency: int = Field(default=8, gt=0, le=256)
    """The most runs or verdicts in progress at once."""
    optimizer: Literal["auto", "edits", "rewrite", "gepa", "vertex"] = "auto"
    """How better prompts are searched for."""
    optimizer_max_iterations: int = Field(default=3, gt=0)
    """Rounds for each optimizer."""
    max_failure_extract: int | Literal["auto"] | None = None
    """Failures to learn from: null for all, a number, or "auto" for twice the failing categories."""
    max_golden_cases: int = Field(default=500, gt=0)
    """A cycle prunes the golden set to this size."""
    max_prompt_characters: int = Field(default=20_000, gt=0)
    """The longest candidate."""
    quality_threshold: float = Field(default=0.95, ge=0, le=1)
    """At or above this quality, nothing is optimized."""
    gate_repeats: int | None = Field(default=None, gt=0, le=10)
    """The most runs of each prompt on a case. By default 3, or 1 for a local model."""
    prompt_storage: Literal["python_file", "vertex"] = "python_file"
    """vertex also publishes each release to the Vertex AI Prompt Registry."""
    vertex_prompt_id: OptionalName = None
    """The prompt in that registry. By default, a new one."""
    vertex_project: OptionalName = None
    """The project for Vertex AI. By default, PROJECT_ID."""
    vertex_location: OptionalName = None
    """The region for Vertex AI. By default, REGION or us-central1."""
    read_only_tools: list[Name] = Field(default_factory=list)
    """Tools that change nothing, and so may really run in evaluation. No other tool runs."""
    sandbox: OptionalName = None
    """Your "module:function" that takes a case and returns fresh stand-ins for tools, for whole conversations."""
    user_model_id: OptionalName = None
    """The model that plays the user. It reads goals and answers unredacted. By default, the agent's."""
    whole_conversations: int = Field(default=20, ge=0, le=300)
    """With a sandbox: the held-out conversations that the gate plays whole, to confirm a finalist."""
    multi_turn_traffic: bool | None = None
    """Whether generated traffic is goals for a simulated user, not single questions. By default, with a sandbox."""
    safe_callbacks: list[Name] = Field(default_factory=list)
    """Callbacks and App plugins that change nothing outside a run, and so run in evaluation."""
    skip_callbacks: list[Name] = Field(default_factory=list)
    """Callbacks and App plugins that are left out of evaluation."""
    limits: Limits = Limits()
    """Operational limits. One that you set is absolute. A default one gives way to a live prompt that is over it."""
    budget: Budget = Budget()
    """What Burnish may spend on models."""
    promotion: PromotionMode | None = None
    """How a prompt that passed the gate goes live. By default auto, or canary with a gs:// store."""
    canary: CanarySettings = CanarySettings()
    """The trial of a candidate on real sessions."""
    webhook_url: OptionalName = Field(default=None, repr=False)
    """A Slack-compatible URL that is told of changes. It is a secret, so prefer BURNISH_WEBHOOK_URL."""
    contract_path: OptionalPath = None
    """A behaviour contract, which can veto a release."""
    store: Name = ".burnish"
    """Where versions, cases and records are kept: a folder or gs://BUCKET/PREFIX."""

    @model_validator(mode="before")
    @classmethod
    def _accept_google_example_keys(cls, data: Any) -> Any:
        """Accepts the keys of Google's `agent_improvement_cycle` example."""
        if not isinstance(data, dict):
            return data
        data = without_schema(data)
        if data.pop("use_vertex_optimizer", False):
            data.setdefault("optimizer", "vertex")
        if "max_attempts" in data:
            data.setdefault("optimizer_max_iterations", data.pop("max_attempts"))
        if data.pop("judge_prompt", None):
            log.warning("judge_prompt is ignored: Burnish's judge has its own prompt.")
        return data

    @field_validator("max_failure_extract", mode="before", json_schema_input_type=PositiveInt | Literal["auto"] | None)
    @classmethod
    def _count_or_auto(cls, value: Any) -> Any:
        if value is None or value == "auto" or (str(value).isdecimal() and int(value) > 0):
            return value
        raise ValueError('expected null, "auto" or a whole number above 0')

    @property
    def has_multi_turn_traffic(self) -> bool:
        return bool(self.sandbox) if self.multi_turn_traffic is None else self.multi_turn_traffic

    @property
    def scores_by_signals(self) -> bool:
        return self.judge_model_id == NO_JUDGE and bool(self.outcome_signal)

    @property
    def promotion_mode(self) -> PromotionMode:
        """A store in a bucket belongs to a deployment, so it defaults to a canary, even for a command on a laptop."""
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
