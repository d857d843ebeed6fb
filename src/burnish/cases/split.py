"""Which side a session is on. The choice never looks at how the session went."""

from collections.abc import Iterable

from burnish.cases.case import Case, case_from_turn
from burnish.core.session import Session
from burnish.core.text import topic_words


class Split:
    def __init__(self, known: Iterable[Case]) -> None:
        known = list(known)
        self._visible = {case.question_family for case in known if case.role != "holdout"}
        self._held_out = {case.question_family for case in known if case.role == "holdout"}

    def is_held_out(self, case: Case) -> bool:
        """By a hash of the question, unless the golden set already has its family on one side."""
        family = case.question_family
        return family not in self._visible and (family in self._held_out or int(family, 16) % 2 == 1)


def main_case(session: Session) -> Case | None:
    """The turn that stands for a session: the one that asks the most, so not "Hi" or "Thanks"."""
    asking = [index for index, turn in enumerate(session.turns) if turn.user.strip()]
    if not asking:
        return None
    return case_from_turn(session, max(asking, key=lambda index: len(topic_words(session.turns[index].user))))
