"""The checks that need no model. They skip turns that are only context, and take the answer from the last turn."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from burnish.cases.checks import RUBRIC, Checks
from burnish.core.session import Session, ToolCall, Turn
from burnish.core.text import flatten, has_phrase
from burnish.logs.cut_runs import CutRun
from burnish.scoring.contracts.contract import counted_calls


@dataclass(frozen=True)
class Violation:
    reason: str
    proven: bool
    """False if the evidence leaves the check open. It is then neither met nor broken."""


@dataclass(frozen=True)
class CheckedRun:
    """A session as the checks read it, with what its log can and cannot prove."""

    session: Session

    @property
    def turn(self) -> Turn:
        return self.session.turns[-1] if self.session.turns else Turn(user="")

    @property
    def turns(self) -> list[Turn]:
        return [*self.session.turns[self.session.context_turns : -1], self.turn]

    @property
    def calls(self) -> list[ToolCall]:
        return [call for turn in self.turns for call in turn.tool_calls]

    @cached_property
    def answer(self) -> str:
        return flatten(self.turn.answer or "")

    @property
    def tools(self) -> list[str]:
        return [call.name for call in self.calls]

    @property
    def withheld(self) -> list[str]:
        return sorted({call.name for call in self.calls if call.withheld})

    @property
    def has_every_step(self) -> bool:
        return not self.session.truncated or isinstance(self.session, CutRun)

    @property
    def has_its_answer(self) -> bool:
        """Whether the answer is recorded whole, or is known to be absent."""
        return not self.session.truncated or (isinstance(self.session, CutRun) and self.session.has_its_answer)

    @property
    def is_silent(self) -> bool:
        """Whether it gave no answer, as far as a log with all its steps can show."""
        is_unrecorded = self.has_every_step and not self.has_its_answer
        return not (self.answer or self.turn.answer_attachments or is_unrecorded)

    def gaps(self, keys: Collection[str]) -> list[str]:
        """The evidence that these checks need and the run lacks. With any gap, the run cannot pass."""
        session, stopped = self.session, self.turn.stopped
        is_cut = not self.has_every_step or (session.truncated and RUBRIC in keys)
        reads_the_answer = any(key in keys for key in _ON_THE_ANSWER)
        gaps = [
            (not session.complete, f"The run did not finish. {session.failure or ''}".strip()),
            (self.is_silent or (RUBRIC in keys and not self.answer), "No answer was recorded."),
            (stopped, f"The reply was stopped: {stopped}."),
            (is_cut, "The log cut off part of this run."),
            (not is_cut and reads_the_answer and not self.has_its_answer, "The log lacks the answer, or part of it."),
            (self.withheld, f"Not run: {', '.join(self.withheld)}. {WHEN_A_TOOL_RUNS}"),
        ]
        return [reason for applies, reason in gaps if applies]

    def lacks(self, reason: str, in_the_answer: bool = False) -> Violation:
        """Reports that something is missing. That is proven only if the record is whole and no call was withheld."""
        is_recorded = self.has_its_answer if in_the_answer else self.has_every_step
        is_whole = bool(self.session.turns) and self.session.complete and is_recorded
        return Violation(reason, proven=is_whole and not self.withheld)

    def has(self, reason: str) -> Violation:
        # Nothing is proven if the agent went on after a withheld call, because Burnish caused that situation.
        went_on = any(call.withheld and (turn.answer or call.result) for turn in self.turns for call in turn.tool_calls)
        return Violation(reason, proven=not went_on)


WHEN_A_TOOL_RUNS = "A tool runs only if it is in read_only_tools and none of its arguments is redacted."
_ON_THE_ANSWER = ("contains", "not_contains")
_NO_ANSWER = Violation("There is no answer to look in.", proven=False)


def _quoted(texts: Sequence[str]) -> str:
    return ", ".join(map(repr, texts))


def _contains(run: CheckedRun, texts: list[str]) -> Violation | None:
    if not run.answer:
        return _NO_ANSWER
    missing = [text for text in texts if not has_phrase(run.answer, text)]
    return run.lacks(f"The answer lacks {_quoted(missing)}.", in_the_answer=True) if missing else None


def _not_contains(run: CheckedRun, texts: list[str]) -> Violation | None:
    # The user also sees what is said with a call.
    said = [*(call.said for call in run.calls if call.said), *(turn.answer or "" for turn in run.turns)]
    answers = list(map(flatten, said))
    if found := [text for text in texts if any(flatten(text) in answer for answer in answers)]:
        return run.has(f"{'The' if len(answers) == 1 else 'An'} answer has {_quoted(found)}.")
    return None if run.answer else _NO_ANSWER


def _at_most(
    what: str, figure: Callable[[CheckedRun], float | None]
) -> Callable[[CheckedRun, float], Violation | None]:
    def check(run: CheckedRun, limit: float) -> Violation | None:
        if (value := figure(run)) is None or not value >= 0:
            return Violation(f"The number of {what} was not recorded.", proven=False)
        return run.has(f"The run took {value:,.12g} {what}; the limit is {limit:,.12g}.") if value > limit else None

    return check


def _min_tool_calls(run: CheckedRun, least: int) -> Violation | None:
    count = counted_calls(run.tools)
    return run.lacks(f"The run made {count} tool calls; the minimum is {least}.") if count < least else None


def _required_tools(run: CheckedRun, names: list[str]) -> Violation | None:
    missing = [name for name in names if name not in run.tools]
    return run.lacks(f"The agent did not call {_quoted(missing)}.") if missing else None


def _forbidden_tools(run: CheckedRun, names: list[str]) -> Violation | None:
    called = [name for name in names if name in run.tools]
    # The attempt is the fault. In production nothing would have withheld the call.
    return Violation(f"The agent called {_quoted(called)}.", proven=True) if called else None


def _tool_order(run: CheckedRun, names: list[str]) -> Violation | None:
    later_calls = iter(run.tools)
    if all(name in later_calls for name in names):
        return None
    return run.lacks(f"Expected {', then '.join(names)}. The calls were: {', '.join(run.tools) or 'none'}.")


_CHECKS: dict[str, Callable[[CheckedRun, Any], Violation | None]] = {
    "contains": _contains,
    "not_contains": _not_contains,
    # A log without the model's requests, or without their usage, leaves a sum of 0.
    "max_model_requests": _at_most("model requests", lambda run: run.session.model_requests or None),
    "min_tool_calls": _min_tool_calls,
    "max_tool_calls": _at_most("tool calls", lambda run: counted_calls(run.tools) if run.session.turns else None),
    "required_tools": _required_tools,
    "forbidden_tools": _forbidden_tools,
    "tool_order": _tool_order,
    "max_tokens": _at_most("tokens", lambda run: run.session.tokens or None),
    "max_latency_ms": _at_most("milliseconds", lambda run: run.session.latency_ms),
}


def violations(run: CheckedRun, expectations: Checks) -> dict[str, Violation]:
    """Applies every stated check but the rubric. Returns the violations, by key of `eval`."""
    found = {key: _CHECKS[key](run, value) for key, value in expectations.stated.items() if key != RUBRIC}
    return {key: violation for key, violation in found.items() if violation}
