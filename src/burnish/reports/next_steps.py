"""What to run after each outcome, and why. The terminal, the page and the summary show the same step."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from burnish.core.commands import Commands, NextStep
from burnish.core.defaults import MOVE_MARGIN

if TYPE_CHECKING:
    from burnish.cycle.records import CycleOptions, CycleResult
    from burnish.gate.record import GateRecord
    from burnish.scoring.causes import Cluster
    from burnish.scoring.problems import Problem
    from burnish.wiring.project import Project

_NOTHING_SCORED = "checks the set-up, since no session could be scored"


def after_cycle(
    project: "Project", result: "CycleResult", options: "CycleOptions", gate: "GateRecord | None"
) -> NextStep:
    step = project.commands.step
    same = _from(options.sources, options.signals_file)
    same += ["--traffic", nearby(options.traffic_file)] if options.traffic_file else []
    # The same file again would add no case.
    logs = ["--from", "NEW_LOGS", *(["--signals", "NEW_SIGNALS"] if options.signals_file else [])]
    new = logs if options.sources else ["--traffic", "NEW_QUESTIONS"] if same else []
    new = [*new, *_move(options.model, options.margin)]
    match result.outcome:
        case "good_enough" if options.model:
            return _may_move(options.model)
        case "promoted" | "canary" | "awaiting_approval":
            return after_release(project, result.outcome)
        case "evaluated" | "insufficient" if result.quality_before is None and not gate:
            return step(_NOTHING_SCORED, "doctor")
        case _ if project.deployed:
            return step("shows the live version and recent cycles. New sessions start the next cycle", "status")
        case "blocked" if not gate:
            return step("looks for a better prompt, after you change `limits` in the config", "cycle", *same)
        case "insufficient" if gate and gate.left_open:
            return step("tries again, after you fix what left runs unscored", "cycle", *new)
        case "evaluated":
            return step("learns from the failures, and releases a prompt only if it is better", "cycle", *same)
        case "insufficient":
            return step("adds held-out cases to those that are kept from this cycle", "cycle", *new)
        case "good_enough":
            return step("looks for failures in new sessions from production", "cycle", *logs)
        case _:
            return step("tries again on new traffic", "cycle", *new)


def after_gate(
    commands: Commands,
    record: "GateRecord",
    candidate: str | Path | None,
    against: str | Path | None,
    model: str | None,
    model_changed: bool,
) -> NextStep:
    """For a gate that released nothing."""
    step = commands.step
    options = _move(model, record.move.margin) if record.move else ["--no-worse"] * record.no_worse
    again = ["gate", *([str(candidate)] if candidate else []), *options]
    if record.outcome == "promote" and record.binding.candidate == record.binding.incumbent:
        return _may_move(model) if model else NextStep(None, "Nothing to release, since the prompt is unchanged.")
    if record.outcome == "promote":
        release = "holds it for your approval" if model else "releases it"
        return step(f"tests the candidate against the live prompt, and {release}", *again, "--publish")
    again += ["--against", str(against)] if against else []
    if record.needs_a_person:
        return step("decides again, after you set `must_refuse` in that case", *again)
    if record.left_open:
        return step("decides again, after you fix what left runs unscored", *again)
    if model_changed and not model:
        return step("tests the move, once the agent is back on its earlier model", "gate", "--model", "NAME")
    has_enough_cases = (record.more_cases_needed or math.inf) < record.held_out_cases
    shows_no_gain = has_enough_cases and not record.move and record.after.passed <= record.before.passed
    if record.outcome == "insufficient" and not shows_no_gain:
        return step("adds cases for the gate to decide on", "golden", "import", "CASES_FILE")
    if not candidate:
        return step("tests a prompt that you have edited for that model", "gate", "PROMPT_FILE", *again[1:])
    return step("tests the prompt again, after you edit it", *again)


def after_release(project: "Project", outcome: str) -> NextStep:
    step = project.commands.step
    if outcome == "canary" and project.registry.state().paused:
        return step("ends the pause, and starts the canary afresh", "resume")
    if outcome == "canary" and project.deployed:
        return step("shows how the canary is doing. The deployment judges it without you", "status")
    if outcome == "canary":
        return step("judges the canary, once it has served sessions", "canary", "--from", "NEW_LOGS")
    if outcome == "awaiting_approval":
        return step(
            "lets you approve or reject the candidate. With no browser, use `prompt approve` or `prompt reject`",
            "review",
        )
    undo = "`prompt rollback` undoes the release"
    if project.deployed:
        return step(f"shows what is live. {undo}", "status")
    if mirror := project.config.prompts_path:
        return step(f"shows what is live. {nearby(mirror)} holds the new prompt, and {undo}", "status")
    return step(f"prints the new prompt. Put it in your agent's code, or use burnish.serve. {undo}", "prompt", "show")


def after_report(
    commands: Commands | None,
    scored: int,
    clusters: Sequence["Cluster"],
    sources: Sequence[str],
    signals: str | Path | None,
) -> NextStep:
    """`commands` is None if there is no config. `sources` is empty for the sample logs."""
    if not sources:
        return Commands().step("sets Burnish up, when you run it in your agent's folder", "init")
    if not commands:
        purpose = "starts a project from these logs, so that `explain` can find the sentence behind each problem"
        return Commands().step(purpose, "init", *_from(sources, signals))
    if not scored:
        return commands.step(_NOTHING_SCORED, "doctor")
    if any(cluster.cause == "prompt" for cluster in clusters):
        return commands.step("learns a better prompt from these failures", "cycle", *_from(sources, signals))
    return commands.step("looks for failures on generated questions", "cycle", "--eval-only")


def after_init(commands: Commands, sources: Sequence[str], signals: Path | None, limit: int | None) -> str:
    """Returns only the command, since `init` explains it itself."""
    options = [*_from([], signals), *(["--limit", str(limit)] if limit else [])]
    return commands.line("explain", *_from(sources, None)[1::2], *options)


def after_explain(
    commands: Commands, problems: Sequence["Problem"], sources: Sequence[str], signals: str | Path | None
) -> NextStep:
    if any(problem.fixed_share for problem in problems):
        purpose = "repairs what an experiment confirms, and releases it if it is better"
        return commands.step(purpose, "cycle", *_from(sources, signals))
    if any(problem.sentence for problem in problems):
        purpose = "tests a copy of the prompt in which you have corrected that"
        return commands.step(purpose, "gate", "FILE", "--no-worse")
    return commands.step("looks again, at other sessions", "explain", "NEW_LOGS")


def nearby(path: str | Path) -> str:
    """Makes a path relative if it is inside the working folder."""
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else str(path)


def _move(model: str | None, margin: float) -> list[str]:
    return ["--model", model, *(["--margin", f"{margin:g}"] * (margin != MOVE_MARGIN))] if model else []


def _may_move(model: str) -> NextStep:
    return NextStep(
        None, f"Move your agent to {model}, and set model_id if the config has it. The prompt is unchanged."
    )


def _from(sources: Sequence[str], signals: str | Path | None) -> list[str]:
    """The options that name these sources. A URL with a password is hidden, since this may reach a CI log."""
    shown = [("SOURCE" if "@" in each else each) if "://" in each else nearby(each) for each in sources]
    return [word for each in shown for word in ("--from", each)] + (["--signals", nearby(signals)] if signals else [])
