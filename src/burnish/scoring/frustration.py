"""Signs, in what a user said next, that an answer let them down."""

import re

from burnish.core.session import Session, Turn
from burnish.core.text import fingerprint, fold, numbers, topic_stems
from burnish.scoring.verdict import Frustration, Reaction

_PHRASES: dict[Reaction, str] = {
    "rephrasing": r"\b(?:let me (?:rephrase|ask again|repeat)|(?:as|like) i (?:already |just )?(?:said|asked|told you)"
    r"|i (?:already|just) (?:said|asked|told you|gave you)|for the (?:second|third|last) time|i'll ask again)\b",
    "correcting": r"\b(?:(?:that|this|it)(?:'s| is| was) (?:just |simply |completely )?(?:wrong|incorrect|false)"
    r"|(?:that|this)(?:'s not| is not| isn't) (?:right|correct|true)|not what i (?:asked|meant|said|wanted)"
    r"|you(?:'re| are) (?:wrong|mistaken|not listening)|you (?:misunderstood|got (?:it|that) wrong)"
    r"|(?:did not|didn't|does not|doesn't|haven't|not) answer(?:ed|ing)? (?:my|the) question"
    r"|i (?:did not|didn't|never) ask)\b|^(?:no|nope)\W+(?:i (?:meant|mean|said|asked)|wrong)\b|^wrong\b",
    "giving_up": r"\b(?:forget it|i give up|never ?mind(?:\W*$|\W+i'll)|i'll (?:just )?(?:ask someone else|do it myself"
    r"|figure it out myself)|(?:talk|speak) (?:to|with) (?:a|an) (?:real |actual |live )?(?:human|person)"
    r"|(?:get|give) me a (?:real )?(?:human|person))\b",
    "sentiment": r"\b(?:(?:this|that|you|it)(?:'s|'re| is| are| was) (?:\w+ly |so |very |just )?(?:useless|ridiculous"
    r"|unacceptable|unhelpful|frustrating|not helpful|not helping|no help)|useless (?:bot|answer|assistant)"
    r"|(?:that|this) (?:doesn't|does not|didn't|did not) help|waste of (?:my )?time|wasting my time|wtf"
    r"|thanks for nothing|i(?:'m| am) (?:\w+ly |so |very |getting )?(?:frustrated|annoyed|fed up))\b|[😡🤬😠👎]",
}
_SAME_WORDS = 0.75


def frustration(session: Session) -> Frustration | None:
    """The first sign of frustration in a reply to the agent. An opening message never counts, however angry."""
    for index, (turn, reaction) in enumerate(zip(session.turns, session.turns[1:], strict=False)):
        said = fold(reaction.user).strip()
        signals = [
            signal
            for signal, phrases in _PHRASES.items()
            if re.search(phrases, said) or (signal == "rephrasing" and _asks_again(turn, reaction.user))
        ]
        if signals:
            return Frustration(turn=index, signals=signals)
    return None


def _asks_again(turn: Turn, message: str) -> bool:
    first, second = topic_stems(turn.user), topic_stems(message)
    if len(first) < 2 or numbers(message) != numbers(turn.user):
        return False
    # Repeating the request is a normal reply to "Do you confirm?".
    if "?" in (turn.answer or "") and "?" not in message:
        return False
    # One word swapped for another is a new question: "and in Spain?" after "in France".
    reworded = (first <= second or second <= first) and len(first & second) >= _SAME_WORDS * len(first | second)
    return reworded or fingerprint(message) == fingerprint(turn.user)
