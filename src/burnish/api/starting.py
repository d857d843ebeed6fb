"""What happens on one machine before a cycle's first stage: resuming, checks and the estimate."""

from dataclasses import dataclass
from pathlib import Path

from burnish.core.progress import log
from burnish.core.records import digest
from burnish.core.tools import ToolSignature
from burnish.cycle.checkpoint import CheckpointMeter
from burnish.cycle.checks import require_worth_starting
from burnish.cycle.estimate import Estimate, estimate
from burnish.cycle.gating import Gating
from burnish.cycle.input import CycleInput, first_prompt_in_logs, read_input
from burnish.cycle.journal import RECONFIGURED, START, Journal, new_cycle_id
from burnish.cycle.rates import Rates
from burnish.cycle.records import CycleOptions, CycleOutcome, CycleResult, Sessions, Start
from burnish.cycle.resuming import Resumption, resumption
from burnish.release.logs import look_at_logs
from burnish.release.registry import PromptVersion
from burnish.reports.next_steps import after_release
from burnish.reports.pages import gathering
from burnish.reports.pages.writing import write_run_page
from burnish.wiring.project import Project
from burnish.wiring.stage_parts import prepare_helpers


@dataclass(frozen=True)
class Started:
    """A cycle that has passed its checks."""

    project: Project
    meter: CheckpointMeter
    journal: Journal
    given: CycleInput
    incumbent: PromptVersion
    """The prompt that was live when the cycle started."""
    tools: list[ToolSignature]
    is_resumed: bool


async def start_cycle(project: Project, options: CycleOptions, report_dir: Path, resume: bool) -> Started | CycleResult:
    """Opens a new cycle or the unfinished one. Returns a result instead if an earlier candidate is still undecided."""
    plan = resumption(project, options) if resume else Resumption(options)
    if first := first_prompt_in_logs(project, plan.options):
        project.registry.start(first)
    if not (plan.options.eval_only or plan.has_proposed):
        await _look_at_canary(project, plan.options)
        if waiting := _waiting_for_candidate(project, report_dir):
            return waiting
        # Judging the canary may have changed the live prompt.
        plan = resumption(project, plan.options) if plan.cycle_id else plan
    journal = Journal(project.store, plan.cycle_id or new_cycle_id(), report_dir)
    meter = CheckpointMeter(project.config.budget, journal.ledger)
    project = project.with_meter(meter)
    fresh = Start(version=project.registry.live().version, options=plan.options, agent=project.agent_digest)
    start = journal.read(START, Start) or fresh
    incumbent = project.registry.get(start.version)

    # The input is checked first, because loading a model is slow.
    given = read_input(project, start.options, journal.read("sessions", Sessions))
    logged = given.logged.sessions if given.logged else ()
    require_worth_starting(project, start, given.size, logged, given.questions, is_under_way=journal.has("golden"))
    if given.tools:
        journal.write("tools", given.tools)
    tools = await project.ready(incumbent.text)
    prepare_helpers(project, start.options.eval_only)
    evaluator = project.evaluator(tools)
    if model := start.options.model:
        Gating(project, evaluator, incumbent.text, model=model, margin=start.options.margin).require_a_move()
    setup = digest([project.runner.model_names(incumbent.text), evaluator.panel.digest])
    start = start.model_copy(update={"setup": setup})
    # Only the gate reads this record. After the gate, the cycle's own release would count as a change of setup.
    if journal.write(START, start).setup != setup and not journal.has("gate"):
        journal.write(RECONFIGURED, start)
    return Started(project, meter, journal, given, incumbent, tools, is_resumed=bool(plan.cycle_id))


def estimate_cycle(project: Project, options: CycleOptions) -> Estimate:
    """Estimates a cycle without loading or calling a model."""
    prompt = first_prompt_in_logs(project, options) or project.registry.live().text
    given = read_input(project, options)
    logged = given.logged.sessions if given.logged else ()
    rates = Rates(project, prompt, options.model, logged)
    return estimate(rates, options, given.size, given.questions, runs_scorers=True)


async def _look_at_canary(project: Project, options: CycleOptions) -> None:
    if options.sources and project.registry.state().canary:
        log.info(
            "%s",
            (
                await look_at_logs(
                    project.registry, project.config, options.sources, lambda: project.panel, options.signals_file
                )
            ).reason,
        )


def _waiting_for_candidate(project: Project, report_dir: Path) -> CycleResult | None:
    """The result to report if a candidate is undecided. No new cycle starts until it is decided."""
    state = project.registry.state()
    if not (state.candidate and state.pending):
        return None
    reasons = [state.pending, "No new cycle was started."]
    content = gathering.of_waiting(project, reasons)
    outcome: CycleOutcome = "canary" if state.candidate.canary else "awaiting_approval"
    return CycleResult(
        cycle_id="",
        outcome=outcome,
        reasons=reasons,
        decision=content.decision if content else None,
        next_step=after_release(project, outcome),
        version_before=state.live,
        version_after=state.live,
        candidate_version=state.candidate.version,
        model_calls=project.meter.model_calls,
        usd=project.meter.usd,
        report_dir=str(report_dir),
        page=str(write_run_page(report_dir, content)) if content else None,
    )
