"""A case's attachments in its runs."""

from collections.abc import Sequence

from burnish.cases.attachments import label
from burnish.cases.case import Case
from burnish.core.session import Session, Turn

_FIELDS = ("attachments", "answer_attachments")


def uncarried(case: Case, takes_text_only: bool, is_screened: bool) -> str | None:
    """Why an attachment stops the case from running, if one does. Dropping it would change the question."""
    for attachment in case.sent:
        obstacles = {
            "was not kept": not attachment.is_kept,
            "cannot be read by a small local model": takes_text_only,
            "cannot be redacted for a model that is not the agent's own": is_screened,
        }
        if obstacle := next((words for words, holds in obstacles.items() if holds), None):
            return f"It was not run, because its attachment {label(attachment)} {obstacle}."
    return None


def opening(case: Case) -> list[Turn]:
    return [*case.history, Turn(user=case.question, attachments=case.attachments)]


def detached(session: Session, case: Case) -> Session:
    """Removes the case's files from its session, so that they are not saved again with every run."""
    return attached(session, [Turn(user="")] * (len(case.history) + 1))


def attached(session: Session, given: Sequence[Turn]) -> Session:
    """Puts back the files of `given`, which is the case's `opening`."""
    turns = list(session.turns)
    for index, turn in enumerate(given):
        fields = _FIELDS if index < len(given) - 1 else _FIELDS[:1]
        turns[index] = turns[index].model_copy(update={field: getattr(turn, field) for field in fields})
    return session.model_copy(update={"turns": turns})
