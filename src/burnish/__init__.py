"""Burnish improves an LLM agent's prompt from its logged sessions, and ships it only on held-out evidence."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from burnish.agents.function.run import AgentRun
    from burnish.agents.serving import ServedPrompt
    from burnish.api.cycle import run_cycle
    from burnish.api.explain import run_explain
    from burnish.api.gate import GateResult, run_gate
    from burnish.api.report import ReportResult, run_report
    from burnish.core.errors import BurnishError
    from burnish.cycle.records import CycleResult
    from burnish.release.registry import PromptVersion, Registry
    from burnish.scoring.problems import Explanation

__all__ = [
    "AgentRun",
    "BurnishError",
    "CycleResult",
    "Explanation",
    "GateResult",
    "ReportResult",
    "run_cycle",
    "run_explain",
    "run_gate",
    "run_report",
    "serve",
]

_HOMES = {
    "AgentRun": "agents.function.run",
    "BurnishError": "core.errors",
    "CycleResult": "cycle.records",
    "Explanation": "scoring.problems",
    "GateResult": "api.gate",
    "ReportResult": "api.report",
    "run_cycle": "api.cycle",
    "run_explain": "api.explain",
    "run_gate": "api.gate",
    "run_report": "api.report",
}

# Hidden from type checkers, so that they still catch a misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Each name is imported on first use, so that importing Burnish loads no model library."""
        if name not in _HOMES:
            raise AttributeError(f"module 'burnish' has no attribute {name!r}")
        return getattr(import_module(f"burnish.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


def serve(config_path: str | Path = "config.json") -> "ServedPrompt":
    """What a production ADK agent needs: `.instruction` for the agent, and `.plugin` for its App.

    Nothing is read before the agent's first turn, so an agent's module can call this at import.
    """
    # Imported here, so that importing Burnish does not load ADK.
    from burnish.agents.serving import Canary, Offer, Prompt, ServedPrompt
    from burnish.release.plan import plan_of

    path = Path(config_path).absolute()

    @cache
    def registry() -> "Registry":
        from burnish.core.config import load_config
        from burnish.wiring.project import Project

        # The store alone says what is live, so a deployed agent needs no Vertex AI client.
        config = load_config(path).model_copy(update={"prompt_storage": "python_file"})
        return Project(config, path.resolve().parent).registry

    def prompt_of(version: "PromptVersion") -> Prompt:
        return Prompt(version.version, version.text, with_tools=not registry().predates_tool_sections(version))

    def read_offer() -> Offer:
        state = registry().state()
        live, candidate = prompt_of(registry().load(state.live)), state.canary
        if candidate and (version := registry().readable(candidate.version)):
            share = plan_of(registry().store, candidate).share
            return Offer(live, Canary(prompt_of(version), share, candidate.ends_at))
        return Offer(live)

    return ServedPrompt(read_offer)
