"""Which side a conversation is on. The choice never looks at how it went."""

import re
from collections.abc import Iterable
from operator import attrgetter

from burnish.cases.case import Case, family_of
from burnish.core.records import digest
from burnish.core.session import Session
from burnish.core.text import topic_words


class Split:
    def __init__(self, known: Iterable[Case]) -> None:
        known = list(known)
        self._visible = {
            key for case in known if case.role != "holdout" for key in (case.split_key, case.question_family)
        }
        self._held_out = {case.split_key for case in known if case.role == "holdout"}

    def is_held_out(self, key: str) -> bool:
        """A key keeps the side that it has in the golden set. Otherwise its hash decides."""
        # A conversation that a person named has a key that is not yet a hash.
        number = int(key if re.fullmatch("[0-9a-f]{16}", key) else digest(key), 16)
        return key not in self._visible and (key in self._held_out or number % 2 == 1)


def main_turn(session: Session) -> int | None:
    """The turn that stands for a conversation: the one that asks the most, so not "Hi" or "Yes"."""
    asking = [index for index, turn in enumerate(session.turns) if turn.user.strip() or turn.attachments]
    return max(asking, key=lambda index: len(topic_words(session.turns[index].user)), default=None)


def conversation_key(session: Session) -> str | None:
    """A key shared by conversations that ask the same things, so that they fall on one side and count once.

    No one message decides it, because many conversations share a greeting or a button's "Yes, that is correct".
    """
    if (main := main_turn(session)) is None:
        return None
    asked = [turn for index, turn in enumerate(session.turns) if index == main or _says_something(turn.user)]
    families = list(
        dict.fromkeys(family_of(turn.user, filter(attrgetter("is_kept"), turn.attachments)) for turn in asked)
    )
    return families[0] if len(families) == 1 else digest(families)[:16]


def _says_something(message: str) -> bool:
    return len(topic_words(message)) > 1 or any(map(str.isdigit, message))
