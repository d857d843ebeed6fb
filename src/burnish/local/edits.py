"""Blunt sentences that make a small model use its tools. `auto` adds them for no other model."""

from collections.abc import Iterator, Sequence
from itertools import islice

from burnish.core.candidate import MAIN, Candidate, split
from burnish.core.passages import locked_sections
from burnish.local.directives import FOLLOW_THE_ID, directives
from burnish.local.examples import HEADING, examples
from burnish.local.routing import CONTRASTS, contrasts, is_misrouted, stops_at_an_id
from burnish.optimize.arena import Arena
from burnish.optimize.brief import Brief
from burnish.scoring.trial import Trial

_TRIES_PER_ROUND = 8

Edit = tuple[str, str]
"""The new instruction, and what changed."""


class SmallModelEdits:
    is_writer = False

    async def optimize(self, brief: Brief, arena: Arena) -> None:
        if not brief.editor.team.is_single:
            return
        arena.allow([*directives(brief.tools), FOLLOW_THE_ID], examples(arena.spare, brief.tools))
        for _ in range(brief.rounds):
            tried = {split(attempt.text)[MAIN] for attempt in arena.attempts}
            fresh = (edit for edit in _edits(brief, arena) if edit[0] not in tried)
            for text, change in list(islice(fresh, _TRIES_PER_ROUND)):
                text = Candidate.of(arena.leader).with_texts({MAIN: text}).prompt
                if (await arena.challenge(text, change, by_model=False)).accepted:
                    break
            if not arena.failures:
                return


def _edits(brief: Brief, arena: Arena) -> Iterator[Edit]:
    """The edits that the leader's failures call for, likeliest first."""
    prompt, tools = split(arena.leader)[MAIN], brief.tools
    lessons = {lesson.case.id: lesson for lesson in brief.mendable}
    failures = [trial for trial in arena.failures if trial.case.id in lessons or trial.case.is_labelled]
    if not failures:
        return
    misrouted = any(is_misrouted(trial, lessons.get(trial.case.id), tools) for trial in failures)
    wordings = directives(tools)
    bare, locked = prompt, "".join(section.text for section in locked_sections(prompt))
    for wording in (wording for wording in wordings if wording not in locked):
        bare = bare.replace(f"{wording}\n\n", "").replace(wording, "")
    stops_early = any(stops_at_an_id(trial.turn.tool_calls, tools) for trial in failures)
    offered = {
        "a rule to follow ids": FOLLOW_THE_ID if stops_early and FOLLOW_THE_ID not in prompt else "",
        "examples": examples(arena.spare, tools) if misrouted and HEADING not in prompt else "",
        "contrasts": contrasts(failures, tools) if CONTRASTS not in prompt else "",
    }
    additions = [(_append(prompt, text), f"Add {name}") for name, text in offered.items() if text]

    # Additions come first once there is a directive: the remaining failures are probably calls to the wrong tool.
    if bare != prompt:
        yield from additions
    # The first reruns count too, because a partial cure can hide that the agent still needs a directive.
    at_first = [trial for trial in brief.diagnosis.reruns if trial.passed is False and bare == prompt]
    if _mostly_did_not_look(failures) or _mostly_did_not_look(at_first):
        # Models differ in which wording they obey.
        for number, wording in enumerate(wordings, 1):
            yield f"{wording}\n\n{bare}", f"Add tool-first directive {number}, at the top"
            yield _append(bare, wording), f"Add tool-first directive {number}"
    if bare == prompt:
        yield from additions


def _mostly_did_not_look(failures: Sequence[Trial]) -> bool:
    looked = sum(bool(trial.consulted_tools or trial.withheld_tools) for trial in failures)
    return bool(failures) and 2 * looked <= len(failures)


def _append(prompt: str, paragraph: str) -> str:
    return f"{prompt.rstrip()}\n\n{paragraph}\n"
