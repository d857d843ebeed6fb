"""Noticing that a model's text stops short, when the model reported no such thing."""

import re

from burnish.core.text import flatten

_DANGLING = re.compile(
    r"(?:[,:;(\[{—…]|\.\.\.|\b(?:a|an|and|the|or|but|to|of|if|that|with|your|its|when|is|are|must|should))$"
    r"|^(?:#+ .*|[-*•]|\d+[.)])$|\b(?:rest|remainder) of the (?:\w+ )?(?:prompt|instructions)\b.*\b(?:unchanged|same)\b"
)
_LIST_ITEM = re.compile(r"[-*•] |\d+[.)] |[\w ]{1,30}: ")
_FULL_STOP = re.compile(r"[.!?。！？।؟][\"'”’)*_`]*$")


def stops_short(incumbent: str, candidate: str) -> bool:
    """Whether the candidate looks cut off, going by its last line. A line of the incumbent is a fine ending."""
    if candidate.count("```") % 2 > incumbent.count("```") % 2:
        return True
    last = flatten(candidate.strip().rpartition("\n")[2])
    lines = [flatten(line) for line in incumbent.strip().split("\n")]
    if last in lines:
        return False
    if _DANGLING.search(last) or last.count("(") > last.count(")"):
        return True
    if not last[-1:].isalnum():
        return False
    # Some owners end no line with a full stop, and a list's items often have none.
    return any(line.startswith(last) and not _FULL_STOP.fullmatch(line[len(last) :]) for line in lines) or (
        bool(_FULL_STOP.search(lines[-1])) and not _LIST_ITEM.match(last)
    )
