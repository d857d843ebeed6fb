"""Rounds of small edits for the failures that remain, and a last pass that removes the edits that fix nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from burnish.models.meter import UnusableReply
from burnish.optimize.analyst import Analyst, Evidence
from burnish.optimize.arena import Arena, Attempt, Round
from burnish.optimize.brief import Brief
from burnish.optimize.changes import Change
from burnish.optimize.diagnosis import Cure, Lead

_MOST_LOSING_ROUNDS = 2
_CASES_TO_EARN_ITS_PLACE = 4


@dataclass(frozen=True)
class Repair:
    analyst: Analyst
    is_writer = True

    async def optimize(self, brief: Brief, arena: Arena) -> None:
        # The diagnosis had the first round.
        rounds, losses = brief.rounds - bool(arena.rounds), 0
        while rounds and losses < _MOST_LOSING_ROUNDS and await arena.still_fails():
            editor, rounds = brief.editor.of(arena.leader), rounds - 1
            successes = [trial for trial in arena.trials if trial.passed]
            evidence = Evidence(arena.failures, successes, brief.diagnosis.suspects, arena.refuted, arena.reads_logs)
            try:
                leads = await self.analyst.leads(editor, evidence)
            except UnusableReply as error:
                arena.attempts.append(Attempt(change="Small edits", text="", note=str(error)))
                break
            if not any(lead.changes for lead in leads):
                break
            losses += not await arena.try_edits(editor, leads)


async def prune(brief: Brief, arena: Arena) -> None:
    """Undoes the search's edits that fix nothing. The owner's sentences stay, since one may serve an unseen case."""
    # Another optimizer may have changed the prompt between two rounds.
    tails = (arena.rounds[start:] for start in range(len(arena.rounds)))
    rounds = next((tail for tail in tails if _replayed(tail, []) == arena.leader), [])
    idle: list[Change] = []
    for each in rounds:
        for lead in each.leads:
            is_proven = isinstance(lead, Cure) or len(each.changes) == 1
            for change in () if is_proven else lead.changes:
                text = _replayed(rounds, [*idle, change])
                if text and await _does_as_well(arena, text, lead) and arena.fall_back(text, change):
                    idle.append(change)


async def _does_as_well(arena: Arena, text: str, lead: Lead) -> bool:
    fixed = [trial.case for trial in arena.trials if trial.passed and trial.case.id in lead.case_ids]
    # Most edits show their worth on the first case.
    for cases in (fixed[:1], fixed[:_CASES_TO_EARN_ITS_PLACE]):
        if not all(trial.passed for trial in await arena.run(text, cases)):
            return False
    return True


def _replayed(rounds: Sequence[Round], left_out: Sequence[Change]) -> str | None:
    """The prompt after these rounds, without the edits `left_out`. None if a later edit builds on one of them."""
    prompt = rounds[0].editor.team.prompt
    for each in rounds:
        editor = rounds[0].editor.of(prompt)
        moved = [editor.moved(change, each.editor) for change in each.changes if change not in left_out]
        if None in moved:
            return None
        prompt = editor.apply(list(filter(None, moved)))
    return prompt
