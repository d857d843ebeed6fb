"""What to tell each agent of a team so that it plays its part: hand over, look up, or pass on what was found."""

from collections.abc import Sequence

from burnish.agents.team import TRANSFER, Member, Team
from burnish.core.candidate import MAIN, join, split
from burnish.core.session import CONTROL_TOOLS
from burnish.core.tools import ToolSignature, summary
from burnish.optimize.directives import directives
from burnish.optimize.passages import sentence_passages, without
from burnish.optimize.prompt_rules import PromptRules

HAND_OVER = (
    "If a question fits another agent, pass it to that agent first, and do not answer it from memory.",
    "You do not know any answer yourself. For every question, your first reply must be a call to the agent or tool "
    "that fits it, with no other text.",
)
RELAY = (
    "Answer the question from what the tools and the other agents have returned. "
    "If that does not mention what was asked, say that it does not mention it."
)


def seen_by(team: Team, part: str, tools: Sequence[ToolSignature]) -> list[ToolSignature]:
    """The tools, with `on_root` true of those that the readers of this part can call. A transfer is one of them."""
    readers = team.readers(part)
    names = {reader.name for reader in readers}
    seen = [tool.model_copy(update={"on_root": not names.isdisjoint(tool.owners)}) for tool in tools]
    if not (targets := list(dict.fromkeys(name for reader in readers for name in reader.transfers))):
        return seen
    listed = [f"{name}: {summary(team.members[name].description)}" for name in targets]
    transfer = ToolSignature(
        name=TRANSFER,
        description="\n".join(["Hands the conversation to another agent.", *listed]),
        parameters={"type": "object", "properties": {"agent_name": {"type": "string", "enum": targets}}},
        may_run=True,
        on_root=True,
        owners=sorted(names),
    )
    return [transfer, *(tool for tool in seen if tool.name != TRANSFER)]


def working_tools(team: Team, member: Member, tools: Sequence[ToolSignature]) -> list[ToolSignature]:
    """Those of its own that fetch or change something."""
    return [tool for tool in team.tools_of(member.name, tools) if tool.name not in CONTROL_TOOLS]


def how_to_reach(member: Member, delegate: str) -> str:
    return f"transfer to {delegate}" if delegate in member.transfers else f"call {delegate}"


def teachers_prompts(team: Team, tools: Sequence[ToolSignature]) -> list[str]:
    """Two wordings. Without the prohibitions the teacher would answer what the agent rightly refuses."""
    if team.is_single:
        main = split(team.prompt)[MAIN]
        return [_bound(directive, main, tools) for directive in directives(tools)[:2]]
    return [join({part: _teaching(team, part, tools, wording) for part in team.parts}) for wording in (0, 1)]


def _teaching(team: Team, part: str, tools: Sequence[ToolSignature], wording: int) -> str:
    readers, text, seen = team.readers(part), team.parts[part], seen_by(team, part, tools)
    looks = any(working_tools(team, reader, tools) for reader in readers)
    routes = [_route(team, reader, name, tools) for reader in readers for name in reader.delegates]
    if routes:
        then = directives(seen)[2] if looks else RELAY
        return _bound("\n".join([HAND_OVER[1 - wording], *routes, then]), text, seen)
    if looks:
        return _bound(directives(seen)[wording], text, seen)
    last_steps = {team.speaker(member.name) for member in team.members.values() if len(member.steps) > 1}
    if any(reader.name in last_steps for reader in readers):
        return _bound(RELAY, text, seen)
    # With nothing to look up, its instruction is all that it knows, and later steps may depend on its form.
    return without(text, PromptRules(text, seen).fallbacks)


def _route(team: Team, member: Member, delegate: str, tools: Sequence[ToolSignature]) -> str:
    reachable = [tool for name in team.under(delegate) for tool in working_tools(team, team.members[name], tools)]
    about = [team.members[delegate].description, *(tool.description or tool.name for tool in reachable)]
    return f"- {' '.join(dict.fromkeys(filter(None, map(summary, about)))) or delegate} For this, " + (
        f"{how_to_reach(member, delegate)}."
    )


def _bound(directive: str, instruction: str, tools: Sequence[ToolSignature]) -> str:
    """With the instruction's prohibitions, and its sentences on when a loop or a task ends."""
    endings = [name for name in CONTROL_TOOLS if name != TRANSFER]
    ending = [passage for passage in sentence_passages(instruction) if any(name in passage.text for name in endings)]
    kept = sorted({*PromptRules(instruction, tools).binding, *ending}, key=lambda passage: passage.start)
    return "\n".join([f"{directive}\n", *(passage.text for passage in kept)]).strip()
