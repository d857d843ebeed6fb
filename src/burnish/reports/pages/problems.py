"""A page's problems, each joined to its conversations and to its place in the prompt."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, zip_longest

from burnish.core.session import Step
from burnish.reports.pages.content import Judged, RunContent
from burnish.scoring.faults import error_title, failed_calls, wrong_step
from burnish.scoring.problems import Problem, problems_by_fault

MOST_CONVERSATIONS = 2000
MOST_CHARACTERS = 40_000_000
_CONTEXT_CHARACTERS = 240
_ASCII_WORD = re.compile(r"[!-~\d]+")
_VALUE = re.compile(r"\d|\[[A-Z]+_")


@dataclass(frozen=True)
class ShownSession:
    anchor: str
    judged: Judged

    @cached_property
    def wrong(self) -> Step | None:
        return wrong_step(self.judged.session, self.judged.verdict)

    @cached_property
    def titles(self) -> set[str]:
        return {problem.title for problem in problems_by_fault([(self.judged.session, self.judged.verdict)])}

    @cached_property
    def first_error(self) -> int | None:
        """The first turn in which a tool returned an error."""
        turns = enumerate(self.judged.session.turns)
        return next((index for index, turn in turns if any(call.has_failed for call in turn.tool_calls)), None)

    def errors_of(self, problem: Problem) -> list[str]:
        calls = failed_calls(self.judged.session) if problem.failing_tool else []
        return [call.error or "" for call in calls if problem.title.startswith(error_title(call))]

    def gist(self, problem: Problem | None) -> str:
        """What a list shows of the failure: the tool's error, the refusal itself, or else the verdict's reason."""
        if problem and (errors := self.errors_of(problem)):
            return errors[0]
        verdict, step = self.judged.verdict, self.wrong
        if step and step.call and step.call.has_failed and not verdict.fails("model"):
            return step.call.error or ""
        is_bare_refusal = verdict.declined and not verdict.fault
        return f"“{step.answer}”" if is_bare_refusal and step and step.answer else verdict.reason


@dataclass(frozen=True)
class ShownProblem:
    problem: Problem
    conversations: list[ShownSession]
    """Those that fit on the page."""
    errors: list[tuple[str, int]] = field(default_factory=list)
    """A failing tool's messages, with ids and numbers masked, commonest first."""
    place: tuple[str, str, str] | None = None
    """The sentence as the prompt has it, between the texts before and after it."""


@dataclass(frozen=True)
class ShownProblems:
    problems: list[ShownProblem]
    unscored: list[ShownSession]
    conversations: list[ShownSession]
    prompt: list[tuple[str, int | None]]
    """The whole prompt in pieces. A marked piece has its problem's number."""


def shown_problems(run: RunContent) -> ShownProblems:
    judged = [*run.failed, *run.unscored, *run.others]
    # A page that an earlier release stored has no problems.
    problems = run.problems or problems_by_fault([(each.session, each.verdict) for each in run.failed])
    by_id: dict[str, list[ShownSession]] = defaultdict(list)
    everyone = [ShownSession(f"c{number}", each) for number, each in enumerate(judged, 1)]
    for conversation in everyone:
        by_id[conversation.judged.session.session_id].append(conversation)
    lists = [
        [each for key in dict.fromkeys(problem.session_ids) for each in _that_show(problem, by_id[key])]
        for problem in problems
    ]
    unscored = everyone[len(run.failed) : len(run.failed) + len(run.unscored)]
    shown = _that_fit([*lists, unscored])
    prompt = run.live_prompt or run.logged_prompt or ""
    spans = [_span(prompt, problem.sentence or problem.broken_rule) for problem in problems]
    return ShownProblems(
        problems=[
            ShownProblem(
                problem, [each for each in own if each.anchor in shown], _errors(problem, own), _place(prompt, span)
            )
            for problem, own, span in zip(problems, lists, spans, strict=True)
        ],
        unscored=[each for each in unscored if each.anchor in shown],
        conversations=list(shown.values()),
        prompt=_marked(prompt, spans) if any(spans) else [],
    )


def _that_show(problem: Problem, namesakes: list[ShownSession]) -> list[ShownSession]:
    """A log can give several conversations one id, and only some of them may have the problem."""
    return [each for each in namesakes if len(namesakes) == 1 or problem.title in each.titles] or namesakes


def _that_fit(lists: Sequence[Sequence[ShownSession]]) -> dict[str, ShownSession]:
    """Takes from each list in turn, so that a small problem keeps its conversations too."""
    shown: dict[str, ShownSession] = {}
    characters = 0
    for each in filter(None, chain.from_iterable(zip_longest(*lists))):
        if len(shown) == MOST_CONVERSATIONS or characters > MOST_CHARACTERS:
            break
        if each.anchor not in shown:
            shown[each.anchor] = each
            characters += len(each.judged.session.model_dump_json(include={"turns"}))
    return shown


def _errors(problem: Problem, own: Sequence[ShownSession]) -> list[tuple[str, int]]:
    messages = (message for each in own for message in each.errors_of(problem))
    return Counter(_ASCII_WORD.sub(_masked, " ".join(message.split())) for message in messages).most_common()


def _masked(word: re.Match[str]) -> str:
    return "…" if _VALUE.search(word[0]) else word[0]


def _span(prompt: str, sentence: str | None) -> tuple[int, int] | None:
    """A model may quote a sentence with other white space than the prompt has."""
    found = re.search(r"\s+".join(map(re.escape, sentence.split())), prompt) if sentence and sentence.strip() else None
    return found.span() if found else None


def _place(prompt: str, span: tuple[int, int] | None) -> tuple[str, str, str] | None:
    if not span:
        return None
    before, after = prompt[: span[0]].rpartition("\n")[2], prompt[span[1] :].partition("\n")[0]
    if len(before) > _CONTEXT_CHARACTERS:
        before = f"… {before[-_CONTEXT_CHARACTERS:].partition(' ')[2]}"
    if len(after) > _CONTEXT_CHARACTERS:
        after = f"{after[:_CONTEXT_CHARACTERS].rpartition(' ')[0]} …"
    return before, prompt[slice(*span)], after


def _marked(prompt: str, spans: Sequence[tuple[int, int] | None]) -> list[tuple[str, int | None]]:
    pieces: list[tuple[str, int | None]] = []
    done = 0
    for (start, end), number in sorted((span, number) for number, span in enumerate(spans, 1) if span):
        pieces += [(prompt[done:start], None), (prompt[max(start, done) : end], number)]
        done = max(done, end)
    return [*pieces, (prompt[done:], None)]
