"""What `burnish doctor` checks: the project on this machine, and then its deployment."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from burnish.cases.files import read_cases, read_questions
from burnish.cloud.doctor import Check, Defect, Finding, run_check, unchecked
from burnish.cloud.settings import Settings
from burnish.core.config import NO_JUDGE, RULES, Config, load_config
from burnish.core.errors import ConflictError, InputError, describe
from burnish.core.installing import install_command
from burnish.core.scratch_store import ScratchStore
from burnish.models.names import canonical_name
from burnish.scoring.contracts.contract import read_contracts
from burnish.wiring.project import ANY_PROMPT, Project
from burnish.wiring.stores import is_remote, open_store

_SYNC = "burnish prompt sync"


def check_setup(config_path: Path, in_cloud: bool) -> list[Finding]:
    local = _Local(config_path, in_cloud)
    findings = local.findings()
    return findings + (_deployment_findings(local.config, local.models) if in_cloud else [])


def _deployment_findings(config: Config | None, models: list[str]) -> list[Finding]:
    try:
        from burnish.cloud.doctor_resources import check_deployment

        return check_deployment(Settings.from_environment(), config.store if config else None, models)
    except ImportError:
        problem = unchecked("Checking a deployment needs the 'deploy' extra.", install_command("deploy"))
    except InputError as error:
        problem = unchecked(str(error), "terraform output -raw env > cloud.env")
    return run_check(Check("deployment", "on Google Cloud", lambda: [problem]))


def _edit(path: Path) -> str:
    return f"${{EDITOR:-vi}} {shlex.quote(str(path))}"


def _explain(fix: str, error: Exception) -> Defect:
    """Turns an error into a problem. An outage counts as unchecked, and a command in the message becomes the fix."""
    named = re.search(r"`(burnish [^`]+)`|[Rr]un: ((?:pip|gcloud) .+)", describe(error))
    command = named and (named[1] or named[2])
    if isinstance(error, InputError | ConflictError):
        return Defect(describe(error), command or fix)
    return unchecked(describe(error), command) if command else unchecked(describe(error))


class _Local:
    def __init__(self, config_path: Path, in_cloud: bool) -> None:
        self._path = config_path
        self._in_cloud = in_cloud
        self._folder = config_path.resolve().parent
        self.config: Config | None = None
        self.models: list[str] = []

    def findings(self) -> list[Finding]:
        fix = _edit(self._path) if self._path.exists() else "burnish init"
        findings = run_check(Check("config", str(self._path), self._load), partial(_explain, fix))
        if (config := self.config) is None:
            skipped = unchecked("The agent, cases, store and prompt need a valid config.", fix)
            return findings + run_check(Check("project", str(self._folder), lambda: [skipped]))

        def check(name: str, subject: object, problems: Callable[[], Iterable[Defect]], fix: str = fix) -> bool:
            findings.extend(run_check(Check(name, str(subject), problems), partial(_explain, fix)))
            return findings[-1].status == "ok"

        has_agent = check(
            "agent", config.agent_module or "with no code", partial(self._agent, config), self._agent_fix(config)
        )
        if self._in_cloud:
            check("models", "in the bundle", partial(self._bundled_models, config, has_agent))
        if config.scorers or config.policy_path:
            check("scorers", ", ".join(config.scorers) or "the policy", partial(self._scorers, config))
        for path, read in [(config.eval_cases_path, read_cases), (config.traffic_pool, read_questions)]:
            if path:
                check("cases", path.name, partial(_readable, read, path), _edit(path))
        has_store = check("store", config.store, partial(self._stored, config))
        copies = [(config.prompts_path.name, self._mirror)] if config.prompts_path else []
        copies += [("Vertex AI", self._vertex)] if config.prompt_storage == "vertex" else []
        for subject, problems in copies:
            blocked = unchecked("It can be compared only with a live prompt in the store.")
            check("prompt copy", subject, partial(problems, config) if has_store else partial(list, [blocked]))
        return findings

    def _load(self) -> list[Defect]:
        self.config = load_config(self._path)
        if self.config.contract_path:
            read_contracts(self.config.contract_path)
        return []

    def _project(self, config: Config) -> tuple[Project, ScratchStore]:
        """Writes stay in memory, because asking an empty store for the live prompt would seed it."""
        store = ScratchStore(open_store(config.store, self._folder))
        return Project(config, self._folder, store=store), store

    def _agent_fix(self, config: Config) -> str:
        module = self._folder / f"{(config.agent_module or '').removesuffix('.py').replace('.', '/')}.py"
        return _edit(module if module.exists() else self._path)

    def _agent(self, config: Config) -> list[Defect]:
        """Builds the agent and resolves its models, without calling or downloading one."""
        project, _ = self._project(config)
        try:
            project.runner.build(ANY_PROMPT)
        except InputError as error:
            requirements = self._folder / "requirements.txt"
            if isinstance(error.__cause__, ModuleNotFoundError) and requirements.exists():
                return [Defect(str(error), f"pip install -r {shlex.quote(str(requirements))}")]
            raise
        for name in {config.teacher_model_id, config.judge_model_id, config.user_model_id} - {RULES, NO_JUDGE}:
            if name:
                project.model(name)
        return []

    def _scorers(self, config: Config) -> list[Defect]:
        project = self._project(config)[0]
        _ = project.scorers, project.policy
        return []

    def _bundled_models(self, config: Config, has_agent: bool) -> Iterator[Defect]:
        """Checks that the bundle can run each model. Building it misses a model that only the agent's code names."""
        from burnish.cloud.bundle_models import named_models, require_hosted_models
        from burnish.cloud.bundle_requirements import lacking_for, wanted_requirements

        require_hosted_models(self._path)
        wanted = wanted_requirements(config, self._folder)
        in_code = self._project(config)[0].models_in_code() if has_agent else []
        self.models = [canonical_name(name) for name in (*in_code, *(model for _, model in named_models(config)))]
        for name in in_code:
            if lacking := lacking_for(name, wanted):
                yield Defect(
                    f"The functions could not run {name}. Name their model in model_id, "
                    f"or add {lacking} to the agent's requirements.",
                    _edit(self._path),
                )

    def _stored(self, config: Config) -> Iterator[Defect]:
        project, store = self._project(
            config.model_copy(update={"eval_cases_path": None, "prompt_storage": "python_file"})
        )
        project.registry.live()
        project.golden.latest()
        if store.has_changes and is_remote(config.store):
            yield Defect("It holds no live prompt.", _SYNC)

    def _mirror(self, config: Config) -> Iterable[Defect]:
        project, _ = self._project(config.model_copy(update={"prompt_storage": "python_file"}))
        project.registry.require_unedited_copies()
        return []

    def _vertex(self, config: Config) -> Iterable[Defect]:
        project, _ = self._project(config)
        project.vertex_prompt.require_unedited(project.registry, None)
        if project.vertex_prompt.text() != (live := project.registry.live()).text:
            yield Defect(f"It has not caught up with version {live.version}.", _SYNC)


def _readable(read: Callable[[Path], object], path: Path) -> list[Defect]:
    read(path)
    return []
