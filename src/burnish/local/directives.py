"""Ways of telling an agent to use its tools first. They are worded for a small model."""

from collections.abc import Sequence

from burnish.core.tools import ToolSignature
from burnish.optimize.changes import Wording

FOLLOW_THE_ID = (
    "If a result does not state what was asked, your next reply must be another tool call, with an id from that "
    "result and no other text. Answer only when a result states it."
)
_NAMES_LISTED = 6
_NO_GUESSING = "If the result does not mention what was asked, say that it does not mention it."


def directives(tools: Sequence[ToolSignature]) -> list[str]:
    """Small models obey one wording and ignore the next, so there are several to try, the likeliest first."""
    names = [tool.name for tool in tools if tool.on_root]
    listed = f" ({', '.join(names)})" if 0 < len(names) <= _NAMES_LISTED else ""
    return [
        "You do not know any answer until you have called a tool. For every question, your first reply must be a tool "
        f"call, with no other text. After the tool returns, answer in one sentence from its result. {_NO_GUESSING}",
        f"To answer any question, first respond only with a call to one of the available tools{listed}. "
        f"Once the tool has returned, answer briefly from its result. {_NO_GUESSING}",
        f"Always call the tool that fits the question first{listed}, and answer from its result. {_NO_GUESSING}",
    ]


WORDING = Wording(directives, goes_first=True)
