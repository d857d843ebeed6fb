"""The `edits` optimizer: small edits, found by trying them. No model has to write anything."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from burnish.improve.anatomy import Anatomy
from burnish.improve.directives import directives
from burnish.improve.leads import Leads
from burnish.improve.passages import Passage, locked_sections, passages, without
from burnish.improve.search import Arena, Brief
from burnish.improve.teacher import Lesson
from burnish.runs.tools import ToolSignature
from burnish.sessions.record import ToolCall
from burnish.text import leaves, stem, topic_stems, topic_words

_TRIES_PER_ROUND = 8
_CUES_PER_ROUTE = 8
_ROUTING_HEADING = "When you call a tool:"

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
    taught = {lesson.case.id: lesson for lesson in brief.taught}
    failures = [trial for trial in arena.failures if trial.case.id in taught]
    if not failures:
        return
    did_not_look = [trial for trial in failures if not trial.consulted_tools]
    misrouted = any(
        _routes(trial.turn.tool_calls, tools) != _routes(taught[trial.case.id].tool_calls, tools) for trial in failures
    )
    wordings = directives(tools)
    bare, locked = prompt, "".join(section.text for section in locked_sections(prompt))
    for wording in (wording for wording in wordings if wording not in locked):
        bare = bare.replace(f"{wording}\n\n", "").replace(wording, "")
    anatomy = Anatomy(bare, tools)
    routing = _routing(brief.taught, tools, arena.leads) if misrouted and _ROUTING_HEADING not in prompt else ""

    # With a directive in place, a few failures that remain are more likely a wrong call than a weak wording.
    if routing and bare != prompt:
        yield _append(prompt, routing), "Add routing lines"
    if len(did_not_look) * 2 >= len(failures):
        # Removal alone gains little, so each one is paired with a directive. Models differ in which they obey.
        cleared = without(bare, anatomy.fallbacks)
        verb = "Replace the fallback with" if anatomy.fallbacks else "Add"
        for number, wording in enumerate(wordings, 1):
            yield f"{wording}\n\n{cleared}", f"{verb} tool-first directive {number}, at the top"
            in_place = without(bare, anatomy.fallbacks, wording) if anatomy.fallbacks else _append(bare, wording)
            yield in_place, f"{verb} tool-first directive {number}"
    if routing and bare == prompt:
        yield _append(prompt, routing), "Add routing lines"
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
    protected = Anatomy(prompt, tools).protected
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


def _routes(calls: Sequence[ToolCall], tools: Sequence[ToolSignature]) -> set[str]:
    return {route for call in calls if (route := _route(call, tools))}


def _route(call: ToolCall, tools: Sequence[ToolSignature]) -> str | None:
    """A call with only its enumerated arguments. Other values are the user's, and stay out of the prompt."""
    tool = next((tool for tool in tools if tool.name == call.name and tool.on_root), None)
    if tool is None or not call.is_evidence:
        return None
    fixed = {name: value for name, value in sorted(call.args.items()) if value in tool.choices(name)}
    arguments = " and ".join(f"the {name} is {value}" for name, value in fixed.items())
    # A small model copies a tool's name from such a line into its answer, so it is left out where it can be.
    if fixed and not any(other.choices(name) for name in fixed for other in tools if other is not tool):
        return arguments
    return f"the tool is {tool.name}" + (f" and {arguments}" if fixed else "")


def _routing(lessons: Sequence[Lesson], tools: Sequence[ToolSignature], leads: Leads) -> str:
    """For each call, the words that led the teacher to it and then the subjects of its result, if they fit no other."""
    cues: dict[str, dict[str, None]] = defaultdict(dict)
    for lesson in lessons:
        for call in lesson.tool_calls:
            if route := _route(call, tools):
                vouched = _tools_own_stems(call, next(tool for tool in tools if tool.name == call.name))
                asked = topic_words(lesson.case.question)
                cues[route].update((word, None) for word in asked if word.isalpha() and stem(word) in vouched)
    for call, subjects in leads.subjects():
        if route := _route(call, tools):
            cues[route].update(dict.fromkeys(subjects))
    lines = []
    for route, own_cues in cues.items():
        others = {stem(word) for other in cues if other != route for word in cues[other]}
        once_each = {stem(word): word for word in own_cues if stem(word) not in others}
        if telling := list(once_each.values())[:_CUES_PER_ROUTE]:
            lines.append(f"- For {', '.join(telling)}: {route}.")
    return "\n".join([_ROUTING_HEADING, *lines]) if len(lines) > 1 else ""


def _tools_own_stems(call: ToolCall, tool: ToolSignature) -> set[str]:
    """A user's word may enter the prompt only if the tool uses it too: not as a name, nor as an echo of the user."""
    echoed = [value for name, value in call.args.items() if value not in tool.choices(name)]
    common_words = [word for leaf in leaves(call.result) for word in leaf.split() if word.islower()]
    return topic_stems(tool.description) | topic_stems(" ".join(common_words)) - topic_stems(" ".join(leaves(echoed)))


def _append(prompt: str, paragraph: str) -> str:
    return f"{prompt.rstrip()}\n\n{paragraph}\n"
