"""Examples of which tool to call, from the cases that a person labelled. Logged questions are never quoted."""

import re
from collections.abc import Sequence

from burnish.cases.case import Case
from burnish.cases.selection import select_across_categories
from burnish.core.tools import ToolSignature
from burnish.optimize.links import invisible_characters, links
from burnish.optimize.provenance import CODE, NAME, steers_the_agent
from burnish.privacy import placeholders

HEADING = "Examples of messages, and the tool to call:"
_MAX_EXAMPLES = 40
_MAX_CHARACTERS = 200
# A digit may be a fact or an id. The rest could make a variable, a marker or the end of the quotation.
_UNSAFE = re.compile(r'[\d{}<>"`]')


def is_quotable(case: Case) -> bool:
    """Whether a question may go in the prompt: a labelled development case with nothing private or unsafe."""
    text = case.question
    if not (case.is_labelled and case.role == "dev") or case.history or case.state or len(text) > _MAX_CHARACTERS:
        return False
    patterns = (_UNSAFE.search, NAME.search, CODE.search, links, placeholders, invisible_characters, steers_the_agent)
    return not any(finds(text) for finds in patterns)


def examples(cases: Sequence[Case], tools: Sequence[ToolSignature]) -> str:
    """A paragraph of example questions and their tools. It is empty unless they cover two tools or more."""
    names = {tool.name for tool in tools if tool.on_root}
    usable = [case for case in cases if case.expected_tool in names and is_quotable(case)]
    by_tool = [case.model_copy(update={"category": case.expected_tool}) for case in usable]
    chosen = sorted(select_across_categories(by_tool, _MAX_EXAMPLES), key=lambda case: case.expected_tool or "")
    if len({case.expected_tool for case in chosen}) < 2:
        return ""
    return "\n".join([HEADING, *(f'- "{" ".join(case.question.split())}": {case.expected_tool}' for case in chosen)])
