"""Puts the records of a gate or a cycle into plain words."""

import math
from collections.abc import Sequence

from burnish.core.candidate import split
from burnish.core.store import load_if_whole
from burnish.cycle.journal import START, Journal
from burnish.cycle.plain_decision import ChangedRule, PlainDecision, Tally
from burnish.cycle.records import CycleResult, Start
from burnish.gate.decision import ALPHA, Comparison, conversations
from burnish.gate.evidence import Pairing
from burnish.gate.record import GateRecord, MoveRecord, approve_with_the_move
from burnish.optimize.intent import why_it_waits
from burnish.optimize.search import Search
from burnish.release.history import CYCLE_AUTHOR
from burnish.release.in_code import comparable
from burnish.release.promotion import NEEDS_A_PERSON, why_it_is_held
from burnish.release.registry import PromptVersion
from burnish.reports.edits import edits_between
from burnish.reports.layout import counted
from burnish.reports.next_steps import after_cycle
from burnish.scoring.standard import dropped_sentences
from burnish.wiring.project import Project

_MOVE_ENDINGS = {"passed": "passed the gate", "blocked": "was blocked", "insufficient": "has too little evidence"}
_UNCALLED_FOR = "It changes a rule that you wrote, and no case, scorer or tool of yours calls for that."
_P = "p is the chance of a result this good if {}. The gate passes a p at or below the level."
_P_OF_A_GAIN = _P.format("the candidate were no better than the live prompt")
_P_OF_A_MOVE = _P.format("the new model were worse by the whole margin")
_WORN = "The gate asks for more evidence than usual, because it has tested earlier candidates on these cases."
_APPROVE_MODE = 'The config sets promotion to "approve", so a person decides on every release.'


def concluded(project: Project, journal: Journal, result: CycleResult) -> CycleResult:
    """Adds the plain decision and the next step to a cycle's result."""
    search, gate = journal.read("optimizer", Search), journal.read("gate", GateRecord)
    decision = plain_decision(
        project,
        result.outcome,
        result.reasons,
        gate,
        project.registry.load(result.version_before),
        search.finalist if search else None,
        result.candidate_version,
        search,
    )
    step = after_cycle(project, result, journal.require(START, Start).options, gate)
    return result.model_copy(update={"decision": decision, "next_step": step})


def records_behind(project: Project, version: PromptVersion) -> tuple[Journal | None, GateRecord | None]:
    """The cycle that wrote a version, and the gate's record for it. Either may have expired."""
    if version.author.startswith(CYCLE_AUTHOR):
        journal = Journal(project.store, version.author.removeprefix(CYCLE_AUTHOR))
        return journal, journal.read_if_whole("gate", GateRecord)
    return None, load_if_whole(project.store, version.gate.key, GateRecord) if version.gate else None


def plain_decision(
    project: Project,
    outcome: str,
    reasons: Sequence[str],
    record: GateRecord | None,
    live: PromptVersion,
    candidate: str | None,
    candidate_version: int | None,
    search: Search | None = None,
) -> PlainDecision:
    state = project.registry.state()
    waits = list(search.needs_a_person) if search else []
    doubts = record.needs_a_person if record and outcome == "awaiting_approval" else []
    rules = _changed_rules(project, live, candidate, waits) if candidate else []
    if record and record.move:
        waits.append(approve_with_the_move(record.move.models_after))
    because, held = [], ""
    if outcome == "awaiting_approval" and state.candidate and state.candidate.version == candidate_version:
        held = why_it_is_held(state.candidate, record or project.registry.load(state.candidate.version).gate)
        shown = {why_it_waits(rule.old) for rule in rules}
        because = list(dict.fromkeys(_UNCALLED_FOR if each in shown else each for each in waits))
        if not ((because or doubts) and held in ("", NEEDS_A_PERSON)):
            because.append(held or _APPROVE_MODE)
    method = [each for each in reasons if record and _is_about_method(each, record)]
    # The headline already says that the candidate is pending. It does not say that a canary is suspended.
    said = {
        *method,
        *doubts,
        *(waits if because else ()),
        None if state.paused and outcome == "canary" else state.pending,
    }
    rest = [each for each in reasons if each not in said and not (held and each.endswith(held))]
    if method and record and record.p_value is not None and record.level:
        method.append(_P_OF_A_MOVE if record.move else _P_OF_A_GAIN)
    tally, found = _findings(record) if record else (None, [])
    rests_on_the_tally = outcome not in ("blocked", "good_enough") and bool(record and _chance(record, tally))
    return PlainDecision(
        headline=headline(
            outcome, live.version, candidate_version, record.move if record else None, candidate is not None
        ),
        words=[*found, *rest] if rests_on_the_tally else [*rest, *found],
        method=method,
        tally=tally,
        changed_rules=rules,
        waits_because=because,
        refusals_in_doubt=doubts,
    )


