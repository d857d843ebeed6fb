"""One prompt against another, on the golden set."""

from dataclasses import replace
from pathlib import Path

from burnish.api.calling import ConfigSource, margin_of, open_project
from burnish.cases.case import Case
from burnish.cases.golden_set import revise
from burnish.core.candidate import join
from burnish.core.commands import NextStep
from burnish.core.concurrency import wait_for
from burnish.core.errors import ConflictError, InputError
from burnish.core.files import write_atomically
from burnish.core.store import create
from burnish.cycle.gating import Gating
from burnish.cycle.plain_decision import PlainDecision
from burnish.cycle.refresh import stale_cases
from burnish.gate.cases import GateCases
from burnish.gate.record import GateRecord
from burnish.release.in_code import comparable
from burnish.release.promotion import Promotion
from burnish.release.registry import PromptVersion, diff
from burnish.reports.next_steps import after_gate, after_release
from burnish.reports.pages import gathering
from burnish.reports.pages.writing import write_gate_page
from burnish.reports.run_folder import run_folder
from burnish.reports.summary import start_summary, write_summary
from burnish.telemetry.events import gate_decided
from burnish.wiring.project import Project, current_user


class GateResult(GateRecord):
    decision: PlainDecision
    next_step: NextStep
    diff: str
    promotion: Promotion | None
    """What `publish` did with a prompt that passed."""
    published_version: int | None
    """The new live version. None while the prompt is in a canary or awaits approval."""
    model_changed: bool
    """The live prompt was tested on another model than the agent now runs on."""
    report_dir: str
    page: str

    @property
    def passed(self) -> bool:
        return self.outcome == "promote"


def run_gate(
    candidate_file: str | Path | None = None,
    config: ConfigSource = "config.json",
    *,
    against: str | Path | None = None,
    no_worse: bool = False,
    publish: bool = False,
    model: str | None = None,
    margin: float | None = None,
    summary: str | Path | None = None,
) -> GateResult:
    """Tests the prompt in a file against the live one, or against the one in the file `against`.

    With `model`, that prompt runs on it, and has to be within `margin`. The live prompt is then the default.
    The decision is also written to the file `summary`, as Markdown for a pull request.
    """
    if against and publish:
        raise InputError("Give --against or --publish, not both: only a win over the live prompt is released.")
    margin = margin_of(model, margin)
    if not (candidate_file or model):
        raise InputError("Give a file with the prompt to test, or --model NAME, or both.")
    if model and no_worse:
        raise InputError("Give --model or --no-worse, not both: a move has to be within --margin.")
    project = open_project(config)
    if summary:
        start_summary(project, Path(summary), candidate_file, against)
    candidate = project.read_prompt(Path(candidate_file)) if candidate_file else project.registry.live().text
    golden = project.golden.cases()
    baseline = _unregistered(project, Path(against)) if against else project.registry.live()
    incumbent = baseline.text
    if publish and model and candidate == incumbent:
        raise InputError("--publish releases a new prompt, and never changes the model. To move, set model_id.")
    if publish:
        project.require_unedited_prompt(candidate)
        project.promoter.require_room(candidate)

    async def decide() -> tuple[Gating, GateRecord, list[Case]]:
        evaluator = project.evaluator(await project.ready(incumbent))
        if against and not project.policy and project.registry.last_written().text == candidate:
            # In a pull request's checkout, the prompt that a person last wrote is the one under test.
            standard = replace(evaluator.panel.standard, policy=join(project.source.team(incumbent).parts))
            evaluator = replace(evaluator, panel=replace(evaluator.panel, standard=standard))
        gating = Gating(project, evaluator, incumbent, model=model, margin=margin)
        if model:
            gating.require_a_move()
        stale = await stale_cases(project, incumbent, golden)
        return gating, await gating.decide_for_a_person(candidate, _gate_cases(project, stale), no_worse), stale

    with run_folder(project.folder) as folder:
        gating, record, stale = wait_for(decide())
        write_atomically(folder / "gate.json", record.to_bytes())
        gate_decided(record.outcome, record.before.value, record.after.value)
        promotion = None
        if publish and record.outcome == "promote":
            promotion = _publish(gating, candidate, record, stale, occasion=str(folder))
        if promotion:
            step = after_release(project, promotion.outcome)
        else:
            step = after_gate(project.commands, record, candidate_file, against, model, bool(gating.changed_model))
        content = gathering.of_gate(project, record, baseline, candidate, promotion, step)
        page = write_gate_page(project, folder, content)
        if summary:
            write_summary(Path(summary), [content])
    return GateResult(
        **dict(record),
        decision=content.plain,
        next_step=step,
        diff=diff(
            *comparable(project.store, incumbent, candidate), str(against or "live"), str(candidate_file or "live")
        ),
        promotion=promotion,
        published_version=promotion.version if promotion and promotion.outcome == "promoted" else None,
        model_changed=bool(gating.changed_model),
        report_dir=str(folder),
        page=str(page),
    )


def _gate_cases(project: Project, stale: list[Case]) -> GateCases:
    return GateCases.of(revise(project.golden.cases(), stale), guards=project.golden.latest().guards)


def _unregistered(project: Project, file: Path) -> PromptVersion:
    """Versions start at 1, so 0 is no version of the registry."""
    return PromptVersion(version=0, text=project.prompt_file(file).read()[0], author=str(file))


def _publish(gating: Gating, candidate: str, record: GateRecord, stale: list[Case], occasion: str) -> Promotion:
    create(gating.project.store, record.summary().key, record)
    cases = _gate_cases(gating.project, stale)
    promotion = gating.promote(candidate, record, cases, current_user(), occasion)
    if promotion.version is None:
        raise ConflictError(promotion.reasons[0])
    return promotion
