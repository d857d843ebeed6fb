"""The closing lines of a long command: what to run next, and why."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from burnish.cli.common import Call
from burnish.core.defaults import MOVE_MARGIN

if TYPE_CHECKING:
    from burnish.api.gate import GateResult
    from burnish.api.report import ReportResult
    from burnish.cycle.problems import Explanation
    from burnish.cycle.records import CycleOptions, CycleResult


def after_cycle(call: Call, result: "CycleResult", options: "CycleOptions") -> str:
    same = _from(options.sources, options.signals_file)
    same += ["--traffic", nearby(options.traffic_file)] if options.traffic_file else []
    # A bare --resume names no model.
    model = options.model or (result.move.models_after[0] if result.move else None)
    # The same file again would add no case.
    new = ["--from", "NEW_LOGS"] if options.sources else ["--traffic", "NEW_QUESTIONS"] if same else []
    new += ["--model", model] if model else []
    match result.outcome:
        case "good_enough" if model:
            return _may_move(model)
        case "promoted" | "canary" | "awaiting_approval":
            return _after_release(call, result.outcome)
        case "evaluated" if result.quality_before is None:
            return _step(call, "checks the set-up, since no session could be scored", "doctor")
        case "evaluated":
            return _step(call, "learns from the failures, and releases a prompt only if it is better", "cycle", *same)
        case "insufficient":
            return _step(call, "adds held-out cases to those that are kept from this cycle", "cycle", *new)
        case "good_enough":
            return _step(call, "looks for failures in new sessions from production", "cycle", "--from", "NEW_LOGS")
        case _:
            return _step(call, "tries again on new traffic", "cycle", *new)


def after_gate(
    call: Call, result: "GateResult", candidate: Path | None, against: Path | None, model: str | None
) -> str:
    options = ["--no-worse"] if result.no_worse else []
    if result.move and model:
        options = ["--model", model, *(["--margin", f"{result.move.margin:g}"] * (result.move.margin != MOVE_MARGIN))]
    again = ["gate", *([str(candidate)] if candidate else []), *options]
    if result.promotion:
        return _after_release(call, result.promotion.outcome)
    if result.passed and model and not result.diff:
        return _may_move(model)
    if result.passed:
        release = "holds it for your approval" if model else "releases it"
        return _step(call, f"tests it against the live prompt, and {release}", *again, "--publish")
    again += ["--against", str(against)] if against else []
    if result.left_open:
        return _step(call, "decides again, once what left runs unscored is put right", *again)
    if result.model_changed and not model:
        return _step(call, "tests the move, once the agent is back on its earlier model", "gate", "--model", "NAME")
    if result.outcome == "insufficient":
        return _step(call, "adds cases for the gate to decide on", "golden", "import", "CASES_FILE")
    if not candidate:
        return _step(call, "tests a prompt that you have edited for that model", "gate", "PROMPT_FILE", *again[1:])
    return _step(call, "tests it again, after you edit it", *again)


def after_report(call: Call, result: "ReportResult", sources: Sequence[str], signals: Path | None) -> str:
    if not call.has_config:
        return _step(call, "sets Burnish up, when you run it in your agent's folder", "init")
    if not sources:
        return _step(call, "makes such a report for your own agent", "cycle", "--eval-only")
    if not result.scored:
        return _step(call, "checks the set-up, since no session could be scored", "doctor")
    if any(cluster.cause == "prompt" for cluster in result.clusters):
        return _step(call, "learns a better prompt from these failures", "cycle", *_from(sources, signals))
    return _step(call, "looks for failures on generated questions", "cycle", "--eval-only")


def after_init(call: Call, sources: Sequence[str], signals: Path | None, limit: int | None) -> str:
    """The command alone."""
    options = [*_from([], signals), *(["--limit", str(limit)] if limit else [])]
    return call.command_line("explain", *_from(sources, None)[1::2], *options)


def after_explain(call: Call, result: "Explanation", sources: Sequence[str], signals: Path | None) -> str:
    if any(problem.fixed_share for problem in result.problems):
        purpose = "repairs what an experiment confirms, and releases it if it is better"
        return _step(call, purpose, "cycle", *_from(sources, signals))
    if any(problem.sentence for problem in result.problems):
        return _step(call, "tests a copy of the prompt in which you have corrected that", "gate", "FILE", "--no-worse")
    return _step(call, "looks again, at other sessions", "explain", "NEW_LOGS")


def nearby(path: str | Path) -> str:
    """Relative, if it is inside the working folder."""
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else str(path)


def _may_move(model: str) -> str:
    return f"Next: move your agent to {model}, and set model_id if the config has it.\n  The prompt is unchanged."


def _after_release(call: Call, outcome: str) -> str:
    if outcome == "canary":
        return _step(call, "judges the canary, once it has served sessions", "canary", "--from", "NEW_LOGS")
    if outcome == "awaiting_approval":
        return _step(call, "shows the evidence for your decision. With no browser, use `prompt approve`", "review")
    if mirror := call.project.config.prompts_path:
        why = f"shows what is live. {nearby(mirror)} holds the new prompt, and `prompt rollback` undoes the release"
        return _step(call, why, "status")
    return _step(call, "prints the new prompt. Put it in your agent's code, or use burnish.serve", "prompt", "show")


def _from(sources: Sequence[str], signals: str | Path | None) -> list[str]:
    """A URL may hold a password, and this output may reach a CI log."""
    shown = [("SOURCE" if "@" in each else each) if "://" in each else nearby(each) for each in sources]
    return [word for each in shown for word in ("--from", each)] + (["--signals", nearby(signals)] if signals else [])


def _step(call: Call, purpose: str, *words: str) -> str:
    return f"Next: {call.command_line(*words)}\n  It {purpose}."
