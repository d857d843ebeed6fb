"""Builds the parts that only a cycle's stages use, from a project."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from burnish.agents.evaluation import Evaluator
from burnish.agents.runner import AgentRunner
from burnish.agents.traffic import Traffic
from burnish.core.candidate import join
from burnish.core.records import digest
from burnish.core.tools import ToolSignature
from burnish.gate.confirmation import Confirmation
from burnish.gate.gate import Gate
from burnish.gate.holdout_budget import HoldoutBudget
from burnish.local.directives import WORDING
from burnish.local.entailment import load_encoder
from burnish.models.calls import prepare
from burnish.models.names import LOCAL_PREFIX
from burnish.models.traits import traits_of
from burnish.optimize.audit import Auditor
from burnish.optimize.changes import Editor, Wording
from burnish.optimize.teacher import Teacher
from burnish.wiring.optimizers import optimizers_of
from burnish.wiring.project import Project


def prepare_helpers(project: Project, eval_only: bool) -> None:
    """Loads the judge, the teacher's model and the optimizers, so that a bad setting fails before any spending."""
    _ = project.embedder, project.config.user_model_id and project.caller(project.config.user_model_id)
    if project.panel.name.startswith(LOCAL_PREFIX):
        load_encoder()
    if not eval_only:
        optimizers_of(project)
        _ = project.writer, project.veto


def traffic_of(project: Project, prompt: str, tools: list[ToolSignature]) -> Traffic:
    first = next(filter(str.strip, project.source.team(prompt).parts.values()), "")
    description = project.runner.build(prompt).description or first.strip().partition("\n")[0]
    is_small = traits_of(project.writer.model).is_small
    policy = None if is_small else project.policy or join(project.source.team(prompt).parts)
    config, sandbox = project.config, project.sandbox
    has_goals = config.has_multi_turn_traffic
    return Traffic(
        config, project.folder, project.writer, description, tools, policy, has_goals, sandbox, project.redactor
    )


def editor_of(
    project: Project, prompt: str, tools: Sequence[ToolSignature], runner: AgentRunner | None = None
) -> Editor:
    """An editor whose added sentences are worded for the model that will read them."""
    is_small = (runner or project.runner).traits(prompt).is_small
    return Editor(project.source.team(prompt), tools, WORDING if is_small else Wording())


def teacher_of(project: Project, evaluator: Evaluator, prompt: str, suspects: Collection[str] = ()) -> Teacher:
    runner = project.runner_for(project.config.teacher_model_id or project.config.model_id)
    if runner.model:
        prepare(project.model(runner.model))
    editor = editor_of(project, prompt, evaluator.panel.tools, runner)
    return Teacher(replace(evaluator, runner=runner), editor, suspects)


def auditor_of(project: Project, tools: Sequence[ToolSignature]) -> Auditor | None:
    """The judge's model, set up to audit the prompt. None for a small model, and with no model judge."""
    caller = project.judges_model()
    return Auditor(caller, tools, project.policy) if caller and not traits_of(caller.model).is_small else None


def gate_of(project: Project, evaluator: Evaluator, teacher: Teacher) -> Gate:
    config, can_write = project.config, any(not tool.may_run for tool in evaluator.panel.tools)
    budget = HoldoutBudget(project.store)
    # An agent with no code gets its tools from logs. They join its digest, so new ones void a stored decision.
    agent = project.agent_code() if config.agent_module else digest([project.agent_code(), evaluator.panel.tools])
    gate = Gate(evaluator, teacher, config.limits, config.gate_repeats, budget, project.veto, agent, can_write)
    if not project.sandbox:
        return gate
    confirmation = Confirmation(project.writer, project.redactor, config.whole_conversations, config.concurrency)
    agent = digest([agent, project.sandbox.code, config.user_model_id, config.whole_conversations])
    return replace(gate, agent_code=agent, confirmation=confirmation)
