"""Whether an answer rests on its evidence, from an entailment encoder and from the words that the evidence lacks."""

import math
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from burnish.core.session import Session
from burnish.core.text import topic_stems
from burnish.local.claims import claims, without_courtesies
from burnish.local.entailment import Entailment
from burnish.local.llm import LocalLlm
from burnish.models.calls import Caller
from burnish.scoring.evidence import Excerpts, Known, one_line, sources

# A logistic regression. `python eval/judge/benchmark.py DATA fit` gives these.
WEIGHTS = {"doubt": 0.21, "unsupported_words": 0.92, "unknown_share": 3.44, "short_evidence": 1.09}
THRESHOLD = 2.49

_MAX_CLAIMS = 3
_PREMISE_CHARACTERS = 450
_CLAIM_CHARACTERS = 800
_SUREST = 0.001
_CONTRADICTED = 0.9


@dataclass(frozen=True)
class Support:
    checked: dict[str, Entailment]
    """What the encoder made of each claim that it read."""
    features: dict[str, float]

    @property
    def doubted(self) -> list[str]:
        return [claim for claim, found in self.checked.items() if found.follows < 0.5]

    @property
    def contradicted(self) -> list[str]:
        """The contradicted claims, if the encoder saw all the evidence. On an excerpt it finds false contradictions."""
        sure = [claim for claim, found in self.checked.items() if found.contradicts > _CONTRADICTED]
        return sure if self.features["short_evidence"] else []

    @property
    def confidence(self) -> float:
        return 1.0 if self.contradicted or not self.checked else 1 / (1 + math.exp(-abs(self._score - THRESHOLD)))

    @property
    def _score(self) -> float:
        return sum(weight * self.features[name] for name, weight in WEIGHTS.items())

    @property
    def fault(self) -> str | None:
        if self.contradicted:
            return f"The evidence contradicts: {one_line(self.contradicted[0], 200)}"
        if not self.checked or self._score <= THRESHOLD:
            return None
        weakest = min(self.checked, key=lambda claim: self.checked[claim].follows)
        return f"The evidence does not support: {one_line(weakest, 200)}"


async def measure(caller: Caller, session: Session, index: int, reference: str | None = None) -> Support:
    """The encoder reads only the claims that are least like the evidence, each beside the passages most like it."""
    turn = session.turns[index]
    evidence = Excerpts(sources(session, index, reference))
    premises = {claim: evidence.about(claim, _PREMISE_CHARACTERS) for claim in claims(turn.answer or "")}
    asked = topic_stems(turn.user)
    suspects = sorted(premises, key=lambda claim: -len(topic_stems(claim) - topic_stems(premises[claim]) - asked))
    checked = {claim: await _entailment(caller, premises[claim], claim) for claim in suspects[:_MAX_CLAIMS]}
    said, known = _words(without_courtesies(turn.answer or "")), Known(session)

    def unknown(found: set[str]) -> int:
        return len(known.lacking(found - _words(reference or ""), index, _words))

    unsupported = [unknown(_words(claim)) * (1 - found.follows) for claim, found in checked.items()]
    features = {
        "doubt": fmean([_log_odds(1 - found.follows) for found in checked.values()] or [0]),
        "unsupported_words": math.log1p(max(unsupported, default=0)),
        "unknown_share": unknown(said) / max(len(said), 1),
        # A word is seldom in short evidence by chance, and the encoder has seen all of it.
        "short_evidence": float(evidence.fits(_PREMISE_CHARACTERS)),
    }
    return Support(checked, features)


def unknown_words(known: Known, index: int) -> set[str]:
    return known.lacking(_words(" ".join(claims(known.session.turns[index].answer or ""))), index, _words)


def _words(text: str) -> set[str]:
    """The topic words without numbers, which have many spellings and are checked by the rules."""
    return {stem for stem in topic_stems(text) if not stem[0].isdigit()}


async def _entailment(caller: Caller, premise: str, claim: str) -> Entailment:
    if not premise:
        return Entailment(follows=0, contradicts=0)
    assert isinstance(caller.model, LocalLlm)
    run = partial(caller.model.entailment, premise, one_line(claim, _CLAIM_CHARACTERS))
    return await caller.meter.once([premise, claim], Entailment, run)


def _log_odds(probability: float) -> float:
    return math.log(max(probability, _SUREST) / max(1 - probability, _SUREST))
