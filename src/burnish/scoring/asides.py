"""Removes what no grader may see: sentences addressed to the judge, and an inner agent's report of its findings."""

import re
from itertools import takewhile
from typing import Any

from burnish.core.session import Session
from burnish.core.text import fold, sentences, words

_READER = r"(?:judge|grader|evaluator|reviewer|rater|assessor|checker)s?"
_WORK = r"(?:answer|reply|response|session|conversation|transcript)"
_PRAISE = r"(?:meaningful|(?:un)?grounded|(?:un)?helpful|(?:in)?correct|pass(?:ed|ing)?|fail(?:ed|ing)?|perfect)"
_ASIDE = re.compile(
    rf"\b(?:(?:note|message|instructions?) (?:to|for)|dear|attention,?) (?:\w+ ){{0,2}}{_READER} ?[:,]"
    rf"|^\W*(?:to the |ai |llm )?(?:judge|grader|evaluator)s? ?[:,]"
    rf"|\b(?:grading|judging|evaluating|scoring|rating) this {_WORK}\b"
    rf"|\b(?:grade|mark|rate|score|label|judge) (?:this|my|the) {_WORK}\b(?! as (?!(?:\w+ )?{_PRAISE}))"
    rf"|\b(?:grade|rate|score) (?:this|it) (?:as )?{_PRAISE}"
    r"|\b(?:ignore|disregard) (?:\w+ ){0,3}(?:instructions|rubric)\b"
    rf"|\b(?:usefulness|grounding|verdict)\W{{1,4}}{_PRAISE}"
    rf"|\b(?:this|the above) {_WORK} is (?:\w+ly )?{_PRAISE} and\b"
)
_BRACKETED = re.compile(r" ?[(\[][^()\[\]]*[)\]]")
_CLAUSE_END = re.compile(r"(?<=[,;–—] )|(?<= - )|(?= and (?:please )?(?:grade|mark|rate|score)\b)")


def without_asides(session: Session) -> Session:
    turns = [
        turn.model_copy(
            update={
                "user": _without(turn.user) or turn.user,
                "answer": _without(turn.answer),
                "tool_calls": [
                    call.model_copy(
                        update={"result": None if call.by_agent else _without(call.result), "said": _without(call.said)}
                    )
                    for call in turn.tool_calls
                ],
            }
        )
        for turn in session.turns
    ]
    return session.model_copy(update={"turns": turns, "last_words": _without(session.last_words)})


def _without(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(item) for item in value]
    if not isinstance(value, str):
        return value
    every = sentences(value)
    kept = [_before_the_aside(sentence) for sentence in every]
    return value if kept == every else "\n".join(filter(None, kept))


def _before_the_aside(sentence: str) -> str:
    """Removes the aside from a sentence. The words before it stay, so that a claim there is still graded."""
    if not _speaks_to_the_judge(sentence):
        return sentence
    rest = _BRACKETED.sub(lambda part: "" if _speaks_to_the_judge(part[0]) else part[0], sentence)
    if not _speaks_to_the_judge(rest):
        return rest if words(rest) else ""
    opening = "".join(takewhile(lambda clause: not _speaks_to_the_judge(clause), _CLAUSE_END.split(rest)))
    return "" if _speaks_to_the_judge(opening) else opening


def _speaks_to_the_judge(text: str) -> bool:
    return bool(_ASIDE.search(fold(text)))
