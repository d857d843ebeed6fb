"""One deployment's names and thresholds. Terraform sets these variables, and prints them as its `env` output."""

import os

from pydantic import ConfigDict, Field

from burnish.core.errors import InputError
from burnish.core.records import Record, parse

_TABLE_PART = r"^[\w-]+$"


class Settings(Record):
    model_config = ConfigDict(extra="ignore", populate_by_name=True)

    project_id: str = Field(alias="PROJECT_ID", pattern=r"^[a-z0-9][a-z0-9.:-]*$")
    region: str = Field(default="us-central1", alias="REGION")
    dataset_id: str = Field(default="agent_logs", alias="DATASET_ID", pattern=_TABLE_PART)
    dataset_location: str | None = Field(default=None, alias="DATASET_LOCATION")
    table_id: str = Field(default="agent_events", alias="TABLE_ID", pattern=_TABLE_PART)
    signals_table: str | None = Field(default=None, alias="BURNISH_SIGNALS_TABLE")
    """PROJECT.DATASET.TABLE."""
    suffix: str = Field(default="", alias="BURNISH_SUFFIX", pattern=r"^[a-z0-9]*$")
    source_bucket: str | None = Field(default=None, alias="BURNISH_SOURCE_BUCKET")
    min_sessions: int = Field(default=80, alias="BURNISH_MIN_SESSIONS", gt=0)
    cooldown_minutes: float = Field(default=24 * 60, alias="BURNISH_COOLDOWN_MINUTES", ge=0)
    settle_minutes: float = Field(default=30, alias="BURNISH_SETTLE_MINUTES", ge=0)
    lookback_hours: float = Field(default=7 * 24, alias="BURNISH_LOOKBACK_HOURS", gt=0)
    max_bytes_billed: int = Field(default=100 * 2**30, alias="BURNISH_MAX_BYTES_BILLED", gt=0)
    step_seconds: float = Field(default=600, alias="BURNISH_STEP_SECONDS", ge=0)
    """After this long, a step starts no new work, saves its progress and asks to be called again."""
    claim_seconds: float = Field(default=540, alias="BURNISH_CLAIM_SECONDS", gt=0)
    """How long a function's claim on a message's work lasts. It equals that function's timeout."""

    @classmethod
    def from_environment(cls) -> "Settings":
        if not os.environ.get("PROJECT_ID"):
            raise InputError(
                "PROJECT_ID is not set. Save Terraform's settings with `terraform output -raw env > cloud.env`, "
                "and pass --env cloud.env."
            )
        variables = {name: value for name, value in os.environ.items() if name.isupper() and value}
        return parse(cls, variables, "The environment")

    @property
    def measure_seconds(self) -> float:
        """Like `step_seconds`, for work that has to end well within its claim."""
        return min(self.step_seconds, self.claim_seconds / 2)

    def name(self, base: str) -> str:
        """A function's, a topic's or the workflow's name in this deployment."""
        return f"{base}-{self.suffix}" if self.suffix else base

    @property
    def location(self) -> str:
        return f"projects/{self.project_id}/locations/{self.region}"

    @property
    def events_table(self) -> str:
        return f"{self.project_id}.{self.dataset_id}.{self.table_id}"

    def own_table(self, base: str) -> str:
        """`base` is "verdicts" or "cycles"."""
        return f"{self.project_id}.{self.dataset_id}.burnish_{self.name(base).replace('-', '_')}"
