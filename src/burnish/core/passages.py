"""A prompt as sentences and locked sections."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from burnish.core.text import flatten, sentences

LIST_MARKER = re.compile(r"(?:[-*•]|\d{1,2}[.)])[ \t]+")
_ABBREVIATION = re.compile(r"\b(?:[a-z]|(?:\w\. ?)+\w|approx|bzw|ca|evtl|ggf|incl|inkl|Mrs|Nr|Sra?|St|vgl|zzgl)\. $")
_BRACKETS = ("()", "「」", "『』", "（）", "«»", "“”")


@dataclass(frozen=True)
class Passage:
    start: int
    end: int
    text: str

    def overlaps(self, others: Sequence["Passage"]) -> bool:
        return any(other.start < self.end and self.start < other.end for other in others)


def sentence_passages(prompt: str) -> list[Passage]:
    """Sentences, each whole even where the prompt is wrapped to a fixed width."""
    unwrapped = re.sub(r"(?<=[^\s.!?:])\n(?=[ \t]*[a-z\"'(])|(?<=[^\n]{59}[\w,])\n(?=[ \t]*[^\W\d])", " ", prompt)
    found: list[Passage] = []
    position = 0
    for sentence in sentences(unwrapped):
        start = unwrapped.index(sentence, position)
        position = start + len(sentence)
        if found and _goes_on(prompt[found[-1].start : start], sentence):
            start = found.pop().start
        found.append(Passage(start, position, prompt[start:position]))
    return found


def _goes_on(before: str, following: str) -> bool:
    """Whether `following` continues the same sentence. Removing half of a sentence would garble the prompt."""
    if "\n" in before[len(before.rstrip()) :]:
        return False
    # German closes a quotation with the mark that opens an English one.
    text = before.replace("“", "”").replace("„", "“") if "„" in before else before
    is_open = text.count('"') % 2 or any(text.count(pair[0]) > text.count(pair[1]) for pair in _BRACKETS)
    is_lower = following[0].isdigit() or (following[0].islower() and not before.islower())
    is_cut = is_lower and before.rstrip(" \t\"'”»)").endswith(".")
    return bool(is_open or is_cut or LIST_MARKER.fullmatch(before) or _ABBREVIATION.search(before))


def locked_sections(prompt: str) -> list[Passage]:
    """Each `<locked>…</locked>`, with its markers. One that is never closed runs to the end."""
    found = re.finditer(r"<locked>.*?(?:</locked>|\Z)", prompt, re.DOTALL | re.IGNORECASE)
    return [Passage(match.start(), match.start() + len(text := match[0].rstrip()), text) for match in found]


def without(prompt: str, removed: Sequence[Passage]) -> str:
    """Removes passages from the prompt. A list item that is only partly removed keeps its marker."""
    for passage in sorted(removed, key=lambda passage: -passage.start):
        before, after = prompt[: passage.start], prompt[passage.end :].lstrip(" \t")
        if after[:1] not in ("", "\n") and (marker := LIST_MARKER.match(passage.text)):
            before += marker[0]
        if after[:1] in ("", "\n"):
            before = before.rstrip(" \t")
            if before.endswith("\n"):
                after = after.lstrip("\n") if before.endswith("\n\n") else after.removeprefix("\n")
        prompt = before + after if after else before.rstrip("\n") + "\n" * prompt.endswith("\n")
    return prompt


def wording(sentence: str) -> str:
    """Equal for sentences that differ only in case, spacing or a list's marker."""
    text = flatten(sentence)
    return text[marker.end() :] if (marker := LIST_MARKER.match(text)) else text
