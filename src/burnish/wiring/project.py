"""A project: one agent's config, wired to its store, models and scorers.

Each part is built, and ADK is imported, only on first use, so a command that just reads the store starts quickly.
"""

from __future__ import annotations

import getpass
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from burnish.agents.evaluation import Evaluator
from burnish.agents.sandbox import Sandbox
from burnish.agents.tool_schemas import LoggedTools, read_tools
from burnish.cases.case import Case
from burnish.cases.clustering import Embedder, choose_embedder
from burnish.cases.files import read_cases
from burnish.cases.golden_set import GoldenSet
from burnish.core.candidate import (
    Candidate,
    describes_tools,
    has_marker,
    near_markers,
    split,
    without_descriptions,
)
from burnish.core.commands import DEPLOYED, Commands
from burnish.core.concurrency import wait_for
from burnish.core.config import NO_JUDGE, RULES, Config, load_config
from burnish.core.errors import InputError, missing_extra
from burnish.core.importing import owners_function
from burnish.core.progress import log
from burnish.core.records import digest
from burnish.core.store import Store, load_if_whole
from burnish.core.tools import ToolSignature, unread_description
from burnish.models.location import keep_to_the_region
from burnish.models.meter import Meter
from burnish.privacy import Redactor
from burnish.release import in_code
from burnish.release.history import stored_history
from burnish.release.mirror import Mirror
from burnish.release.plan import Flow
from burnish.release.promotion import Promoter
from burnish.release.registry import Copy, Listener, Registry
from burnish.release.waiting import how_to_decide, log_waiting
from burnish.release.webhook import Webhook
from burnish.scoring.contracts.contract import Contract, newest, read_contracts
from burnish.scoring.label_file import existing_labels, read_labels
from burnish.wiring.stores import is_remote, open_store

if TYPE_CHECKING:
    from google.adk.models.base_llm import BaseLlm

    from burnish.agents.runner import AgentRunner
    from burnish.agents.source import AgentSource
    from burnish.cloud.vertex_prompts import VertexPrompt
    from burnish.gate.veto import ContractVeto
    from burnish.models.calls import Caller
    from burnish.release.code_edits import CodeEdits
    from burnish.scoring.functions import OwnersFunction
    from burnish.scoring.outcomes import OutcomeSignal
    from burnish.scoring.panel import Panel
    from burnish.scoring.standard import Standard

ANY_PROMPT = "You are a helpful assistant."
_PLAYGROUND_MODEL = "gemini-3.8-flash"


