"""A config for an agent that exists. It is written only once the agent has loaded with it."""

import asyncio
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from burnish.agents.agent import Agent
from burnish.agents.callbacks import Callback, Consent, by_name
from burnish.cli.scaffold.discovery import FACTORY, Found, Module, files_in, read_module
from burnish.core.candidate import Candidate
from burnish.core.config import Config
from burnish.core.errors import InputError
from burnish.core.records import parse
from burnish.core.store import FolderStore
from burnish.core.tools import ToolSignature
from burnish.wiring.project import Project

Callbacks = Mapping[str, Sequence[Callback]]


@dataclass(frozen=True)
class Adoption:
    path: Path
    settings: dict[str, Any]
    agent: Agent
    tools: list[ToolSignature]
    """The tools that a person must vouch for. Hand-overs between agents are not among them."""
    callbacks: dict[str, bool | None]
    """Whether each callback is safe, or None if it is not declared."""
    consent: Consent

    def write(self, read_only: list[str]) -> None:
        settings = self.settings | {"read_only_tools": read_only}
        if self.callbacks:
            settings |= {"safe_callbacks": list(self.consent.safe), "skip_callbacks": list(self.consent.skipped)}
        write_config(self.path, settings)

    def obstacle(self, read_only: list[str]) -> str | None:
        """Why a cycle would refuse to run this agent."""
        try:
            self.agent.require_guardable(read_only)
            self.consent.keeps(self.agent.callbacks)
        except InputError as error:
            return str(error)
        return None


def adopt(
    found: Found,
    path: Path,
    modules: list[Module],
    prompt_file: Path | None,
    app_name: str | None,
    declare: Callable[[Callbacks], Consent],
) -> Adoption:
    """Imports the agent and lists its tools. It calls no model and no tool, and writes nothing."""
    folder, module = path.parent, read_module(found.file)
    if line := module.line_that_runs:
        raise InputError(
            f"{found.file}, line {line}: importing this file would start a run, with its real tools. "
            'Move that under `if __name__ == "__main__":`.'
        )
    settings = {"agent_module": relative(found.file, folder)}
    if settings["agent_module"].startswith("../"):
        raise InputError(f"{found.file} is outside the folder of {path}. Put the config beside the agent, or above it.")
    if not (module.has_factory and found.variable in ("root_agent", FACTORY)):
        settings["agent_variable"] = found.variable
    with TemporaryDirectory() as scratch:
        config = parse(Config, settings | {"app_name": found.variable}, path)
        project = Project(config, folder.resolve(), store=FolderStore(Path(scratch)))
        if prompt_file:
            prompt, _ = project.prompt_file(prompt_file).read()
            settings["prompts_path"] = relative(prompt_file, folder)
        elif prompt := project.source.instruction or "":
            settings |= _home_of(prompt, folder, modules)
        else:
            raise InputError(
                f"{found.file}: {found.variable} has no instruction that is plain text. "
                "Save its first prompt in a file, and pass --prompt FILE."
            )
        agent = project.source.build(Candidate.of(prompt))
        consent = declare(named := by_name(agent.callbacks))
        callbacks = {name: consent.allows(each[0], agent.callbacks) for name, each in named.items()}
        # Listing a Pydantic AI agent's tools starts a run.
        undeclared = [name for name, is_safe in callbacks.items() if is_safe is None]
        agent.keep_callbacks(Consent(consent.safe, [*consent.skipped, *undeclared]))
        tools = [tool for tool in asyncio.run(project.runner.tools(agent)) if not tool.may_run]
    # Pydantic AI names an unnamed agent after its variable.
    name = app_name or (found.variable if agent.name == "agent" and found.variable != FACTORY else agent.name)
    return Adoption(path, {"app_name": name} | settings, agent, tools, callbacks, consent)


def write_config(path: Path, settings: dict[str, Any]) -> None:
    parse(Config, settings, path)
    with path.open("x", encoding="utf-8") as file:
        file.write(json.dumps(settings, indent=2, ensure_ascii=False) + "\n")


def env_file(found: Found, folder: Path) -> Path | None:
    """The nearest .env at or above the agent, as ADK finds it, but none from outside the project."""
    places = (place for place in found.file.parents if place.resolve().is_relative_to(folder.resolve()))
    files = (place / ".env" for place in places)
    return next((file for file in files if file.is_file() and file.read_bytes().strip()), None)


def _home_of(prompt: str, folder: Path, modules: list[Module]) -> dict[str, str]:
    """The one file that the agent takes this prompt from, so that a release reaches the agent."""
    homes = [
        {"prompts_path": relative(module.path, folder), "prompt_variable": name}
        for module in modules
        for name, text in module.constants.items()
        if text.strip() == prompt.strip() and not module.path.name.startswith("__")
    ]
    homes += [
        {"prompts_path": relative(file, folder)}
        for file in files_in(folder, ".txt", ".md", ".prompt")
        if file.read_text("utf-8-sig", "replace").strip() == prompt.strip()
        and any(module.mentions(file.name) for module in modules)
    ]
    return homes[0] if len(homes) == 1 else {}


def relative(file: Path, folder: Path) -> str:
    return Path(os.path.relpath(file, folder)).as_posix()
