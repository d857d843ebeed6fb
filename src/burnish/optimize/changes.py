"""Small changes to a prompt: a sentence is left out, reworded or added."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from burnish.agents.team import Member, Team
from burnish.core.candidate import Candidate, descriptions_in, split, tool_key
from burnish.core.passages import LIST_MARKER, Passage, locked_sections, sentence_passages, without
from burnish.core.records import Record
from burnish.core.session import CONTROL_TOOLS
from burnish.core.tools import ToolSignature, described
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
_QUOTED_CHARACTERS = 80


class Change(Record):
    part: str
    """Whose instruction, or which tool's description, it is in."""
    text: str
    start: int | None = None
    """Where the sentence to leave out begins. None for a sentence to add."""
    new: str = ""
    """What takes the place of the sentence that is left out."""
    after: int | None = None
    """For an addition, the start of the sentence that it follows. None to add a paragraph of its own."""

    @property
    def written(self) -> str:
        return self.text if self.start is None else self.new


Changes = tuple[Change, ...]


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
    edits_descriptions: bool = True
    """False where production would not serve them."""

    @cached_property
    def texts(self) -> dict[str, str]:
        """Each agent's instruction, and then each tool's description."""
        tools = (tool for tool in self.tools if tool.name not in CONTROL_TOOLS)
        return self.team.parts | {tool_key(tool.name): tool.description for tool in tools}

    def of(self, prompt: str) -> "Editor":
        """An editor for a later version of the same prompt."""
        tools = described(self.tools, descriptions_in(split(prompt)))
        return replace(self, team=replace(self.team, prompt=prompt), tools=tools)

    def may_edit(self, part: str) -> bool:
        return self.edits_descriptions or part in self.team.parts

    def removals(self, parts: Collection[str] | None = None) -> list[Change]:
        """Each sentence that is not locked, holds no variable and is no heading. By default, of the instructions."""
        found = []
        for part in self.team.parts if parts is None else filter(self.may_edit, parts):
            locked = locked_sections(self.texts[part])
            found += [
                Change(part=part, text=passage.text, start=passage.start)
                for passage in sentence_passages(self.texts[part])
                if not (passage.overlaps(locked) or variables(passage.text) or passage.text.startswith("#"))
            ]
        return found

    def nudges(self, attempt: int = 0) -> list[Change]:
        """The sentences that tell each agent to hand over, to look things up, or to pass on what was found."""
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
        """These agents' tools, less the control tools, each marked as its agent's own."""
        theirs = (tool for reader in readers for tool in self.team.tools_of(reader.name, self.tools))
        own = self.tools if self.team.is_single else theirs
        return [tool.model_copy(update={"on_root": True}) for tool in own if tool.name not in CONTROL_TOOLS]

    def moved(self, change: Change, source: "Editor") -> Change | None:
        """Moves a change that was made for `source` to the same sentence here. None if that sentence is gone."""
        key = "after" if change.start is None else "start"
        if (start := getattr(change, key)) is None:
            return change
        (text,) = (each.text for each in sentence_passages(source.texts[change.part]) if each.start == start)
        places = [each.start for each in sentence_passages(self.texts[change.part]) if each.text == text]
        return change.model_copy(update={key: min(places, key=lambda place: abs(place - start))}) if places else None

    def apply(self, changes: Collection[Change]) -> str:
        texts = {
            part: changed
            for part, text in self.texts.items()
            if (own := [change for change in changes if change.part == part])
            if (changed := self._changed(text, own)) != text
        }
        return Candidate.of(self.team.prompt).with_texts(texts).prompt if texts else self.team.prompt

    def _changed(self, text: str, changes: Sequence[Change]) -> str:
        passages = sentence_passages(text)
        # Of two changes to one sentence, the first stands.
        new = {change.start: change.new for change in reversed(changes) if change.start is not None}
        additions = list(dict.fromkeys(change for change in changes if change.start is None))
        # An empty instruction cannot be released, and the agent's code may put a default in its place.
        if passages and not additions and all(new.get(passage.start) == "" for passage in passages):
            del new[passages[0].start]
        lines = {line.strip() for line in text.split("\n")}
        for passage in reversed(passages):
            following = [change.text for change in additions if change.after == passage.start]
            if passage.start in new or following:
                text = _rewritten(text, passage, new.get(passage.start, passage.text), following, passage.text in lines)
        if added := " ".join(change.text for change in additions if change.after is None):
            return f"{added}\n\n{text}" if self.wording.goes_first else f"{text.rstrip()}\n\n{added}\n".lstrip("\n")
        return text


def _rewritten(text: str, passage: Passage, new: str, following: Sequence[str], is_alone: bool) -> str:
    """Replaces a sentence and adds others after it, keeping list markers and a layout of one sentence per line."""
    if not (new or following):
        return without(text, [passage])
    before, after = text[: passage.start], text[passage.end :]
    marker = found[0] if (found := LIST_MARKER.match(passage.text)) else ""
    indent = before.rpartition("\n")[2]
    said = [each for each in (new, *following) if each]
    # Additions to a numbered item stay on its line, because a new item would renumber the rest.
    lines = said if is_alone and not (marker[:1].isdigit() or indent.strip()) else [" ".join(said)]
    return before + f"\n{indent}".join(line if LIST_MARKER.match(line) else marker + line for line in lines) + after


def describe(changes: Collection[Change], whole: bool = False) -> str:
    def quoted(sentence: str) -> str:
        return repr(sentence if whole or len(sentence) <= _QUOTED_CHARACTERS else f"{sentence[:_QUOTED_CHARACTERS]}…")

    def one(change: Change) -> str:
        if change.start is None:
            return f"with {quoted(change.text)}"
        if not change.new:
            return f"without {quoted(change.text)}"
        # Skip the words that both begin with, so that the shortened quotes show what differs.
        pair = change.new.split(), change.text.split()
        shared = 0 if whole else len(list(takewhile(lambda both: both[0] == both[1], zip(*pair, strict=False))))
        new, old = (quoted(f"…{' '.join(each[shared - 1 :])}" if shared > 1 else " ".join(each)) for each in pair)
        return f"with {new} for {old}"

    return ", and ".join(map(one, changes))
