"""`demo`, `init`, `cycle` and `gate`."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from burnish.cli.common import Call
from burnish.cli.locking import only_cycle
from burnish.config import MAX_TRAFFIC, OVERRIDES
from burnish.errors import ConflictError, InputError
from burnish.files import write_atomically
from burnish.progress import log
from burnish.records import digest
from burnish.scaffold import CONFIG, copy_example
from burnish.store import create, make_untracked_folder
from burnish.telemetry.events import gate_decided

if TYPE_CHECKING:
    from burnish.cycle_records import CycleOptions, CycleResult

_AUTO_CYCLES = 3

TrafficCount = Annotated[int | None, typer.Option(min=1, max=MAX_TRAFFIC, help="How many questions or sessions.")]


def demo(call: Call, folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("burnish-demo")) -> None:
    """Copy the policy example and run one cycle on the local model."""
    from burnish.cycle_records import CycleOptions

    # A shell that is set up for a deployment must not point the demo at its store.
    for variable in OVERRIDES.values():
        os.environ.pop(variable, None)
    marker = folder / ".burnish" / "demo"
    if not marker.exists():
        copy_example("policy", folder)
        make_untracked_folder(marker.parent)
        marker.touch()
    call.named_config = folder / CONFIG
    log.info("The demo is in %s. If it is interrupted, the same command continues it.", folder)
    _run_cycles(call, CycleOptions(), count=1, auto=False, resume=True)


def init(
    call: Call,
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path(),
    example: Annotated[str, typer.Option(metavar="NAME", help="The example to copy.")] = "policy",
) -> None:
    """Start a project from an example."""
    config = copy_example(example, folder)
    call.show({"config": str(config)}, f"Created {config}. Next: burnish cycle --agent-config {config}")


def cycle(
    call: Call,
    cycles: Annotated[int | None, typer.Option(min=1, help="How many cycles. With --auto, the most.")] = None,
    auto: Annotated[bool, typer.Option("--auto", help="Go on while another cycle can help, 3 at most.")] = False,
    eval_only: Annotated[bool, typer.Option("--eval-only", help="Judge the traffic and change nothing.")] = False,
    traffic_count: TrafficCount = None,
    traffic: Annotated[Path | None, typer.Option(metavar="FILE", help="Questions, one a line.")] = None,
    source: Annotated[list[str] | None, typer.Option("--from", metavar="SOURCE", help="Logged sessions.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the last cycle if it is unfinished.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate its calls, cost and time.")] = False,
) -> None:
    """Judge traffic, learn from its failures, and release a better prompt if the gate agrees."""
    from burnish.cycle_records import CycleOptions

    if traffic and source:
        raise InputError("Give --traffic or --from, not both.")
    options = CycleOptions(
        eval_only=eval_only,
        traffic_count=traffic_count,
        traffic_file=str(traffic.absolute()) if traffic else None,
        sources=[each if "://" in each else os.path.abspath(each) for each in source or []],  # noqa: PTH100
    )
    if dry_run:
        _show_estimate(call, options)
    else:
        _run_cycles(call, options, cycles or (_AUTO_CYCLES if auto else 1), auto, resume)


def _show_estimate(call: Call, options: "CycleOptions") -> None:
    from burnish.cycle import estimate_cycle
    from burnish.reports.estimate import estimate_text

    estimate = estimate_cycle(call.project, options)
    details = estimate.model_dump(exclude={"total"}) | {"within_budget": estimate.shortfall is None}
    call.show(estimate.total.model_dump() | details, estimate_text(estimate))


def _run_cycles(call: Call, options: "CycleOptions", count: int, auto: bool, resume: bool) -> None:
    from burnish.cycle import run_cycle
    from burnish.reports.run_folder import run_folder
    from burnish.reports.terminal import cycle_text

    project = call.project
    results: list[CycleResult] = []
    # More traffic can settle an insufficient result, but the same file again cannot.
    promising = ("promoted",) if options.traffic_file or options.sources else ("promoted", "insufficient")

    async def run_all(folder: Path) -> None:
        for number in range(1, count + 1):
            report_dir = folder if count == 1 else folder / f"cycle_{number}"
            result = await run_cycle(project, options, report_dir, resume=resume and number == 1)
            results.append(result)
            log.debug("%s", cycle_text(result))
            if not call.as_json:
                call.show(result, cycle_text(result))
            if result.outcome in ("canary", "awaiting_approval"):
                return
            if auto and (
                result.outcome not in promising or (result.quality_after or 0) >= project.config.quality_threshold
            ):
                return

    try:
        with only_cycle(project), run_folder(project.folder) as folder:
            asyncio.run(run_all(folder))
    except KeyboardInterrupt:
        log.info("Interrupted. What was paid for is saved. To go on: burnish cycle --resume")
        raise
    finally:
        # An earlier cycle may have released a prompt, even if a later one failed.
        if call.as_json and results:
            call.show({"cycles": results}, "")


def gate(
    call: Call,
    candidate_file: Path,
    no_worse: Annotated[bool, typer.Option("--no-worse", help="Ask only that nothing breaks.")] = False,
    publish: Annotated[bool, typer.Option("--publish", help="Release it if it passes, as `promotion` says.")] = False,
) -> None:
    """Test a prompt against the live one, on the golden set. Exits 1 unless it passes."""
    from burnish.golden.golden_set import revise
    from burnish.project import current_user
    from burnish.refresh import stale_cases
    from burnish.release.gate import binding
    from burnish.release.gate_cases import GateCases
    from burnish.release.gate_record import GateRecord
    from burnish.release.promotion import Promotion
    from burnish.reports.run_folder import run_folder
    from burnish.reports.terminal import gate_text

    project = call.project
    candidate, _ = project.prompt_file(candidate_file).read()
    golden = project.golden.cases()
    incumbent = project.registry.live().text
    if publish:
        project.require_unedited_prompt(candidate)
        project.promoter.require_room(candidate)

    async def decide() -> tuple[GateRecord, Promotion | None]:
        the_gate = project.gate(project.teacher(incumbent, await project.ready(incumbent)))
        stale = await stale_cases(project, incumbent, golden)
        record = await the_gate.decide(incumbent, candidate, GateCases.of(revise(golden, stale)), no_worse)
        write_atomically(folder / "gate.json", record.to_bytes())
        gate_decided(record.outcome, record.before.value, record.after.value)
        if not publish or record.outcome != "promote":
            return record, None
        create(project.store, f"gates/{digest(record.summary())[:16]}.json", record)
        cases = GateCases.of(revise(project.golden.cases(), stale))
        current = binding(project.evaluator, incumbent, candidate, cases, project.veto)
        promotion = project.promoter.promote(candidate, record, current, current_user(), occasion=str(folder))
        if promotion.version is None:
            raise ConflictError(promotion.reasons[0])
        return record, promotion

    with run_folder(project.folder) as folder:
        record, promotion = asyncio.run(decide())
    data = record.model_dump(mode="json", exclude={"incumbent_trials", "candidate_trials"})
    version = promotion.version if promotion and promotion.outcome == "promoted" else None
    notes = [*([f"Released as version {version}."] if version else []), *(promotion.reasons if promotion else [])]
    call.show(
        data | {"published_version": version, "promotion": promotion, "report_dir": str(folder)},
        "\n".join([gate_text(record), "", *notes, f"Records: {folder}"]),
    )
    raise typer.Exit(0 if record.outcome == "promote" else 1)
