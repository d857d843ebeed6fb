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
_REJECTED = re.compile(
    r"invalid|not a valid|malformed|expected|must (?:be|have)|should be|format|required|missing|validation|typeerror"
    r"|valueerror|does not (?:match|add up)|\b4(?:00|22)\b",
    re.IGNORECASE,
)
_ABSENT = re.compile(r"not found|no such|does not exist|unknown|^no\b", re.IGNORECASE)


def reports_an_outage(call: ToolCall) -> bool:
    """By the wording of its error alone."""
    error = call.error or ""
    if _REJECTED.search(error):
        # "Invalid timeout" is about the call's own argument.
        error = " ".join(word for word in error.split() if word.strip(".,:;'\"`").lower() not in call.args)
    return bool(_TRANSIENT.search(error))


def is_callers_fault(call: ToolCall) -> bool:
    """Whether the tool rejected the arguments that it was given, going by the wording of its error."""
    if not call.error or call.withheld or not call.args or reports_an_outage(call):
        return False
    names_one = any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", call.error, re.IGNORECASE) for name in call.args)
    return bool(_REJECTED.search(call.error) or (names_one and not _ABSENT.search(call.error)))
