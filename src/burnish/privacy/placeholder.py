"""What a placeholder looks like, and what it stands in for."""

import re
from typing import Any, Literal, NamedTuple, get_args

from burnish.core.records import canonical_json

Kind = Literal["EMAIL", "PHONE", "CARD", "ACCOUNT", "SECRET", "USER", "NAME", "ADDRESS", "BIRTHDATE"]
_LETTERS = 8
_AS_LETTERS = bytes(ord("A") + byte % 26 for byte in range(256))
PLACEHOLDER = re.compile(rf"\[(?:{'|'.join(get_args(Kind))})_[A-Z]{{{_LETTERS}}}\]")
# A model that passes a placeholder to a tool often drops its brackets.
_LOOSE = re.compile(rf"(?<![A-Z]){PLACEHOLDER.pattern[2:-2]}(?![A-Z])")


class Detail(NamedTuple):
    """A private value, and where a text has it."""

    start: int
    end: int
    kind: Kind
    value: str
    """The value in a normal form, which is the same however the text spells it."""
    is_guess: bool = False
    """A guess is not replaced if a tool's data has the same words as a town or a product."""

    def shifted(self, by: int) -> "Detail":
        return self._replace(start=self.start + by, end=self.end + by)


def placeholder(kind: Kind, code: bytes) -> str:
    """Builds a placeholder from letters only, because digits would read as a number that needs a source."""
    return f"[{kind}_{code[:_LETTERS].translate(_AS_LETTERS).decode()}]"


def placeholders(value: Any) -> set[str]:
    """The placeholders in a text or a JSON value."""
    text = value if isinstance(value, str) else canonical_json(value)
    return {f"[{name}]" for name in _LOOSE.findall(text)}


def placeholders_blanked(text: str) -> str:
    """The text with underscores over each placeholder, so that every other word keeps its position."""
    return PLACEHOLDER.sub(lambda found: "_" * len(found[0]), text)


def invented(given: set[str], lacking: set[str]) -> set[str]:
    """The placeholders that make an answer ungrounded. It has `given`, of which `lacking` have no source.

    A name may be common knowledge. A town is replaced only beside its street, so one known part vouches for an address.
    """
    has_source = any(each.startswith("[ADDRESS_") for each in given - lacking)
    return {each for each in lacking if not each.startswith(("[NAME_", "[ADDRESS_") if has_source else "[NAME_")}
