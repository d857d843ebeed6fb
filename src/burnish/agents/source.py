"""Loading the user's agent, and building it with another prompt or model."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from google.adk.agents import LlmAgent
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.workflow import BaseNode

from burnish.agents.adk.agent import AdkAgent
from burnish.agents.adk.callbacks import plugins_in
from burnish.agents.adk.instructions import in_code, llm_agents, team_of
from burnish.agents.agent import Agent, Resolver
from burnish.agents.function.agent import FunctionAgent
from burnish.agents.function.watch import Setup
from burnish.agents.model_agent import ModelAgent
from burnish.agents.team import Team
from burnish.agents.tool_schemas import declared_tools, read_tools
from burnish.core.candidate import MAIN, Candidate, descriptions_in, has_marker, join, split
from burnish.core.config import Config
from burnish.core.errors import BurnishError, InputError, describe
from burnish.core.importing import import_owners_module, place_of
from burnish.core.tools import ToolSignature, described
from burnish.models.names import LOCAL_PREFIX

_EXPORTS = ("root_agent", "agent")
_DYE = "(Burnish looks for this line.)"


class AgentSource(Protocol):
    """Builds the owner's agent from a candidate."""

    @property
    def has_code(self) -> bool: ...

    @property
    def instruction(self) -> str | None:
        """The prompt that the code holds, with a section for each sub-agent that has an instruction."""

    @property
    def gives_sections_to_the_root(self) -> bool:
        """Whether the root agent gets the section markers too, as when the code passes it the whole prompt file."""

    def own_prompt(self) -> str: ...

    def build(self, candidate: Candidate) -> Agent:
        """A private copy of the agent."""

    def team(self, prompt: str) -> Team: ...


@dataclass(frozen=True)
class ModelSource:
    """For a config with no agent_module."""

    name: str
    model_id: str | None
    resolve: Resolver
    signatures: Callable[[], Sequence[ToolSignature]]
    has_code = gives_sections_to_the_root = False
    instruction = None

    def own_prompt(self) -> str:
        raise InputError(
            "There is no prompt yet. Name its file in prompts_path, name the agent's code in agent_module, "
            "or run `burnish cycle --from LOGS` on logs that hold the system prompt."
        )

    def build(self, candidate: Candidate) -> Agent:
        if not (model := candidate.model or self.model_id):
            raise InputError("With no agent_module, the config needs model_id: the model that the agent runs on.")
        tools = described(self.signatures(), descriptions_in(candidate.texts))
        return ModelAgent(self.name, candidate.texts[MAIN], self.resolve(model), tools)

    def team(self, prompt: str) -> Team:
        return Team.of_one(prompt)


@dataclass(frozen=True)
class FunctionSource:
    """A module that exports `run_agent(run)`."""

    name: str
    module_name: str
    module: ModuleType
    resolve: Resolver
    signatures: Sequence[ToolSignature]
    has_code = True
    gives_sections_to_the_root = False
    instruction = None

    def own_prompt(self) -> str:
        raise InputError(f"{self.module_name} exports run_agent, so the config needs prompts_path: the prompt's file.")

    def build(self, candidate: Candidate) -> Agent:
        if not candidate.model:
            raise InputError(
                f"{self.module_name} exports run_agent, so the config needs model_id: the model that the agent runs "
                "on, such as openai/gpt-4o. It is also the judge and the teacher, unless the config names others."
            )
        if candidate.model.startswith(LOCAL_PREFIX):
            raise InputError(f"run_agent cannot call {candidate.model}, which only Burnish runs. Name a hosted model.")
        model, descriptions = self.resolve(candidate.model), descriptions_in(candidate.texts)
        tools = described(self.signatures, descriptions)
        setup = Setup(f"run_agent in {self.module_name}", candidate.texts[MAIN], descriptions, model.model, tools)
        return FunctionAgent(self.name, model, setup, self.module.run_agent, getattr(self.module, "run_tool", None))

    def team(self, prompt: str) -> Team:
        return Team.of_one(prompt)


def source_in(module_name: str, config: Config, folder: Path, resolve: Resolver) -> AgentSource:
    """Picks the kind of source. A `run_agent` is used only with declared tools, since it may be unrelated code."""
    module = import_owners_module(module_name, folder)
    is_declared = config.tools_path is not None or hasattr(module, "tool_schemas")
    has_another = config.agent_variable or _root_in(module, _EXPORTS) or (_factory_in(module) and not is_declared)
    if has_another or not callable(getattr(module, "run_agent", None)):
        if config.tools_path:
            raise InputError("tools_path is for an agent with no code, or with run_agent. Take it out of the config.")
        return ModuleSource(module_name, folder, resolve, config.agent_variable)
    if not is_declared:
        raise InputError(
            f"{module_name} exports run_agent, but no tool_schemas: a list of its tools' schemas in OpenAI's form, "
            "which may be empty. Export that, or set tools_path. See docs/agents.md."
        )
    try:
        inspect.signature(module.run_agent).bind(None)
    except TypeError as error:
        raise InputError(f"run_agent in {module_name} must take one argument, the run: {error}.") from error
    path = config.tools_path
    tools = read_tools(path) if path else declared_tools(module.tool_schemas, f"tool_schemas in {module_name}")
    return FunctionSource(config.app_name, module_name, module, resolve, tools)


