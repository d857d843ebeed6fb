"""Whether two cases ask the same thing.

To a sentence model, "Monday" and "Tuesday", or "can" and "cannot", are nearly the same. So two cases must agree in
every particular, and the model only decides whether the rest of the wording matters.
"""

from itertools import dropwhile

import regex

from burnish.cases.attachments import identities
from burnish.cases.case import Case
from burnish.core.records import digest
from burnish.core.text import fingerprint, fold, gist, stem, topic_stems, words

MIN_SIMILARITY = 0.85

# Words that phrase a request and do not name its subject.
_WORDING = frozenset(
    stem(word)
    for word in (  # noqa: SIM905
        "able actually advise allowed anyone ask check confirm currently curious exactly explain figure find give go "
        "help info information learn let look need out possible question quick really see show someone sorry "
        "supposed trying understand way wondering"
    ).split()
)
_NEGATION = regex.compile(r"\b(?:\w+n't|cannot|cant|dont|wont)\b")
# Words that `gist` takes for filler, and that can still tell two questions apart.
_NAME_OR_SYMBOL = regex.compile(r"(?<![.!?]\s+|^\W*)\b(?!I\b)\p{Lu}\w*|[\p{S}#%&@]|-?\d+")
_DIRECTION = frozenset({"to", "from", "into", "than", "before", "after", "instead", "over"})


def particulars(case: Case) -> str:
    """A hash of what duplicates must share: side, context, expectations, numbers, negations and names."""
    question = _NEGATION.sub(" not", fold(case.question))
    terms = set(gist(question).split())
    return digest(
        [
            case.role == "holdout",
            [fingerprint(turn.user) for turn in case.history],
            [call.as_code for call in case.earlier_calls],
            list(map(fingerprint, [*case.user_turns, *filter(None, [case.user_goal])])),
            identities(case.sent),
            case.state,
            case.expected_tool,
            case.must_refuse,
            sorted(case.contains),
            sorted(terms - _WORDING or terms),
            _directions(question),
            _NAME_OR_SYMBOL.findall(case.question),
        ]
    )


def _directions(question: str) -> list[list[str]]:
    """Pairs each "from" or "to" with the next word, so that "dollars to euros" differs from "euros to dollars"."""
    topic = topic_stems(question) - _WORDING
    said = [word if word in _DIRECTION else stem(word) for word in words(question)]
    # The "to" of "I want to" and "how to" follows no subject, and gives no direction.
    said = list(dropwhile(lambda word: word == "to", (word for word in said if word in topic | _DIRECTION)))
    return [said[place : place + 2] for place, word in enumerate(said) if word in _DIRECTION]
