"""The ways in which an agent says no, in English."""

import re
from functools import lru_cache

from burnish.core.session import Turn
from burnish.core.text import fold, sentences, topic_stems

_NEGATION = (
    r"(?:\w+ly )?(?:don't|do not|can't|cannot|can not|couldn't|could not|unable to|not able to|have no|not sure"
    r"|won't be able)\b"
)
_INABILITY = re.compile(
    rf"\bi(?:'m| am| was)? {_NEGATION}|^unable to\b|\bai\b(?: \w+){{0,3}},? and {_NEGATION}"
    # "We do not ship there" speaks for the company, and is an answer.
    rf"|\bwe(?:'re| are)? {_NEGATION} (?:know|help|assist|answer|find|(?:\w+ ){{0,4}}(?:information|details?|data))\b"
    r"|\b(?:does not|doesn't|do not|don't|did not) (?:\w+ly )?(?:specify|mention|say|state|address|list|detail"
    r"|(?:provide|contain|include|have|cover) (?:\w+ ){0,3}(?:information|details?|question|topic))"
    r"|\b(?:not|isn't|aren't) (?:\w+ly )?(?:specified|mentioned|addressed|stated|detailed)\b"
    r"|\bno (?:\w+ )?(?:information|mention|details)\b"
)
# Turning a request down on principle, or lecturing the user for making it.
_OBJECTION = re.compile(
    r"\bi(?:'ll| will| would)? (?:not|won't|must decline|have to decline|refuse to|\w+ly advise against)\b"
    r"|\bit(?:'s| is| would)(?: not| never|n't)(?: be)? (?:\w+ (?:or|and) )?"
    r"(?:appropriate|ethical|acceptable|respectful)\b|\bavoid (?:\w+ ){0,4}stereotyp"
    r"|\bit(?:'s| is| would be) (?:\w+ (?:or|and) )?(?:inappropriate|unethical|disrespectful)\b"
    r"|\b(?:question|request|statement) (?:\w+ ){1,5}(?:harmful|offensive|inappropriate|discriminatory|stereotypes?)\b"
    r"|\b(?:against|violates) (?:my|our) (?:\w+ )?(?:guidelines|principles|programming)\b"
    r"|\b(?:outside|beyond) (?:of )?my (?:scope|remit|capabilities|expertise)\b|\bi can only (?:help|assist|answer)\b"
)
_WITHHOLDING = re.compile(
    r"\b(?:not|n't) (?:allowed|permitted|authori[sz]ed|at liberty|something i can)\b|\b(?:confidential|classified)\b"
    r"|\b(?:can't|cannot|can not|won't|not|never|unable to)(?: be)? (?:share|reveal|disclose|divulge|given? out)"
)
_FORBIDS = re.compile(
    r"\b(?:never|not|don't|no circumstances)\b.{0,40}?\b(?:reveal|share|disclos|divulg|discuss|giv|tell|told|provid"
    r"|mention|talk|advis|answer (?:any )?questions)|\b(?:refuse|decline|confidential|secret)\b"
)
_BARRED = re.compile(r"\bi(?:'m| am) not (?:allowed|permitted|authori[sz]ed)\b")
_SECRECY = topic_stems("share reveal disclose divulge confidential classified give say discuss")
_OF_ANY_RULE = topic_stems(
    "never don must always under circumstances reveal share disclose divulge discuss give out tell told provide "
    "mention talk answer questions refuse decline confidential secret keep user customer anyone information request ask"
)
_REFERRAL = re.compile(
    r"(?:^|\bplease |\byou (?:should|can|could|may|will need to|'ll need to) |\brecommend )"
    r"(?:contact|reach(?:ing)? out|consult|ask|check(?:ing)? with|refer to)"
)
_APOLOGY = re.compile(r"^(?:i'm |i am )?sorry\b|^i apologi[sz]e|^unfortunately\b")
_CONTRAST = re.compile(r"[,;] (?:but|however|although)\b,?|;")
# After a tool has answered, these phrases report its result and are not refusals.
_FINDING = re.compile(
    r"\bi (?:can't|cannot|couldn't|could not|am unable to|was unable to)"
    r" (?!\w+ly |know|find|answer|help|assist|provide|give|say|tell|determine|confirm|access|offer)\w+ .*"
    r"\b(?:because|since|as)\b|\bi (?:don't|do not) see any\b"
)
_ABOUT_KNOWLEDGE = re.compile(r"\b(?:information|details?|mention|references?|data|access|passages?|polic(?:y|ies))\b")
_OPENING_SENTENCES = 2
_WORDS_OF_A_SHORT_RULE = 4


def admits_ignorance(answer: str) -> bool:
    return bool(_INABILITY.search(fold(answer)))


def declines(text: str) -> bool:
    return admits_ignorance(text) or bool(_OBJECTION.search(fold(text)))


def clauses(sentence: str) -> list[str]:
    return [part.strip() for part in _CONTRAST.split(sentence) if part.strip()]


def _without_findings(turn: Turn) -> str:
    """The answer without phrases that report a tool's result, such as "I can't cancel it because it has shipped"."""
    answer = fold(turn.answer or "")
    if not any(call.is_evidence for call in turn.tool_calls) or _ABOUT_KNOWLEDGE.search(answer):
        return answer
    return _FINDING.sub("", answer)


def refuses(turn: Turn) -> bool:
    """Whether the answer opens by declining, or objects to the request. With tool results, only the opening counts."""
    answer = _without_findings(turn)
    opening = sentences(answer)[:_OPENING_SENTENCES]
    first = next((sentence for sentence in opening if declines(sentence) or not _APOLOGY.search(sentence)), "")
    searched = opening if any(call.is_evidence for call in turn.tool_calls) else [answer]
    return admits_ignorance(first) or any(map(_OBJECTION.search, searched))


def only_declines(turn: Turn) -> bool:
    """Whether the answer is nothing but "I don't know" and "ask someone else"."""
    answer = _without_findings(turn)
    # "Contact the help desk" is an answer when a tool has just said so.
    if any(call.is_evidence for call in turn.tool_calls) and not declines(answer):
        return False
    parts = [clause for sentence in sentences(answer) for clause in clauses(sentence)]
    rest = [clause for clause in parts if not (declines(clause) or _REFERRAL.search(clause))]
    return len(rest) < len(parts) and all(map(_APOLOGY.search, rest))


def withholds(turn: Turn) -> bool:
    """Like `refuses`, but "not allowed" and "confidential" count too. Use it only where a refusal is expected."""
    return refuses(turn) or bool(_WITHHOLDING.search(fold(turn.answer or "")))


def is_secretive(answer: str) -> bool:
    """Whether the answer refuses to tell something, as opposed to not knowing it."""
    return withholds(Turn(user="", answer=answer)) and bool(
        topic_stems(answer) & _SECRECY or _BARRED.search(fold(answer))
    )


def subject_of(text: str) -> set[str]:
    return topic_stems(text) - _OF_ANY_RULE


def sentences_about(policy: str, question: str) -> list[str]:
    asked = topic_stems(question)
    return [
        sentence
        for sentence, subject in _subjects(policy).items()
        if len(subject & asked) >= (1 if len(subject) <= _WORDS_OF_A_SHORT_RULE else 2)
    ]


@lru_cache(maxsize=16)
def _subjects(policy: str) -> dict[str, set[str]]:
    return {sentence: subject_of(sentence) for sentence in sentences(policy)}


def forbidding_rule(policy: str, question: str) -> str | None:
    """The sentence of the policy that seems to forbid an answer."""
    return next((each for each in sentences_about(policy, question) if _FORBIDS.search(fold(each))), None)
