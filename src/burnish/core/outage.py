"""Telling a service that is down from a fault of the agent's."""

import re

from burnish.core.session import NO_END, NO_MESSAGE, NO_REPLY, Session, ToolCall
from burnish.core.text import leaves

_TRANSIENT = re.compile(
    r"timeout|timed out|deadline.?exceeded|connect(?:ion)?(?:\w*error| (?:refused|reset|closed|aborted|failed|lost))"
    r"|service ?unavailable|temporar(?:y (?:failure|error|outage)|ily (?:unavailable|down))"
    r"|rate.?limit|too many requests|try again later"
    r"|overloaded|unreachable|bad gateway|internal server"
    r"|(?:^|http|status|code|error)\W{0,3}(?:429|50[0234])\b(?! (?:is|was|exceeds)\b)",
    re.IGNORECASE,
)
_REJECTED = re.compile(
    r"invalid|not a valid|malformed|\bexpected|must (?:be|have)|should be|\bformat|required|missing|validation"
    r"|unexpected (?:keyword|arg|param|field|value)|\bparse\b|typeerror|valueerror|does not (?:match|add up)"
    r"|\b4(?:00|22)\b",
    re.IGNORECASE,
)
_LOCKED_OUT = re.compile(r"api.?key|credential|authenticat|unauthorized|access.token|^\W*40[13]\b", re.IGNORECASE)
# "Failed to send message" says what the tool tried. It does not blame an argument called `message` or `to`.
_WHAT_WAS_TRIED = re.compile(r"(?:failed to|unable to|could not|couldn't) [^:;,.]*", re.IGNORECASE)
_ABSENT = re.compile(
    r"not found|(?:not|n't|to) find|no such(?! host)|does not exist|unknown(?! ?(?:error|exception|host))"
    r"|^no\b(?! (?:such host|route to host|healthy|response|connection))",
    re.IGNORECASE,
)
_SAYS_NOTHING = ("false", "ok", "success")
_GAPS_IN_A_LOG = (NO_END, NO_MESSAGE, NO_REPLY)
_A_QUOTED_NAME = re.compile(r"'[a-z_]+'")
_OF_THE_RUNNER = re.compile(
    r"The model \S+ (?:failed|refused the request|keeps failing)\.|The agent's \w+ is not available\.|It was not run,"
    r"|The simulated user |The sandbox "
)


def has_crashed(session: Session) -> bool:
    """Whether the agent's own error ended the session. An outage or a log that stops early does not count."""
    if session.complete or not session.turns or not (failure := session.failure) or failure in _GAPS_IN_A_LOG:
        return False
    return not (_OF_THE_RUNNER.match(failure) or _TRANSIENT.search(_A_QUOTED_NAME.sub("", failure)))


def reports_an_outage(call: ToolCall) -> bool:
    """Whether the call's error is worded like an outage."""
    error = call.error or ""
    if _REJECTED.search(error):
        # "Invalid timeout" is about the call's own argument.
        error = " ".join(word for word in error.split() if word.strip(".,:;'\"`").lower() not in call.args)
    return bool(_TRANSIENT.search(error))


def is_callers_fault(call: ToolCall) -> bool:
    """Whether the tool rejected the arguments that it was given, going by the wording of its error."""
    if not call.error or call.withheld or not call.args or reports_an_outage(call):
        return False
    why = _WHAT_WAS_TRIED.sub("", call.error)
    names_one = any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", why, re.IGNORECASE) for name in call.args)
    if _LOCKED_OUT.search(call.error) and not names_one:
        return False
    return bool(_REJECTED.search(call.error) or (names_one and not _ABSENT.search(call.error)))


def finds_nothing(call: ToolCall) -> bool:
    """Whether the tool worked and reported that it found nothing."""
    if call.error:
        return bool(_ABSENT.search(call.error)) and not (reports_an_outage(call) or is_callers_fault(call))
    said = [leaf for leaf in leaves(call.result) if leaf.strip() and leaf.lower() not in _SAYS_NOTHING]
    asked = set(leaves(call.args))
    return call.result is not None and all(leaf in asked or _ABSENT.search(leaf.replace("_", " ")) for leaf in said)
