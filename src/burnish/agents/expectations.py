"""A case's `contains` may be part of an address or a number, so it is decided before the answer is redacted."""

from burnish.cases.case import Case, redacted
from burnish.core.session import Turn
from burnish.privacy import Redactor, placeholders
from burnish.scoring.rules import unmet_expectation


def lacking(case: Case, raw: Turn, shown: Turn, screen: Redactor | None) -> list[int]:
    """Positions in `contains`. `screen` is what redacted the model's input, if anything did."""
    texts = [screen.text(text) if screen else text for text in case.contains]
    # A placeholder stands for a value that a live tool may have given in full.
    return [position for position, text in enumerate(texts) if not _has(shown if placeholders(text) else raw, text)]


def for_the_judge(case: Case, shown: Turn, lacks: list[int], redactor: Redactor, read_only: list[str]) -> Case:
    """The case redacted, with a `contains` that the redacted answer meets exactly when the real one did."""
    safe = redacted(case, redactor)
    if lacks and any(call.withheld and call.name in read_only for call in shown.tool_calls):
        # A placeholder kept the agent from a tool that it may use. With nothing to expect, the case is unscored.
        return safe.model_copy(update={"contains": []})
    # "email" is in a placeholder, though it was not in the answer.
    missing = [redactor.text(case.contains[position]) for position in lacks]
    contains = [f"{text} (before redaction)" if _has(shown, text) else text for text in missing]
    if case.contains and not lacks:
        contains = [text for text in safe.contains if _has(shown, text)] or [shown.answer or ""]
    return safe.model_copy(update={"contains": contains})


def _has(turn: Turn, text: str) -> bool:
    return unmet_expectation(turn, Case(question="?").model_copy(update={"contains": [text]})) is None
