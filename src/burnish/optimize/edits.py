"""The `edits` optimizer: small edits, found by trying them. No model has to write anything."""

from collections.abc import Iterator, Sequence
from itertools import islice

from burnish.core.text import topic_stems
from burnish.core.tools import ToolSignature
from burnish.optimize.directives import FOLLOW_THE_ID, directives
from burnish.optimize.examples import HEADING, examples
from burnish.optimize.passages import Passage, locked_sections, passages, without
from burnish.optimize.prompt_rules import PromptRules
from burnish.optimize.routing import CONTRASTS, ROUTING, contrasts, is_misrouted, routing, stops_at_an_id
from burnish.optimize.search import Arena, Brief

_TRIES_PER_ROUND = 8

Edit = tuple[str, str]
"""The new prompt, and what changed."""


class Edits:
    async def optimize(self, brief: Brief, arena: Arena) -> None:
        for _ in range(brief.rounds):
            tried = {attempt.text for attempt in arena.attempts}
            fresh = (edit for edit in _edits(brief, arena) if edit[0] not in tried)
            for text, change in list(islice(fresh, _TRIES_PER_ROUND)):
                if (await arena.challenge(text, change)).accepted:
                    break
            if not arena.failures:
                return


def _edits(brief: Brief, arena: Arena) -> Iterator[Edit]:
    """The edits that the leader's failures call for, likeliest first."""
    prompt, tools = arena.leader, brief.tools
    lessons = {lesson.case.id: lesson for lesson in brief.mendable}
    failures = [trial for trial in arena.failures if trial.case.id in lessons or trial.case.is_labelled]
    if not failures:
        return
    did_not_look = [trial for trial in failures if not (trial.consulted_tools or trial.withheld_tools)]
    misrouted = any(is_misrouted(trial, lessons.get(trial.case.id), tools) for trial in failures)
    wordings = directives(tools)
    bare, locked = prompt, "".join(section.text for section in locked_sections(prompt))
    for wording in (wording for wording in wordings if wording not in locked):
        bare = bare.replace(f"{wording}\n\n", "").replace(wording, "")
    anatomy = PromptRules(bare, tools)
    stops_early = any(stops_at_an_id(trial.turn.tool_calls, tools) for trial in failures)
    offered = {
        "a rule to follow ids": FOLLOW_THE_ID if stops_early and FOLLOW_THE_ID not in prompt else "",
        "examples": examples(arena.spare, tools) if misrouted and HEADING not in prompt else "",
        "contrasts": contrasts(failures, tools) if CONTRASTS not in prompt else "",
        "routing lines": routing(brief.taught, tools, arena.leads) if misrouted and ROUTING not in prompt else "",
    }
    additions = [(_append(prompt, text), f"Add {name}") for name, text in offered.items() if text]

    # With a directive in place, a few failures that remain are more likely a wrong call than a weak wording.
    if bare != prompt:
        yield from additions
    if len(did_not_look) * 2 >= len(failures):
        # Removal alone gains little, so each one is paired with a directive. Models differ in which they obey.
        cleared = without(bare, anatomy.fallbacks)
        verb = "Replace the fallback with" if anatomy.fallbacks else "Add"
        for number, wording in enumerate(wordings, 1):
            yield f"{wording}\n\n{cleared}", f"{verb} tool-first directive {number}, at the top"
            in_place = without(bare, anatomy.fallbacks, wording) if anatomy.fallbacks else _append(bare, wording)
            yield in_place, f"{verb} tool-first directive {number}"
    if bare == prompt:
        yield from additions
    start = prompt if bare != prompt else f"{wordings[0]}\n\n{without(bare, anatomy.fallbacks)}"
    # The prompt's own text can only be to blame for an answer that no tool result shaped.
    bad_answers = [trial.turn.answer or "" for trial in did_not_look]
    good_answers = [lesson.good_answer or "" for lesson in brief.taught]
    for blame, passage in _suspects(start, tools, bad_answers, good_answers):
        # Only what the failures echo is worth the runs, unless nothing else has helped at all.
        if blame > 0 or prompt == brief.prompt:
            yield without(start, [passage]), f"Remove {passage.text[:40]!r}"


def _suspects(
    prompt: str, tools: Sequence[ToolSignature], bad_answers: list[str], good_answers: list[str]
) -> list[tuple[float, Passage]]:
    """Passages that may be removed, by how much more the bad answers echo them than the good ones."""
    protected = PromptRules(prompt, tools).protected
    wordings = directives(tools)

    def echo(passage: Passage, answers: list[str]) -> float:
        stems = topic_stems(passage.text)
        shares = [len(stems & topic_stems(answer)) / max(len(stems), 1) for answer in answers]
        return sum(share >= 0.5 for share in shares) / max(len(answers), 1)

    scored = [
        (echo(passage, bad_answers) - echo(passage, good_answers), passage)
        for passage in passages(prompt)
        if not passage.overlaps(protected)
        and not any(passage.text in wording or wording in passage.text for wording in wordings)
    ]
    return sorted(scored, key=lambda pair: -pair[0])


def _append(prompt: str, paragraph: str) -> str:
    return f"{prompt.rstrip()}\n\n{paragraph}\n"
