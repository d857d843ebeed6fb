"""Whose instruction a failed run is due to, going by how the teacher's run of the same question differs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from burnish.agents.team import TRANSFER, Team
from burnish.core.session import ToolCall, Turn
from burnish.core.text import leaves, numbers, topic_stems
from burnish.core.tools import ToolSignature
from burnish.optimize.roles import working_tools
from burnish.optimize.teacher import Lesson
from burnish.scoring.refusals import declines

# An agent's reply holds the answer if it has this share of the good answer's words, and its numbers.
_SHARE_OF_THE_ANSWER = 0.5


@dataclass(frozen=True)
class Blame:
    suspects: list[str]
    """Agents' names, the likeliest first."""
    progress: int
    """How many of the steps to the teacher's answer the run took."""


@dataclass(frozen=True)
class Blamer:
    team: Team
    tools: Sequence[ToolSignature]

    def blame(self, failed: Turn, lesson: Lesson) -> Blame:
        """The first step that went wrong: reaching the teacher's agent, making its call, or saying what it found."""
        ran, progress = self._agents_in(failed.tool_calls), 0
        needed = self._needed(lesson)
        for path, call in needed:
            for before, name in pairwise(path):
                if name not in ran:
                    # An agent that was wrongly given the question could have passed it on.
                    return Blame(_once([before, self._speaker(failed.tool_calls)]), progress)
                progress += 1
            if not any(self._same(call, made) for made in failed.tool_calls):
                # A caller words the request, and an earlier step may have prepared it.
                return Blame(_once([*reversed(path), *ran]), progress)
            progress += 1
        for name in _once(name for path, _ in needed for name in reversed(path)):
            replies = [call.result for call in failed.tool_calls if call.name == name and self._is_agent(call)]
            if replies and not any(_holds(reply, lesson.good_answer or "") for reply in replies):
                return Blame(_once([self.team.speaker(name), *reversed(ran)]), progress)
            progress += bool(replies)
        return Blame(_once([self._speaker(failed.tool_calls), *reversed(ran)]), progress)

    def without_replies(self, lesson: Lesson) -> Lesson:
        """An agent's reply may repeat what a user told it to say, so unlike a tool's result it vouches for no word."""
        calls = [
            call.model_copy(update={"result": None}) if self._is_agent(call) else call for call in lesson.tool_calls
        ]
        return lesson.model_copy(update={"tool_calls": calls})

    def route(self, lesson: Lesson) -> list[list[str]]:
        """The ways down that the teacher took."""
        return [path for path, _ in self._needed(lesson)]

    def _needed(self, lesson: Lesson) -> list[tuple[list[str], ToolCall]]:
        """Each of the teacher's findings, with the way from the root to the agent that made it."""
        ran, needed = self._agents_in(lesson.tool_calls), []
        for position, call in enumerate(lesson.tool_calls):
            # Of several agents that have the tool, it was the one that came in last.
            latest = reversed(self._agents_in(lesson.tool_calls[:position]))
            owner = next((name for name in latest if self._found_by(name, call)), None)
            ways = [path for path in self.team.paths() if path[-1] == owner]
            if call.is_evidence and ways:
                needed.append((min(ways, key=lambda path: len(set(path) - set(ran))), call))
        return needed

    def _found_by(self, name: str, call: ToolCall) -> bool:
        member = self.team.members[name]
        if call.name in member.consults:
            # With no tools under it, or only a model's built-in ones, its reply is all that it found.
            under = (self.team.members[each] for each in self.team.under(call.name))
            return not call.by_agent or not any(working_tools(self.team, each, self.tools) for each in under)
        return any(tool.name == call.name for tool in working_tools(self.team, member, self.tools))

    def _same(self, wanted: ToolCall, made: ToolCall) -> bool:
        """Free text is never worded alike twice, so only enumerated arguments are compared."""
        tool = next(tool for tool in self.tools if tool.name == wanted.name)
        fixed = [name for name in wanted.args if tool.choices(name)]
        return made.name == wanted.name and made.is_evidence and all(made.args.get(n) == wanted.args[n] for n in fixed)

    def _is_agent(self, call: ToolCall) -> bool:
        """Whether an agent answered it."""
        return any(call.name in member.consults for member in self.team.members.values())

    def _agents_in(self, calls: Sequence[ToolCall]) -> list[str]:
        """Those that took part, in the order in which they last came in."""
        entered = [self.team.root.name]
        for call in calls:
            if name := call.name if self._is_agent(call) else self._transferred_to(call):
                entered.append(name)
        return _once(reversed([name for each in entered for name in self._with_steps(each)]))[::-1]

    def _with_steps(self, name: str) -> list[str]:
        return [name, *(each for step in self.team.members[name].steps for each in self._with_steps(step))]

    def _transferred_to(self, call: ToolCall) -> str | None:
        name = call.args.get("agent_name")
        return name if call.name == TRANSFER and isinstance(name, str) and name in self.team.members else None

    def _speaker(self, calls: Sequence[ToolCall]) -> str:
        """Who gave the user the answer. A transfer inside an agent that is used as a tool does not change that."""
        members, name = self.team.members, self.team.root.name
        facing_the_user = {
            path[-1]
            for path in self.team.paths()
            if not any(after in members[before].consults for before, after in pairwise(path))
        }
        for call in calls:
            if (target := self._transferred_to(call)) in facing_the_user:
                name = target
        return self.team.speaker(name)


def most_blamed(team: Team, blames: Iterable[Blame], done: Iterable[str]) -> str | None:
    """The part of the prompt to improve next: the first suspect of most failures, and only then a lesser suspect."""
    votes: Counter[tuple[int, str]] = Counter()
    for blame in blames:
        votes.update((rank, part) for rank, part in enumerate(parts_of(team, blame)) if part not in done)
    return min(votes, key=lambda vote: (vote[0], -votes[vote]))[1] if votes else None


def parts_of(team: Team, blame: Blame) -> list[str]:
    """The suspects' parts of the prompt. An instruction that a function computes is none."""
    return _once(part for name in blame.suspects if (part := team.members[name].part) is not None)


def _holds(reply: object, answer: str) -> bool:
    text, wanted = " ".join(leaves(reply)), topic_stems(answer)
    shared = len(wanted & topic_stems(text))
    return not declines(text) and numbers(answer) <= numbers(text) and shared >= _SHARE_OF_THE_ANSWER * len(wanted)


def _once(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
