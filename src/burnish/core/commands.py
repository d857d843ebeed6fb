"""The commands that Burnish suggests to a person."""

import shlex
from dataclasses import dataclass
from pathlib import Path

DEFAULT_CONFIG = Path("config.json")


@dataclass(frozen=True)
class NextStep:
    command: str | None
    """None if the step is not one of Burnish's commands."""
    purpose: str

    def __str__(self) -> str:
        return f"Next: {self.command}\n  {self.purpose}" if self.command else f"Next: {self.purpose}"


@dataclass(frozen=True)
class Commands:
    """Writes command lines for the same agent and environment as the present run."""

    config: Path | None = None
    env_file: Path | None = None

    def line(self, *words: str | Path) -> str:
        config = None if self.config == DEFAULT_CONFIG else self.config
        shared = [*(["--agent-config", config] if config else []), *(["--env", self.env_file] if self.env_file else [])]
        return shlex.join(map(str, ["burnish", *words, *shared]))

    def step(self, purpose: str, *words: str) -> NextStep:
        return NextStep(self.line(*words), f"It {purpose}.")


DEPLOYED = Commands(env_file=Path("cloud.env"))