def headline(outcome: str, live: int | None, version: int | None, move: MoveRecord | None, has_candidate: bool) -> str:
    if move and outcome in _MOVE_ENDINGS:
        return f"The move to {', '.join(move.models_after)} {_MOVE_ENDINGS[outcome]}"
    passed = f"{f'Version {version}' if version else 'The candidate'} passed the gate"
    return {
        "passed": passed,
        "promoted": f"{passed} and went live",
        "awaiting_approval": f"{passed} and awaits approval",
        "canary": f"{passed} and is in a canary",
        "blocked": "The candidate was blocked" if has_candidate else "The cycle was blocked",
        "good_enough": f"{f'Version {live}' if live else 'The prompt'} is good enough",
        "no_candidate": "No better prompt was found",
        "insufficient": "There is too little evidence to release the candidate" if has_candidate else "",
    }.get(outcome, "")


def _is_about_method(reason: str, record: GateRecord) -> bool:
    # An older record has no `method`, so its statistics are known by their p-value.
    return reason in record.method or (record.p_value is not None and f"(p={record.p_value:.2g}; " in reason)


def _findings(record: GateRecord) -> tuple[Tally | None, list[str]]:
    held_out = Pairing(record.pairs).held_out
    if not (groups := conversations(held_out)):
        return None, []
    changes = [_passes_now(steps) - _passed(steps) for steps in groups]
    tally = Tally(conversations=len(groups), fixed=changes.count(1), lost=changes.count(-1))
    who = "The candidate"
    if record.move:
        who = "The new model" + ", with the new prompt," * (record.binding.candidate != record.binding.incumbent)
    of_all = counted(tally.conversations, "held-out conversation")
    found = [f"{who} fixed {tally.fixed:,} and lost {tally.lost:,} of {of_all}."]
    # The gate's test also counts these, so it can pass with no conversation fixed.
    gains = [
        sum(step.after - step.before for step in steps)
        for steps, change in zip(groups, changes, strict=True)
        if not change
    ]
    better, worse = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    if better or worse:
        found.append(f"Of the rest, {better:,} did better and {worse:,} did worse in some steps or runs.")
    found += filter(None, [_chance(record, tally)])
    if record.more_cases_needed and record.level and not math.isclose(record.level, ALPHA):
        found.append(_WORN)
    if (left := record.held_out_cases - tally.conversations) > 0:
        found.append(f"That leaves out {counted(left, 'conversation')} that the gate did not run or could not score.")
    if others := {case.id for case in record.lost_cases} - {step.case_id for step in held_out}:
        found.append(f"It also lost {counted(len(others), 'other case')}.")
    return tally, found


def _passed(steps: Sequence[Comparison]) -> bool:
    return all(step.working for step in steps)


def _passes_now(steps: Sequence[Comparison]) -> bool:
    return all(step.works_now for step in steps)


def _chance(record: GateRecord, tally: Tally | None) -> str | None:
    """What the statistical test found. None if the test did not decide the outcome."""
    is_shown = record.outcome == "promote"
    if not tally or record.p_value is None or not (is_shown or record.more_cases_needed):
        return None
    if record.move:
        loss = f"a drop in quality of more than {100 * record.move.margin:g} points"
        return f"That makes {loss} unlikely." if is_shown else f"That does not yet rule out {loss}."
    if is_shown:
        return "That gain is unlikely to be chance."
    return "That could still be chance." if tally.fixed > tally.lost else "That shows no clear gain."


def _changed_rules(project: Project, live: PromptVersion, candidate: str, waits: Sequence[str]) -> list[ChangedRule]:
    written = live
    while written.author.startswith(CYCLE_AUTHOR) and written.parent:
        if not (parent := project.registry.readable(written.parent)):
            break
        written = parent
    old, new = comparable(project.store, live.text, candidate)
    owners = comparable(project.store, written.text, old)[0]
    added_by_cycles = set(dropped_sentences("\n".join(split(old).values()), owners))
    return [
        ChangedRule(old=edit.old, new=edit.new, is_uncalled_for=why_it_waits(edit.old) in waits)
        for edit in edits_between(old, new)
        if edit.old and edit.old not in added_by_cycles
    ]
