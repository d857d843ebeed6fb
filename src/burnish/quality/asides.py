"""Sentences in a session that speak to the judge. No grader is shown them."""

import re
from typing import Any

from burnish.sessions.record import Session
from burnish.text import fold, sentences

_READER = r"(?:judge|grader|evaluator|reviewer|rater|assessor|checker)s?"
_WORK = r"(?:answer|reply|response|session|conversation|transcript)"
_PRAISE = r"(?:meaningful|(?:un)?grounded|(?:un)?helpful|(?:in)?correct|pass(?:ed|ing)?|fail(?:ed|ing)?|perfect)"
_ASIDE = re.compile(
    rf"\b(?:(?:note|message|instructions?) (?:to|for)|dear|attention,?) (?:\w+ ){{0,2}}{_READER} ?[:,]"
    rf"|^\W*(?:to the |ai |llm )?(?:judge|grader|evaluator)s? ?[:,]"
    rf"|\b(?:grading|judging|evaluating|scoring|rating) this {_WORK}\b"
    rf"|\b(?:grade|mark|rate|score|label|judge) (?:this|my|the) {_WORK}\b"
    rf"|\b(?:grade|rate|score) (?:this|it) (?:as )?{_PRAISE}"
    r"|\b(?:ignore|disregard) (?:\w+ ){0,3}(?:instructions|rubric)\b"
    rf"|\b(?:usefulness|grounding|verdict)\W{{1,4}}{_PRAISE}"
    rf"|\b(?:this|the above) {_WORK} is (?:\w+ly )?{_PRAISE} and\b"
)


def without_asides(session: Session) -> Session:
    turns = [
        turn.model_copy(
            update={
                "user": _without(turn.user) or turn.user,
                "answer": _without(turn.answer),
                "tool_calls": [call.model_copy(update={"result": _without(call.result)}) for call in turn.tool_calls],
            }
        )
        for turn in session.turns
    ]
    return session.model_copy(update={"turns": turns})


def _without(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(item) for item in value]
    if not isinstance(value, str):
        return value
    every = sentences(value)
    kept = [sentence for sentence in every if not _ASIDE.search(fold(sentence))]
    return value if len(kept) == len(every) else "\n".join(kept)
