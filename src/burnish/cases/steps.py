"""Cutting a conversation into step cases. Each keeps it up to a step, and asks a candidate what comes next."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from burnish.cases.case import Case, LoggedStep
from burnish.cases.split import conversation_key, main_turn
from burnish.core.outage import is_callers_fault, reports_an_outage
from burnish.core.records import digest
from burnish.core.session import CONTROL_TOOLS, NO_RESULT, Session, Step, ToolCall

MAX_WRITES = 20
"""The most writes taken from one conversation, so that an agent that loops cannot fill the gate."""
# An answer is only as good as the reads before it, so a candidate makes them again, unless there were many.
_MOST_READS_REDONE = 3


@dataclass(frozen=True)
class Cutter:
    session: Session
    harmless: Collection[str]
    """The names of the tools that write nothing."""

    def telling_steps(self, passed: bool | None) -> list[Case]:
        """Cases for the writes and hand-offs, the step before each, and a sample of answers, whatever the outcome.

        `passed` is what a signal or a label says of the whole conversation.
        """
        writes = [step for step in self._steps if self._is_write(step.call)][:MAX_WRITES]
        answers = {step.turn: step for step in self._steps if not step.call}
        main = main_turn(self.session)
        sample = [answers.get(main or 0) or next(step for step in self._steps if step.turn == main)]
        others = [step for step in answers.values() if step.turn != main]
        sample += sorted(others, key=lambda step: digest([self._key, step.turn]))[:1]
        named = [(step, step.call.name) for step in writes if step.call]
        # The answer before a write is where a rash candidate would skip asking for confirmation.
        before = [(answers[step.turn - 1], f"before {name}") for step, name in named if step.turn - 1 in answers]
        known = self.of_every_step(passed)
        cases: dict[tuple[int, int], Case] = {}
        for step, category in [*named, *before, *((step, None) for step in sample)]:
            if self.can_cut(step.turn):
                cases.setdefault((step.turn, self._start(step)), self.case(step, known, category))
        return [cases[place] for place in sorted(cases)]

    def of_every_step(self, passed: bool | None) -> bool | None:
        """The outcome to record for each step. A bad one is recorded only if the conversation has a single step."""
        is_one_step = len(self.session.turns) == 1 and not any(self._is_write(step.call) for step in self._steps)
        return passed if passed or is_one_step else None

    def can_cut(self, turn: int) -> bool:
        """Whether a case can start at this turn. It cannot after a file that was not kept, since it may need that."""
        turns = self.session.turns[: turn + 1]
        is_whole = all(each.is_kept for earlier in turns for each in earlier.attachments)
        return is_whole and bool(turns[-1].user.strip() or turns[-1].attachments)

    def likeliest_fault(self, turn: int | None = None) -> Step:
        """Guesses the wrong step when no scorer named one: the last write, or else the last step."""
        steps = [step for step in self._steps if turn in (None, step.turn)]
        return next((step for step in reversed(steps) if self._is_write(step.call)), steps[-1])

    def case(self, step: Step, passed: bool | None = None, category: str | None = None) -> Case:
        turn, start = self.session.turns[step.turn], self._start(step)
        logged = LoggedStep(
            call=step.call and _bare(step.call),
            answer=step.answer,
            writes=[_bare(call) for call in turn.tool_calls[start:] if self._is_write(call)],
            # A proposed write never runs, so no scorer could see that the tool rejects these very arguments.
            passed=False if step.call and self._is_write(step.call) and is_callers_fault(step.call) else passed,
            changed_records=any(self._is_write(each.call) for each in self._steps),
        )
        return Case(
            question=turn.user,
            attachments=turn.attachments,
            category=category or (step.call.name if step.call and self._is_write(step.call) else None),
            history=self.session.turns[: step.turn],
            earlier_calls=turn.tool_calls[:start],
            state={key: value for key, value in self.session.state.items() if is_replayed(key)},
            recorded_calls=list(self._recordings(step.number - step.position + start)),
            user=self.session.user_id,
            conversation=self._key,
            logged=logged,
        )

    @cached_property
    def _steps(self) -> list[Step]:
        return self.session.steps

    @cached_property
    def _key(self) -> str | None:
        return conversation_key(self.session)

    def _is_write(self, call: ToolCall | None) -> bool:
        return call is not None and call.may_write(self.harmless)

    def _start(self, step: Step) -> int:
        """How many of the turn's calls the candidate is given."""
        earlier = self.session.turns[step.turn].tool_calls[: step.position]
        reads = list(takewhile(lambda call: not self._is_write(call), reversed(earlier)))
        # A hand-over is redone too, because the first agent's instruction has no effect on the step after it.
        is_handed_over = any(call.name in CONTROL_TOOLS or call.by_agent for call in reads)
        is_short = sum(call.name not in CONTROL_TOOLS for call in reads) <= _MOST_READS_REDONE
        is_redone = is_short and (is_handed_over or not self._is_write(step.call))
        return step.position - len(reads) * is_redone

    def _recordings(self, first: int) -> Iterable[ToolCall]:
        """The reads between the writes on either side of a step. Reads beyond those saw different records."""

        def until_a_write(steps: Iterable[Step]) -> Iterator[ToolCall]:
            calls = (step.call for step in steps if step.call)
            for call in takewhile(lambda call: not self._is_write(call) or call.error is not None, calls):
                is_whole = (
                    not (call.withheld or call.built_in) and call.error != NO_RESULT and not reports_an_outage(call)
                )
                if is_whole and not self._is_write(call) and (call.result is not None or call.error):
                    yield call.model_copy(update={"said": None})

        nearest = [*until_a_write(self._steps[first:]), *until_a_write(reversed(self._steps[:first]))]
        found: dict[str, ToolCall] = {}
        for call in nearest:
            found.setdefault(call.as_code, call)
        return found.values()


def is_replayed(state_key: str) -> bool:
    """Whether a state key goes into a case. A temp: key does not, because the log has only a placeholder for it."""
    return state_key != "prompt_version" and not state_key.startswith("temp:")


def _bare(call: ToolCall) -> ToolCall:
    return ToolCall(name=call.name, args=call.args, author=call.author, built_in=call.built_in)
