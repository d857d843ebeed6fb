"""Untrusted text as GitHub Markdown.

GitHub finds @mentions, #references and bare links after it has read backslash escapes. Only code is safe from it.
"""

import re

from burnish.core.text import printable

_WORD_OR_CODE = re.compile(r"`([^`]+)`([.,]?)(?!\S)|\S+")
_NUMBER = r"(?:p=|[+-])?\d+(?:[.,]\d+)*(?:e-\d+|%)?"
_PLAIN_WORD = re.compile(rf"""[("'“]*(?:[^\W\d_]+(?:['’-][^\W\d_]+)*|{_NUMBER}|…)[)"'”.,;:!?。]*""")
# These would become a link to a commit, or start a numbered list.
_COMMIT = re.compile(r"[0-9a-fA-F]{7}")
_LIST_MARKER = re.compile(r"\d+[.)]")
# GitHub's parser loses count of a long fence.
_MANY_BACKTICKS = re.compile("`{20,}")


def prose(text: str) -> str:
    """One line, in which anything but an ordinary word or number is a code span."""

    def safe(match: re.Match[str]) -> str:
        word = match[0]
        is_marker = match.start() == 0 and _LIST_MARKER.fullmatch(word)
        if _PLAIN_WORD.fullmatch(word) and not (is_marker or _COMMIT.search(word)):
            return word
        code = match[1] or word.replace("`", "'")
        return f"`{code}`{match[2] or ''}"

    return _WORD_OR_CODE.sub(safe, " ".join(printable(text).split()))


def fenced(text: str, language: str) -> str:
    text = _MANY_BACKTICKS.sub("```…", printable(text))
    return f"{ticks_around(text, 3)}{language}\n{text}\n{ticks_around(text, 3)}"


def ticks_around(text: str, least: int) -> str:
    """More backticks than any run in the text, which therefore cannot end its own code span or block."""
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))
