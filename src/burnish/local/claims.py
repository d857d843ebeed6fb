"""The statements in an answer that evidence has to support."""

import re

from burnish.core.text import fold, numbers, sentences, topic_words
from burnish.scoring.refusals import clauses, declines

_MARKUP = re.compile(r"^\W*\d{1,2}[.)](?:\s|$)|^[\s*#•>-]+|\*\*|`")
_SOURCE = r"(?:passages?|documents?|sources?|context|articles?|results?|information|polic(?:y|ies))"
_NUMBERED = r"(?:passages?|documents?|sources?) \d+(?:(?:,|,? and| &) (?:passage )?\d+)*"
# An entailment model takes "according to the passage" for a claim of its own.
_CITATION = re.compile(
    rf"\b(?:based on|according to|as (?:\w+ ){{1,2}}(?:in|by)) (?:[\w']+ ){{0,3}}{_SOURCE}\b[^,.:]{{0,40}}[,:]"
    rf"|\b(?:based on|according to|(?:as )?\w+ed in) {_NUMBERED}"
    rf"|[(\[][^()\[\]]{{0,20}}{_NUMBERED}[^()\[\]]{{0,20}}[)\]]|\[\d+\]"
    rf"|\b{_NUMBERED}(?::| (?:also )?\w+ that\b)"
    r"|^(?:therefore|however|additionally|overall|so|well|yes|yeah|no|sure|in (?:summary|conclusion|addition))[,!]",
    re.IGNORECASE,
)
_COURTESY = re.compile(
    r"\b(?:let me know|feel free|hope (?:this|that) helps|(?:happy|glad|here) to (?:help|assist)|you're welcome"
    r"|thanks? (?:you|for)|have a (?:\w+ ){1,2}(?:day|trip|flight)|anything else|i apologi[sz]e|i'm sorry"
    r"|please (?:provide|confirm|tell|share|specify)|(?:good|great) (?:news|question)|no problem|my pleasure"
    r"|of course|goodbye|welcome(?=\W*$)|(?:how|what) (?:else )?(?:can|may) i)\b"
)


def claims(answer: str) -> list[str]:
    parts = [
        part
        for sentence in sentences(answer)
        if not (text := " ".join(_CITATION.sub("", _MARKUP.sub("", sentence)).split())).endswith(("?", "？", ":"))
        for part in _asserted(text)
        if topic_words(part)
    ]
    # One word is a heading or an exclamation, unless it is all that the answer says.
    return list(dict.fromkeys([part for part in parts if len(topic_words(part)) > 1 or numbers(part)] or parts))


def without_courtesies(answer: str) -> str:
    return " ".join(sentence for sentence in sentences(answer) if not _COURTESY.search(fold(sentence)))


def _asserted(sentence: str) -> list[str]:
    """The parts of a sentence that state something. A claim can follow a refusal or a courtesy."""
    if declines(sentence):
        parts = clauses(sentence)
    elif _COURTESY.search(fold(sentence)):
        parts = sentence.split(", ", 1)[1:]
    else:
        return [sentence]
    return [part for part in parts if not declines(part) and not _COURTESY.search(fold(part))]