class Project:
    def __init__(
        self,
        config: Config,
        folder: Path,
        meter: Meter | None = None,
        store: Store | None = None,
        deployed: bool = False,
        on_change: Callable[[Project], None] | None = None,
        commands: Commands | None = None,
    ) -> None:
        """When `deployed`, the prompt's file is only a stale copy in a bundle, and is neither read nor written.

        `on_change` is called whenever the registry's history grows.
        """
        self.config = config
        self.folder = folder
        self.meter = meter or Meter(config.budget.max_model_calls, config.budget.max_usd)
        self.store = store or open_store(config.store, folder)
        self.deployed = deployed
        self._on_change = on_change
        self.commands = commands or (DEPLOYED if deployed else Commands())

    @classmethod
    def open(cls, config_path: Path, on_change: Callable[[Project], None] | None = None) -> Project:
        folder = config_path.resolve().parent
        return cls(load_config(config_path), folder, on_change=on_change, commands=Commands(config_path))

    def with_meter(self, meter: Meter) -> Project:
        return Project(self.config, self.folder, meter, self.store, self.deployed, self._on_change, self.commands)

    def with_settings(self, **changes: object) -> Project:
        """A setting that is None stays as it was."""
        config = self.config.model_copy(update={key: value for key, value in changes.items() if value is not None})
        return Project(config, self.folder, self.meter, self.store, self.deployed, self._on_change, self.commands)

    @property
    def local_folder(self) -> Path:
        """The folder for this machine's caches and locks. It is the store itself, unless the store is remote."""
        return self.folder / (".burnish" if is_remote(self.config.store) else self.config.store)

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor.of(self.store, self.config.outcome_signal)

    @cached_property
    def written_cases(self) -> list[Case]:
        path = self.config.eval_cases_path
        return read_cases(path) if path else []

    @cached_property
    def golden(self) -> GoldenSet:
        return GoldenSet(self.store, self.written_cases)

    @cached_property
    def registry(self) -> Registry:
        path = self.config.prompts_path
        copies: list[Copy] = [self.prompt_file(path)] if path and not self.deployed else []
        if self.config.prompt_storage == "vertex":
            copies.append(self.vertex_prompt)
        on_change, app_name = self._on_change, self.config.app_name
        # `on_change` comes first, so that a page is drawn before a message links to it.
        listeners: list[Listener] = [lambda _: on_change(self)] if on_change else []
        if self.deployed:
            listeners.append(partial(log_waiting, self.store, app_name))
        if url := self.config.webhook_url:
            listeners.append(Webhook(url, app_name, partial(how_to_decide, self.store)))
        return Registry(self.store, copies, self._first_prompt, listeners)

    @property
    def promoter(self) -> Promoter:
        mode, canary = self.config.promotion_mode, self.config.canary
        return Promoter(self.registry, mode, canary, self._serves_descriptions, self.flow)

    def flow(self) -> Flow | None:
        """The daily volume of sessions. None without a deployment, since nothing else counts them."""
        from burnish.cloud.volume import stored_volume

        if not (volume := stored_volume(self.store)):
            return None
        return Flow(volume.sessions_per_day, volume.signalled_share if self.config.scores_by_signals else 1)

    def _serves_descriptions(self) -> bool:
        """Whether production applies tool descriptions. With no code, it does only if the live prompt has some."""
        if not self.source.has_code:
            return describes_tools(self.registry.live().text)
        return self.can_serve_descriptions()

    def can_serve_descriptions(self) -> bool:
        """False if the agent's code reads the prompt's file itself, and so would not apply tool descriptions."""
        return self.deployed or not self.code_edits.reads_the_file

    def _first_prompt(self) -> tuple[str, int]:
        if self.deployed:
            raise InputError(f"{self.config.store} holds no prompt. Run: burnish prompt sync --env cloud.env")
        path = self.config.prompts_path
        return self.prompt_file(path).read() if path else (self.source.own_prompt(), 1)

    def require_releasable(self) -> None:
        """Raises for anything that would stop a release, so that a cycle fails before it spends."""
        self.require_unedited_prompt()
        live = self.registry.live()
        if unread := self.code_edits.unread(live.text):
            raise InputError(f"Version {live.version}: {unread} Correct it with `burnish prompt set FILE`.")
        if path := self.config.contract_path:
            read_contracts(path)

    @property
    def code_edits(self) -> CodeEdits:
        from burnish.release.code_edits import CodeEdits

        return CodeEdits(self.config, self.source, self.registry, self.store, cache(self._own_tools))

    def _own_tools(self) -> list[ToolSignature]:
        if not self.source.has_code:
            # The source caches its schemas, so it would miss the tools in this cycle's logs.
            return self._tool_schemas()
        agent = self.runner.build(without_descriptions(self.registry.live().text))
        return wait_for(self.runner.tools(agent, self.written_cases))

    def require_unedited_prompt(self, incoming: str | None = None) -> None:
        self.registry.require_unedited_copies(incoming)
        self.code_edits.require_none(incoming)
        # On Google Cloud only the release may write under prompts/.
        if not self.deployed:
            self.code_edits.note()

    def read_prompt(self, path: Path) -> str:
        """Reads and checks a prompt from a person's file."""
        return self.checked(self.prompt_file(path).read()[0], path)

    def checked(self, prompt: str, origin: object) -> str:
        """Rejects a prompt with text that no agent would read.

        Imports the agent only if this prompt or the live one has sections.
        """
        for line in near_markers(prompt):
            log.warning("%s: `%s` is plain text. A description starts with `=== tool: NAME ===`.", origin, line)
        if has_marker(prompt) or has_marker(self.registry.live().text):
            code_edits = self.code_edits
            code_edits.require_read(prompt, origin)
            code_edits.note(with_tools=describes_tools(prompt))
        return prompt

    @cached_property
    def vertex_prompt(self) -> VertexPrompt:
        try:
            from burnish.cloud.vertex_prompts import VertexPrompt
        except ImportError as error:
            raise missing_extra("prompt_storage 'vertex'", "cloud") from error
        name = "-".join(filter(None, [self.config.app_name, os.environ.get("BURNISH_SUFFIX")]))
        # The registry wants a Gemini model with each prompt. It uses it only in the console's playground.
        model = self.config.model_id if (self.config.model_id or "").startswith("gemini") else None
        return VertexPrompt(
            self.store, *self.vertex_place(), name, model or _PLAYGROUND_MODEL, self.config.vertex_prompt_id
        )

    def vertex_place(self) -> tuple[str, str]:
        if not (project := self.config.vertex_project or os.environ.get("PROJECT_ID")):
            raise InputError("Vertex AI needs a project. Set vertex_project in the config, or PROJECT_ID.")
        return project, self.config.vertex_location or os.environ.get("REGION") or "us-central1"

    def prompt_file(self, path: Path) -> Mirror:
        return Mirror(path, self.config.prompt_variable, self.config.version_variable)

    @cached_property
    def source(self) -> AgentSource:
        from burnish.agents.source import ModelSource, source_in

        # The region is set first, because importing the agent may create a model client.
        keep_to_the_region()
        config = self.config
        if not config.agent_module:
            return ModelSource(config.app_name, config.model_id, self.model, cache(self._tool_schemas))
        return source_in(config.agent_module, config, self.folder, self.model)

    def _tool_schemas(self) -> list[ToolSignature]:
        return read_tools(path) if (path := self.config.tools_path) else self.logged_tools().tools

    def logged_tools(self) -> LoggedTools:
        """The tools that the latest cycle saw in logs. Each cycle's record includes the earlier ones."""
        records = (
            load_if_whole(self.store, f"cycles/{each}/tools.json", LoggedTools)
            for each in reversed(self.store.names("cycles"))
        )
        return next(filter(None, records), LoggedTools())

    def model(self, name: str | BaseLlm) -> BaseLlm:
        from burnish.models.resolve import resolve_model

        cache = os.environ.get("BURNISH_CALL_CACHE") or self.local_folder / "model_cache"
        return resolve_model(name, self.folder, Path(cache))

    @cached_property
    def runner(self) -> AgentRunner:
        return self.runner_for(self.config.model_id)

    def runner_for(self, model_id: str | None) -> AgentRunner:
        from burnish.agents.runner import AgentRunner

        if model_id:
            # Resolving the model rejects a wrong name now, instead of at the first run.
            self.model(model_id)
        return AgentRunner(
            self.source,
            self.config,
            self.meter,
            model_id,
            self.redactor,
            thread_bound_tools=self._thread_bound_tools,
            sandbox=self.sandbox,
            users_model=cache(lambda: self.caller(self.config.user_model_id)),
        )

    @cached_property
    def sandbox(self) -> Sandbox | None:
        if not (entry := self.config.sandbox):
            return None
        name, function, code = owners_function(entry, self.folder, "sandbox", "the sandbox's module")
        return Sandbox(function, digest([name, code]))

    @cached_property
    def _thread_bound_tools(self) -> set[str]:
        return set()

    def caller(self, model_id: str | None) -> Caller:
        """A caller for the named model or, by default, for the agent's own."""
        from burnish.models.calls import Caller, prepare

        name = model_id or self.config.model_id
        model = self.model(name) if name else self._own_model()
        prepare(model)
        return Caller(model, self.meter)

    @cached_property
    def policy(self) -> str | None:
        from burnish.wiring.scorers import read_policy

        return read_policy(self.config.policy_path)

    @cached_property
    def scorers(self) -> list[OwnersFunction]:
        from burnish.wiring.scorers import owners_functions

        return owners_functions(self.config, self.folder)

    @property
    def outcome_signal(self) -> OutcomeSignal | None:
        from burnish.scoring.outcomes import OutcomeSignal

        return OutcomeSignal.of(self.config)

    @cached_property
    def contracts(self) -> list[Contract]:
        """This agent's newest contracts. If there is only one, it applies even when its id is not app_name."""
        found = newest(read_contracts(path)) if (path := self.config.contract_path) else []
        return [each for each in found if len(found) == 1 or each.agent_id == self.config.app_name]

    @cached_property
    def panel(self) -> Panel:
        """The scorers for logged sessions. This imports the agent only if the agent's own model is the judge."""
        from burnish.wiring.scorers import panel_of

        config, functions, standard = self.config, self.scorers, self._standard(in_code.last_seen(self.store))
        labels = existing_labels(config, self.folder)
        panel = panel_of(
            self.judges_model(),
            config.judge_model_id,
            config.judge_rubric,
            config.concurrency,
            functions,
            self.contracts,
        )
        return replace(
            panel,
            signal=self.outcome_signal,
            labelled=[self.redactor.session(each) for each in read_labels(labels)] if labels else (),
            standard=standard,
            read_only=config.read_only_tools,
            redactor=self.redactor,
        )

    def _standard(self, instructions: Mapping[str, str]) -> Standard:
        from burnish.scoring.standard import Standard
        from burnish.wiring.scorers import standard_of

        if stored_history(self.store):
            return standard_of(self.policy, self.registry, instructions)
        # Reading the registry would create version 1, which a report must not do.
        path = self.config.prompts_path
        first = without_descriptions(self.prompt_file(path).read()[0]) if path and not self.deployed else None
        return Standard(self.policy or first, self.policy is not None, list(split(first).values()) if first else ())

    def judges_model(self, model_id: str | None = None) -> Caller | None:
        """The judge's model, or None if the judge is `rules` or `none`."""
        name = model_id or self.config.judge_model_id
        return None if name in (RULES, NO_JUDGE) else self.caller(name)

    @cached_property
    def embedder(self) -> Embedder:
        return self.make_embedder(None)

    def make_embedder(self, judge_model_id: str | None) -> Embedder:
        config = self.config
        judge = judge_model_id or config.judge_model_id or config.model_id
        return choose_embedder(config.embedding_model_id, judge or self._own_model().model, self.folder, self.deployed)

    def models_in_code(self) -> list[str]:
        """The models of the agent and its sub-agents, or model_id if it is set. This does not read the store."""
        return [model.model for model in self.source.build(Candidate.of(ANY_PROMPT, self.config.model_id)).models]

    def _own_model(self) -> BaseLlm:
        return self.source.build(Candidate.of(self.registry.live().text)).models[0]

    @cached_property
    def veto(self) -> ContractVeto | None:
        from burnish.gate.veto import ContractVeto

        if not (path := self.config.contract_path):
            return None
        names = [self.config.app_name, self.runner.build(self.registry.live().text).name]
        return ContractVeto.of(path, names, self.runner, self.judges_model, self.redactor)

    def evaluator(self, tools: Sequence[ToolSignature]) -> Evaluator:
        team = self.source.team(self.registry.live().text)
        panel = replace(self.panel, tools=tools, standard=self._standard(team.in_code), read_only=self.harmless_tools())
        return Evaluator(self.runner, panel, self.written_cases)

    def harmless_tools(self, prompt: str | None = None) -> set[str]:
        """The read-only tools, and the agents that are called as tools, whose own calls are guarded."""
        return {*self.config.read_only_tools, *self.source.team(prompt or self.registry.live().text).members}

    @cached_property
    def writer(self) -> Caller:
        """The model that writes questions and prompts: the teacher's, or else the agent's."""
        return self.caller(self.config.teacher_model_id)

    async def ready(self, prompt: str) -> list[ToolSignature]:
        """Builds and checks the agent, loads its models, and returns its tools as this prompt describes them."""
        from burnish.models.calls import prepare

        if describes_tools(prompt):
            self.registry.require_plain_meaning()
        agent = self.runner.build(prompt)
        for model in {model.model: model for model in agent.models}.values():
            prepare(model)
        tools = await self.runner.tools(agent, self.written_cases)
        if unread := self.source.team(prompt).unread() or unread_description(prompt, tools):
            log.warning("%s", unread)
        if withheld := [tool.name for tool in tools if not tool.may_run]:
            log.info("Not in read_only_tools, so taken for writes and never run: %s", ", ".join(withheld))
        return tools

    @property
    def agent_digest(self) -> str:
        """A digest of everything but the prompt that affects the agent's runs."""
        settings = self.config.model_dump(
            include={"agent_module", "agent_variable", "model_id", "read_only_tools", "session_state"}
        )
        callbacks = [self.config.safe_callbacks, self.config.skip_callbacks]
        sandbox = [self.sandbox.code] if self.sandbox else []
        return digest([self.agent_code(), settings, *(callbacks if any(callbacks) else []), *sandbox])

    def agent_code(self) -> str:
        """A digest of the Python files beside the agent's module, and of its tools_path."""
        tools = self._tool_schemas() if self.config.tools_path else []
        if not (name := self.config.agent_module):
            return digest(tools)
        module = self.folder / (
            name.removesuffix(".py") if name.endswith(".py") or "/" in name else name.replace(".", "/")
        )
        files = sorted([*module.parent.glob("*.py"), *module.glob("*.py")])
        return digest([*(path.read_bytes() for path in files), *tools])


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
