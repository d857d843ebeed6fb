"""How unsure the judge is of a verdict. It only orders sessions for labelling, and enters no figure."""

from burnish.core.session import Session
from burnish.core.text import topic_stems
from burnish.scoring.evidence import Known
from burnish.scoring.verdict import Verdict


def doubt(session: Session, verdict: Verdict) -> float:
    """Doubt from 0 to 1. Only a local judge gives a probability, so signs against the verdict count too."""
    # A label or a signal says nothing of how sure the judge was.
    if (passed := verdict.passed_by_scorers) is None:
        return 1.0
    known = Known(session)
    signs = [0.0 if verdict.confidence is None else 2 * (1 - verdict.confidence)]
    if verdict.usefulness == "partial":
        signs.append(0.8)
    if passed:
        signs.append(0.9 if verdict.frustration else 0.0)
        signs += [_new_words(known, index) for index in range(len(session.turns))]
    elif verdict.declined:
        # A refusal is right when there was nothing to find, which the session alone seldom shows.
        signs.append(0.1 if verdict.answerable else 0.3)
    elif verdict.grounding == "ungrounded":
        signs.append(0.6 * (1 - _new_words(known, verdict.turn)))
    return max(signs)


def _new_words(known: Known, index: int) -> float:
    """The share of an answer's words that no source has."""
    said = topic_stems(known.session.turns[index].answer or "")
    return len(known.lacking(said, index, topic_stems)) / (len(said) + 1)