class ModuleSource:
    """A module that exports `create_agent(prompt)`, `root_agent` or `agent`, or the agent that `variable` names."""

    has_code = True

    def __init__(self, module_name: str, folder: Path, resolve: Resolver, variable: str | None = None) -> None:
        self._name = module_name
        self._module = import_owners_module(module_name, folder)
        self._resolve = resolve
        self._factory = None if variable else _factory_in(self._module)
        self._root = _root_in(self._module, [variable] if variable else _EXPORTS)
        if variable and self._root is None:
            found = getattr(self._module, variable, None)
            what = "does not exist" if found is None else f"is a {type(found).__name__}"
            raise InputError(f"{variable!r} in {module_name} {what}. Name an ADK agent or a pydantic_ai.Agent.")
        if self._factory is None and self._root is None:
            raise InputError(
                f"agent_module {module_name!r} ({self._module.__file__ or 'a folder'}) must export "
                "create_agent(prompt), or a root_agent that is an ADK agent or workflow, or a "
                "pydantic_ai.Agent. For an agent under another name, set agent_variable. "
                "For any other framework, export run_agent(run), as docs/agents.md shows."
            )

    @property
    def instruction(self) -> str | None:
        if _is_pydantic(self._root):
            from burnish.agents.pydantic_ai.prompts import prompt_of

            return prompt_of(self._root)
        if self._root is None or (self._factory and not isinstance(self._root, LlmAgent)):
            return None
        main = in_code(self._root) if isinstance(self._root, LlmAgent) else ""
        if not isinstance(main, str):
            return None
        if _has_others(self._root):
            sections = {name: text for name, text in self.team(main).in_code.items() if text.strip()}
            main = join({MAIN: main} | sections)
        return main if main.strip() else None

    @property
    def gives_sections_to_the_root(self) -> bool:
        if _is_pydantic(self._root):
            return has_marker(self.instruction or "")
        text = in_code(self._root) if isinstance(self._root, LlmAgent) else None
        return isinstance(text, str) and has_marker(text)

    def own_prompt(self) -> str:
        if not (instruction := self.instruction):
            raise InputError(
                f"agent_module {self._name!r} has no root_agent whose instruction is a string. "
                "Put the first prompt in a file and name it in prompts_path."
            )
        return instruction

    def build(self, candidate: Candidate) -> Agent:
        """The candidate's model replaces that of every agent in it."""
        parts, model = candidate.texts, self._resolve(candidate.model) if candidate.model else None
        agent = self._original(parts[MAIN])
        if isinstance(agent, BaseNode):
            return AdkAgent(agent, parts, model, self._resolve, self._plugins(agent))
        if _is_pydantic(agent):
            from burnish.agents.pydantic_ai.agent import PydanticAgent

            create_deps = getattr(self._module, "create_deps", None)
            return PydanticAgent(agent, descriptions_in(parts), model, self._resolve, create_deps)
        raise InputError(
            f"{self._name}.create_agent returned {type(agent).__name__}, not an ADK agent or a pydantic_ai.Agent."
        )

    def team(self, prompt: str) -> Team:
        """A Pydantic AI agent is a team of one: the agents that its tools call cannot be seen before they run."""
        main = split(prompt)[MAIN]
        agent = self._original(main)
        if not isinstance(agent, BaseNode) or not llm_agents(agent):
            return Team.of_one(prompt)
        given = {agent.name} if isinstance(agent, LlmAgent) else set()
        if self._factory and _has_others(agent):
            # A factory may reword the prompt and give it to any agent, so a marker line shows which agents get it.
            agents = llm_agents(self._original(f"{main}\n{_DYE}"))
            dyed = {each.name for each in agents if isinstance(text := in_code(each), str) and _DYE in text}
            given = dyed or given or {each.name for each in agents if callable(in_code(each))}
        return team_of(agent, prompt, given)

    def _original(self, main: str) -> Any:
        with self._running("create_agent"):
            return self._with_prompt(main)

    def _plugins(self, root: BaseNode) -> list[BasePlugin]:
        with self._running("app"):
            return plugins_in(self._module, root)

    @contextmanager
    def _running(self, export: str) -> Iterator[None]:
        try:
            yield
        except BurnishError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"{self._name}.{export} failed{place_of(error)}: {describe(error)}") from error

    def _with_prompt(self, prompt: str) -> Any:
        if self._factory:
            return self._factory(prompt)
        if _is_pydantic(self._root):
            from burnish.agents.pydantic_ai.prompts import with_prompt

            return with_prompt(self._root, prompt)
        return self._root.clone(update={"instruction": prompt}) if isinstance(self._root, LlmAgent) else self._root


def _factory_in(module: ModuleType) -> Any:
    """The module's `create_agent`, unless that is LangChain's function of the same name."""
    factory = getattr(module, "create_agent", None)
    return None if str(getattr(factory, "__module__", "")).startswith("langchain.") else factory


def _root_in(module: ModuleType, names: Sequence[str]) -> Any:
    exported = (getattr(module, name, None) for name in names)
    return next((root for root in exported if isinstance(root, BaseNode) or _is_pydantic(root)), None)


def _has_others(root: BaseNode) -> bool:
    return any(agent is not root for agent in llm_agents(root))


def _is_pydantic(agent: object) -> bool:
    """Checks without importing Pydantic AI, which is optional and slow. Its user has already imported it."""
    library = sys.modules.get("pydantic_ai")
    return library is not None and isinstance(agent, library.Agent)
