"""Which sentences of a prompt an optimizer must keep, and which are the usual fault. It goes by their wording."""

import re
from collections.abc import Callable, Sequence

from burnish.core.tools import ToolSignature
from burnish.optimize.passages import Passage, flatten, locked_sections, sentence_passages
from burnish.template import variables

_PROHIBITION = re.compile(
    r"\b(?:never|(?:do not|don't)(?! know| have)|must not|may not|should not|cannot|not allowed|forbidden|refuse)\b"
    r"|\bdecline\b"
    r"|^\W*(?:avoid|no)\b|\bunder no\b"
)
_RULE = re.compile(
    r"\b(?:always|must|only|required?|make sure|ensure|should|escalate|before|unless|rules?|you)\b"
    r"|^\W*(?:if|when|for|whenever|please|address|answer|ask|be|call|check|cite|confirm|end|explain|follow|format|give"
    r"|greet|include|keep|mention|offer|refer|reply|respond|say|sign|speak|start|stay|tell|treat|use|verify|write)\b"
)
_ENGLISH = re.compile(r"\b(?:the|you|your|and|are|with)\b")
_OWN_FACTS = (
    r"(?:(?:information|facts?|knowledge|polic\w+|details|text|list|notes|what is) (?:\w+ )?(?:above|below|here)"
    r"|(?:from|based (?:only )?on) the (?:\w+ ){1,2}(?:above|below)"
    r"|the above|this prompt|these facts|this list|what you know)"
)
_CATCH_ALL = (
    r"(?:(?:any|every)thing else|other (?:questions?|topics?|requests?)|the rest\b|not (?:listed|covered|in the list)"
    r"|(?:every|all|any) questions?(?=[,.]| to\b| with\b))"
)
_DEFLECTS = r"\b(?:contact|refer|send|direct|(?:don't|do not|cannot|can't) (?:have|know|help|answer))\b"
_FALLBACK = re.compile(
    rf"^(?!.*\btool)(?=.*\bonly\b)(?=.*\b(?:answer|use|respond|rely|reply)\b).*\b{_OWN_FACTS}"
    rf"|^(?=.*\b{_CATCH_ALL}).*{_DEFLECTS}"
    rf"|^(?!.*\btool)(?=.*(?:\bnot|n't)\b(?: \w+){{0,4}} (?:{_OWN_FACTS}|above|below)\b).*{_DEFLECTS}"
    r"|^\W*(?:always |just |only )?(?:answer|reply|respond) (?:\w+ )?from (?:your )?(?:memory|own knowledge)"
    r"|^\W*always (?:tell|say|reply|answer|respond|refer|send|direct)\b(?!.*\b(?:if|when|about|for)\b).*\bcontact\b"
)
_OTHERWISE = re.compile(rf"^\W*otherwise\b.*{_DEFLECTS}")
_NO_TOOLS = (
    r"\b(?:never|do not|don't|avoid) "
    r"(?:(?:use|call|using|calling) (?:\w+ ){{0,2}}`?(?:{})\b|search(?: the \w+|(?=\W*$))|look (?:any)?things? up)"
)
_EXCEPTION = re.compile(r"\b(?:without|unless|until|before|if|when|for|more than|twice|that|which|to)\b")


class PromptRules:
    fallbacks: list[Passage]
    """Blanket instructions to give up, or to leave the tools alone. They look like rules, but are the fault."""
    binding: list[Passage]
    """Prohibitions, and sentences with the session's variables. The teacher obeys these too."""
    protected: list[Passage]
    """Locked sections, the identity, the rules, and whatever is not in English and so might be a rule."""

    def __init__(self, prompt: str, tools: Sequence[ToolSignature]) -> None:
        names = ["tools?", "functions?", *(re.escape(tool.name.lower()) for tool in tools if tool.may_run)]
        no_tools = re.compile(_NO_TOOLS.format("|".join(names)))
        locked = locked_sections(prompt)
        self.fallbacks = []
        others: list[Passage] = []
        follows_fallback = False
        for passage in sentence_passages(prompt):
            removable = not variables(passage.text) and not passage.overlaps(locked)
            follows_fallback = removable and _is_fallback(passage.text, no_tools, follows_fallback)
            (self.fallbacks if follows_fallback else others).append(passage)

        self.binding = _with_lists(prompt, others, lambda text: _PROHIBITION.search(flatten(text)) or variables(text))
        english = _ENGLISH.search(flatten(prompt))
        rules = _with_lists(prompt, others, lambda text: not english or _is_foreign(text) or _is_rule(text))
        kept = {*others[:1], *self.binding, *rules}
        unlocked = [passage for passage in others if passage in kept and not _is_inside(passage, locked)]
        self.protected = sorted([*unlocked, *locked], key=lambda passage: passage.start)


def _is_inside(passage: Passage, sections: Sequence[Passage]) -> bool:
    return any(section.start <= passage.start and passage.end <= section.end for section in sections)


def _is_fallback(sentence: str, no_tools: re.Pattern[str], follows_fallback: bool) -> bool:
    text = flatten(sentence)
    if ban := no_tools.search(text):
        # "Never call lookup without consent" is a rule. "Never call tools" is not.
        return not _EXCEPTION.search(re.split(r"[;,.]| and ", text[ban.end() :])[0])
    return bool(_FALLBACK.search(text) or (follows_fallback and _OTHERWISE.search(text)))


def _is_rule(sentence: str) -> bool:
    # "What you know:" heads a list of facts, which may be stale.
    return bool(_RULE.search(flatten(sentence).replace("you know", "")))


def _is_foreign(sentence: str) -> bool:
    return any(character.isalpha() and not character.isascii() for character in sentence)


def _with_lists(prompt: str, sentences: list[Passage], matches: Callable[[str], object]) -> list[Passage]:
    """The sentences that match. One that ends in a colon brings the list under it."""
    found, list_end = [], 0
    for passage in sentences:
        matched = matches(passage.text)
        if matched or passage.start < list_end:
            found.append(passage)
        if matched and passage.text.endswith(":"):
            first_item = len(prompt) - len(prompt[passage.end :].lstrip())
            list_end = f"{prompt}\n\n".index("\n\n", first_item)
    return found
