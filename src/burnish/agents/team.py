"""The agents inside an agent: who passes a question to whom, and which part of the prompt each one reads."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from burnish.core.candidate import MAIN, instructions_in, marker, split
from burnish.core.tools import ToolSignature

TRANSFER = "transfer_to_agent"


@dataclass(frozen=True)
class Member:
    name: str
    description: str = ""
    has_model: bool = True
    part: str | None = MAIN
    """The key of what it reads in the prompt. None if it has no model, or if a function computes its instruction."""
    in_code: str | None = None
    """The text that it reads when the prompt has no section for it, unless that is the main text."""
    steps: Sequence[str] = ()
    """The agents that run whenever it does."""
    transfers: Sequence[str] = ()
    """The agents that it can hand the conversation to."""
    consults: Sequence[str] = ()
    """The agents that it calls as tools."""

    @property
    def delegates(self) -> list[str]:
        return [*self.transfers, *self.consults]


@dataclass(frozen=True)
class Team:
    prompt: str
    members: Mapping[str, Member]
    """The agents by name. Each comes before the agents under it."""
    namesakes: frozenset[str] = field(default_factory=frozenset)
    """Names that agents with different instructions share."""

    @classmethod
    def of_one(cls, prompt: str) -> "Team":
        return cls(prompt, {"agent": Member("agent")})

    @property
    def root(self) -> Member:
        return next(iter(self.members.values()))

    @property
    def is_single(self) -> bool:
        return len(self.members) == 1 and self.root.part == MAIN

    @property
    def in_code(self) -> dict[str, str]:
        return {name: member.in_code for name, member in self.members.items() if member.in_code is not None}

    @property
    def parts(self) -> dict[str, str]:
        """What each agent reads, whether the prompt or the code says it."""
        texts = self.in_code | split(self.prompt)
        return {member.part: texts[member.part] for member in self.members.values() if member.part is not None}

    def read_by(self, name: str) -> str:
        part = self.members[name].part if name in self.members else None
        return "" if part is None else self.parts[part]

    def readers(self, part: str) -> list[Member]:
        return [member for member in self.members.values() if member.part == part]

    def tools_of(self, name: str, tools: Sequence[ToolSignature]) -> list[ToolSignature]:
        """The agent's own tools, without the agents that it calls as tools."""
        return [tool for tool in tools if name in tool.owners and tool.name not in self.members[name].consults]

    def under(self, name: str) -> list[str]:
        """The agent, and every agent that a question can reach from it."""
        return list(dict.fromkeys(path[-1] for path in self.paths([name])))

    def paths(self, start: Sequence[str] = ()) -> Iterator[list[str]]:
        """Every way down from the root, or from the end of `start`."""
        path = list(start) or [self.root.name]
        yield path
        member = self.members[path[-1]]
        for name in [*member.steps, *member.delegates]:
            if name not in path:
                yield from self.paths([*path, name])

    def speaker(self, name: str) -> str:
        """The agent that answers when this one runs without handing over: its last step, or itself."""
        steps = self.members[name].steps
        return self.speaker(steps[-1]) if steps else name

    def hand_overs(self, name: str | None = None) -> int:
        """About how many more model requests a run makes than a lone agent's does."""
        member = self.members[name] if name else self.root
        if member.steps:
            return sum(1 + self.hand_overs(step) for step in member.steps) - 1
        # A transfer takes one request. An agent used as a tool takes one to call it, and one to pass on its reply.
        below = [each for each in member.delegates if member.name not in self.under(each)]
        return max((1 + (each in member.consults) + self.hand_overs(each) for each in below), default=0)

    def unread(self) -> str | None:
        """A message if some instruction in the prompt would reach no agent, or several of the same name."""
        parts = instructions_in(split(self.prompt))
        names = [member.name for member in self.members.values() if member.has_model]
        for name in (name for name in parts if name != MAIN):
            if name in self.namesakes:
                return f"`{marker(name)}` names several agents. Give each a name of its own."
            if not self.readers(name):
                nearest = difflib.get_close_matches(name, names, n=1)
                hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The agents are: {', '.join(names)}."
                return f"`{marker(name)}` names no sub-agent that has a model. {hint if len(names) > 1 else ''}".strip()
        if parts[MAIN].strip() and not self.readers(MAIN):
            return f"No agent reads the text before the first marker. Put it under one, such as `{marker(names[0])}`."
        return None
