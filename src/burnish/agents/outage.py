"""Telling a tool that is down from a tool that was called wrongly."""

import re

from burnish.core.session import ToolCall

_TRANSIENT = re.compile(
    r"timeout|timed out|deadline.?exceeded|connect(?:ion)?(?:\w*error| (?:refused|reset|closed|aborted|failed|lost))"
    r"|service ?unavailable|temporar(?:y (?:failure|error|outage)|ily (?:unavailable|down))"
    r"|rate.?limit|too many requests|try again later"
    r"|overloaded|unreachable|bad gateway|internal server"
    r"|(?:^|http|status|code|error)\W{0,3}(?:429|50[0234])\b(?! (?:is|was|exceeds)\b)",
    re.IGNORECASE,
)


def reports_an_outage(call: ToolCall) -> bool:
    """By the wording of its error alone."""
    return bool(call.error and _TRANSIENT.search(call.error))
