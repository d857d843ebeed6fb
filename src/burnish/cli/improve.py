"""`cycle` and `gate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from burnish.cli.common import Call
from burnish.cli.sessions import Signals
from burnish.core.defaults import MAX_TRAFFIC, MOVE_MARGIN
from burnish.core.errors import InputError
from burnish.core.progress import log

if TYPE_CHECKING:
    from burnish.cycle.records import CycleOptions, CycleResult

_AUTO_CYCLES = 3

TrafficCount = Annotated[int | None, typer.Option(min=1, max=MAX_TRAFFIC, help="How many questions or sessions.")]
Margin = Annotated[
    float | None, typer.Option(metavar="SHARE", help=f"How much worse it may be. By default {MOVE_MARGIN}.")
]
Summary = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the decision as Markdown.")]


def cycle(
    call: Call,
    cycles: Annotated[int | None, typer.Option(min=1, help="How many cycles. With --auto, the most.")] = None,
    auto: Annotated[bool, typer.Option("--auto", help="Go on while another cycle can help, 3 at most.")] = False,
    eval_only: Annotated[bool, typer.Option("--eval-only", help="Judge the traffic and change nothing.")] = False,
    traffic_count: TrafficCount = None,
    traffic: Annotated[Path | None, typer.Option(metavar="FILE", help="Questions, one a line.")] = None,
    source: Annotated[list[str] | None, typer.Option("--from", metavar="SOURCE", help="Logged sessions.")] = None,
    signals: Signals = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Repair the prompt for a move to this model.")
    ] = None,
    margin: Margin = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the last cycle if it is unfinished.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate its calls, cost and time.")] = False,
    summary: Summary = None,
) -> None:
    """Judge traffic, learn from its failures, and release a better prompt if the gate agrees."""
    from burnish.api.cycle import cycle_options

    options = cycle_options(source or [], traffic, traffic_count, eval_only, signals, model, margin)
    if dry_run and summary:
        raise InputError("Give --dry-run or --summary, not both: a dry run decides nothing.")
    if dry_run:
        _show_estimate(call, options)
    else:
        show_cycles(call, options, cycles or (_AUTO_CYCLES if auto else 1), auto, resume, summary)


def _show_estimate(call: Call, options: "CycleOptions") -> None:
    from burnish.api.starting import estimate_cycle
    from burnish.reports.estimate import estimate_text

    estimate = estimate_cycle(call.project, options)
    details = estimate.model_dump(exclude={"total"}) | {"within_budget": estimate.shortfall is None}
    call.show(estimate.total.model_dump() | details, estimate_text(estimate))


def show_cycles(
    call: Call, options: "CycleOptions", count: int, auto: bool, resume: bool, summary: Path | None = None
) -> None:
    from burnish.api.cycle import run_cycles
    from burnish.reports.terminal import cycle_text

    results: list[CycleResult] = []

    def finished(result: "CycleResult") -> None:
        results.append(result)
        if not call.as_json:
            call.summarize(result, f"\n{cycle_text(result, _turned_down(call, result))}")

    try:
        run_cycles(call.project, options, finished, count, auto, resume, summary)
    except KeyboardInterrupt:
        log.info("Interrupted. What was paid for is saved. To go on: %s", call.commands.line("cycle", "--resume"))
        raise
    finally:
        # An earlier cycle may have released a prompt, even if a later one failed.
        if call.as_json and results:
            call.show({"cycles": results}, "")
    if not call.as_json:
        call.summarize(None, str(results[-1].next_step))


def _turned_down(call: Call, result: "CycleResult") -> str:
    from burnish.release.registry import diff

    if not (file := Path(result.report_dir) / "candidate.txt").exists():
        return ""
    live = call.project.registry.get(result.version_before)
    return diff(live.text, file.read_text(encoding="utf-8"), f"version {live.version}", "the candidate, not released")


def gate(
    call: Call,
    candidate_file: Annotated[Path | None, typer.Argument(metavar="[FILE]")] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Test against this prompt, in place of the live one.")
    ] = None,
    no_worse: Annotated[bool, typer.Option("--no-worse", help="Ask only that nothing breaks.")] = False,
    publish: Annotated[bool, typer.Option("--publish", help="Release it if it passes, as `promotion` says.")] = False,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Test a move to this model.")] = None,
    margin: Margin = None,
    summary: Summary = None,
) -> None:
    """Test a prompt or a model against the live one, on the golden set. Exits 1 unless it passes."""
    from burnish.api.gate import run_gate
    from burnish.reports.terminal import gate_text

    result = run_gate(
        candidate_file,
        call.project,
        against=against,
        no_worse=no_worse,
        publish=publish,
        model=model,
        margin=margin,
        summary=summary,
    )
    runs: dict[str, Any] = {"incumbent_trials": True, "candidate_trials": True}
    text = gate_text(result, result.decision, result.diff, result.page)
    call.summarize(result.model_dump(mode="json", exclude=runs | {"whole": runs}), f"{text}\n{result.next_step}")
    raise typer.Exit(0 if result.passed else 1)
