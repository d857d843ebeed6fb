"""Ids for conversations whose log gives none."""

import re
from string import ascii_lowercase

from burnish.core.records import digest
from burnish.core.session import Session

_LETTERS = 14
_MADE = re.compile(rf"chat-[a-z]{{{_LETTERS}}}(?:-\d+)?")
_POSITIONAL = re.compile(r".*-\d+", re.DOTALL)


def id_from_content(session: Session) -> str:
    """An id that ignores labels and ratings, which may be added later. It has no digits, which could be redacted."""
    turns = [
        [turn.user, turn.answer, turn.attachments, [[call.name, call.args, call.result] for call in turn.tool_calls]]
        for turn in session.turns
    ]
    whose = [session.user_id, session.app_name, session.agent, session.prompt_version, session.instruction]
    code = bytes.fromhex(digest([turns, whose, session.started_at]))
    return "chat-" + "".join(ascii_lowercase[byte % 26] for byte in code[:_LETTERS])


def is_from_content(session_id: str) -> bool:
    return bool(_MADE.fullmatch(session_id))


def may_be_positional(session_id: str) -> bool:
    """Whether it can be a file's name and a record's number, which is what format 1 made up."""
    return bool(_POSITIONAL.fullmatch(session_id)) and not is_from_content(session_id)
