"""The changes that an experiment can make to a prompt: leave a sentence out, or nudge an agent to play its part."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from burnish.agents.team import Member, Team
from burnish.core.candidate import Candidate
from burnish.core.passages import locked_sections, sentence_passages, without
from burnish.core.records import Record
from burnish.core.session import CONTROL_TOOLS
from burnish.core.tools import ToolSignature
from burnish.template import variables

HAND_OVER = "If a question fits another agent, pass it to that agent first, and do not answer it from memory."
RELAY = (
    "Answer the question from what the tools and the other agents have returned. "
    "If that does not mention what was asked, say that it does not mention it."
)
_LOOK_FIRST = (
    "Use your tools to look up what you need before you answer.",
    "Before you say that you do not know, call the tool that is likeliest to have the answer.",
)


class Change(Record):
    part: str
    """Whose instruction it is in."""
    text: str
    start: int | None = None
    """Where the sentence to leave out begins. None for a sentence to add."""


@dataclass(frozen=True)
class Wording:
    """How to tell an agent to use its tools."""

    look_first: Callable[[Sequence[ToolSignature]], Sequence[str]] = lambda _: _LOOK_FIRST
    """At least two ways, the likeliest first."""
    goes_first: bool = False


@dataclass(frozen=True)
class Editor:
    team: Team
    tools: Sequence[ToolSignature]
    wording: Wording = Wording()

    def removals(self) -> list[Change]:
        """Each sentence that is not locked, holds no variable and is no heading, in any language."""
        found = []
        for part, text in self.team.parts.items():
            locked = locked_sections(text)
            found += [
                Change(part=part, text=passage.text, start=passage.start)
                for passage in sentence_passages(text)
                if not (passage.overlaps(locked) or variables(passage.text) or passage.text.startswith("#"))
            ]
        return found

    def nudges(self, attempt: int = 0) -> list[Change]:
        """For each agent: to hand over, to look things up, or to pass on what was found."""
        team, nudges = self.team, []
        last_steps = {team.speaker(member.name) for member in team.members.values() if len(member.steps) > 1}
        for part, text in team.parts.items():
            readers = team.readers(part)
            said = [HAND_OVER] if any(reader.delegates for reader in readers) else []
            said += [self.wording.look_first(own)[attempt]] if (own := self._tools_of(readers)) else []
            said += [RELAY] if not said and any(reader.name in last_steps for reader in readers) else []
            nudges += [Change(part=part, text=sentence) for sentence in said if sentence not in text]
        return nudges

    def _tools_of(self, readers: Sequence[Member]) -> list[ToolSignature]:
        """Those that fetch or change something, as their own agents see them."""
        theirs = (tool for reader in readers for tool in self.team.tools_of(reader.name, self.tools))
        own = self.tools if self.team.is_single else theirs
        return [tool.model_copy(update={"on_root": True}) for tool in own if tool.name not in CONTROL_TOOLS]

    def apply(self, changes: Collection[Change]) -> str:
        texts = {
            part: self._changed(text, own)
            for part, text in self.team.parts.items()
            if (own := [change for change in changes if change.part == part])
        }
        return Candidate.of(self.team.prompt).with_texts(texts).prompt if texts else self.team.prompt

    def _changed(self, text: str, changes: Sequence[Change]) -> str:
        starts = {change.start for change in changes}
        removed = [passage for passage in sentence_passages(text) if passage.start in starts]
        rest = without(text, removed)
        if added := " ".join(dict.fromkeys(change.text for change in changes if change.start is None)):
            return f"{added}\n\n{rest}" if self.wording.goes_first else f"{rest.rstrip()}\n\n{added}\n".lstrip("\n")
        # An empty instruction cannot be released, and the agent's code may put a default in its place.
        return rest if rest.strip() else without(text, removed[1:])
