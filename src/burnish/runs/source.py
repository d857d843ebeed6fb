"""Loading the user's agent, and building it with another prompt or model."""

import importlib
import importlib.util
import sys
import sysconfig
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.models.base_llm import BaseLlm

from burnish.errors import BurnishError, InputError, describe
from burnish.records import digest
from burnish.runs.adk.agent import AdkAgent
from burnish.runs.adk.instructions import in_code, llm_agents, team_of
from burnish.runs.agent import Agent, Resolver
from burnish.runs.sections import MAIN, has_marker, join, split
from burnish.runs.team import Team

_EXPORTS = ("root_agent", "agent")


class AgentSource:
    """A module that exports `create_agent(prompt)`, `root_agent` or `agent`."""

    def __init__(self, module_name: str, folder: Path, resolve: Resolver) -> None:
        self._name = module_name
        self._module = _import(module_name, folder)
        self._resolve = resolve
        self._factory = getattr(self._module, "create_agent", None)
        exported = (getattr(self._module, name, None) for name in _EXPORTS)
        self._root: Any = next((root for root in exported if isinstance(root, BaseAgent) or _is_pydantic(root)), None)
        if self._factory is None and self._root is None:
            raise InputError(
                f"agent_module {module_name!r} ({self._module.__file__ or 'a folder'}) must export "
                "create_agent(prompt), or a root_agent that is an LlmAgent, a SequentialAgent or the like, or a "
                "pydantic_ai.Agent."
            )

    @property
    def instruction(self) -> str | None:
        """The prompt that the code holds, with a section for each sub-agent that has an instruction."""
        if _is_pydantic(self._root):
            from burnish.runs.pydantic_ai.prompts import prompt_of

            return prompt_of(self._root)
        if self._root is None or (self._factory and not isinstance(self._root, LlmAgent)):
            return None
        main = in_code(self._root) if isinstance(self._root, LlmAgent) else ""
        if not isinstance(main, str):
            return None
        if any(agent is not self._root for agent in llm_agents(self._root)):
            sections = {name: text for name, text in self.team(main).in_code.items() if text.strip()}
            main = join({MAIN: main} | sections)
        return main if main.strip() else None

    @property
    def gives_sections_to_the_root(self) -> bool:
        """As code does that passes the whole of the prompt's file to one agent."""
        text = in_code(self._root) if isinstance(self._root, LlmAgent) else None
        return isinstance(text, str) and has_marker(text)

    def own_prompt(self) -> str:
        if not (instruction := self.instruction):
            raise InputError(
                f"agent_module {self._name!r} has no root_agent whose instruction is a string. "
                "Put the first prompt in a file and name it in prompts_path."
            )
        return instruction

    def build(self, prompt: str, model: BaseLlm | None = None) -> Agent:
        """A private copy of the agent. `model` replaces the model of every agent in it."""
        parts = split(prompt)
        agent = self._original(parts[MAIN])
        if isinstance(agent, BaseAgent):
            return AdkAgent(agent, parts, model, self._resolve)
        if _is_pydantic(agent):
            from burnish.runs.pydantic_ai.agent import PydanticAgent

            return PydanticAgent(agent, model, self._resolve, getattr(self._module, "create_deps", None))
        raise InputError(
            f"{self._name}.create_agent returned {type(agent).__name__}, not an ADK agent or a pydantic_ai.Agent."
        )

    def team(self, prompt: str) -> Team:
        """A Pydantic AI agent is a team of one: the agents that its tools call cannot be seen before they run."""
        agent = self._original(split(prompt)[MAIN])
        return team_of(agent, prompt, bool(self._factory)) if isinstance(agent, BaseAgent) else Team.of_one(prompt)

    def _original(self, main: str) -> Any:
        try:
            return self._with_prompt(main)
        except BurnishError:
            raise
        except Exception as error:
            raise InputError(f"{self._name}.create_agent failed{_place(error)}: {describe(error)}") from error

    def _with_prompt(self, prompt: str) -> Any:
        if self._factory:
            return self._factory(prompt)
        if _is_pydantic(self._root):
            from burnish.runs.pydantic_ai.prompts import with_prompt

            return with_prompt(self._root, prompt)
        return self._root.clone(update={"instruction": prompt}) if isinstance(self._root, LlmAgent) else self._root


def _is_pydantic(agent: object) -> bool:
    """Pydantic AI is an extra, and slow to import. A module that uses it has imported it."""
    library = sys.modules.get("pydantic_ai")
    return library is not None and isinstance(agent, library.Agent)


def _import(name: str, folder: Path) -> ModuleType:
    name = name.removesuffix(".py").replace("/", ".")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        inside = any((folder / (name.partition(".")[0] + suffix)).exists() for suffix in ("", ".py"))
        if inside and (folder / "__init__.py").exists():
            return importlib.import_module(f"{_import_as_package(folder)}.{name}")
        return importlib.import_module(name)
    except BurnishError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot import agent_module {name!r} from {folder}{_place(error)}: {describe(error)}"
        ) from error


def _import_as_package(folder: Path) -> str:
    """ADK's layout has the agent inside a package, with relative imports. The folder may have any name."""
    package = f"burnish_agent_{digest(str(folder))[:8]}"
    if package not in sys.modules:
        spec = importlib.util.spec_from_file_location(package, folder / "__init__.py")
        assert spec
        assert spec.loader
        sys.modules[package] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[package])
    return package


def _place(error: BaseException) -> str:
    """The innermost line of the user's own code."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    ours = ("site-packages", "<frozen", sysconfig.get_path("stdlib"), __file__)
    theirs = [frame for frame in frames if not any(mark in frame.filename for mark in ours)]
    return f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
