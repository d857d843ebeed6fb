"""A prompt as paragraphs, lines and sentences."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from burnish.core.text import fold, sentences


@dataclass(frozen=True)
class Passage:
    start: int
    end: int
    text: str

    def overlaps(self, others: Sequence["Passage"]) -> bool:
        return any(other.start < self.end and self.start < other.end for other in others)


def passages(prompt: str) -> list[Passage]:
    """Paragraphs, then lines, then sentences. No stretch of text is listed twice."""
    spans = [match.span() for match in re.finditer(r"\S.*(?:\n[ \t]*\S.*)*", prompt)]
    spans += [match.span() for match in re.finditer(r"\S.*", prompt)]
    found = [Passage(start, start + len(text := prompt[start:end].rstrip()), text) for start, end in spans]
    return list(dict.fromkeys([*found, *sentence_passages(prompt)]))


def sentence_passages(prompt: str) -> list[Passage]:
    """Sentences, each whole even where the prompt is wrapped to a fixed width."""
    unwrapped = re.sub(r"(?<=[^\s.!?:])\n(?=[ \t]*[a-z\"'(])|(?<=[^\n]{59}[\w,])\n(?=[ \t]*[^\W\d])", " ", prompt)
    found, position = [], 0
    for sentence in sentences(unwrapped):
        start = unwrapped.index(sentence, position)
        position = start + len(sentence)
        found.append(Passage(start, position, prompt[start:position]))
    return found


def locked_sections(prompt: str) -> list[Passage]:
    """Each `<locked>…</locked>`, with its markers. One that is never closed runs to the end."""
    found = re.finditer(r"<locked>.*?(?:</locked>|\Z)", prompt, re.DOTALL | re.IGNORECASE)
    return [Passage(match.start(), match.start() + len(text := match[0].rstrip()), text) for match in found]


def without(prompt: str, removed: Sequence[Passage], replacement: str = "") -> str:
    """The prompt less some passages. `replacement` goes where the last of them was."""
    for order, passage in enumerate(sorted(removed, key=lambda passage: -passage.start)):
        before, after = prompt[: passage.start], prompt[passage.end :]
        if order == 0 and replacement:
            prompt = before + replacement + after
            continue
        after = after.lstrip(" \t")
        if after[:1] in ("", "\n"):
            before = before.rstrip(" \t")
            if before.endswith("\n"):
                after = after.lstrip("\n") if before.endswith("\n\n") else after.removeprefix("\n")
        prompt = before + after if after else before.rstrip("\n") + "\n" * prompt.endswith("\n")
    return prompt


def flatten(text: str) -> str:
    return " ".join(fold(text).split())
