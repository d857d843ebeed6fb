"""What a placeholder looks like, and what it stands in for."""

import re
from string import ascii_uppercase
from typing import Any, Literal, NamedTuple, get_args

from burnish.core.records import canonical_json

Kind = Literal["EMAIL", "PHONE", "CARD", "ACCOUNT", "SECRET", "USER", "NAME", "ADDRESS", "BIRTHDATE"]
_LETTERS = 8
PLACEHOLDER = re.compile(rf"\[(?:{'|'.join(get_args(Kind))})_[A-Z]{{{_LETTERS}}}\]")
# A model that passes a placeholder to a tool often drops its brackets.
_LOOSE = re.compile(rf"(?<![A-Z]){PLACEHOLDER.pattern[2:-2]}(?![A-Z])")


class Detail(NamedTuple):
    """A private value, and where a text has it."""

    start: int
    end: int
    kind: Kind
    value: str
    """The same however the text spells it."""
    is_guess: bool = False
    """It stays where a tool has the same words for a town or a product."""

    def shifted(self, by: int) -> "Detail":
        return self._replace(start=self.start + by, end=self.end + by)


def placeholder(kind: Kind, code: bytes) -> str:
    """Letters only: digits would read as a number that an answer has to support."""
    return f"[{kind}_{''.join(ascii_uppercase[byte % 26] for byte in code[:_LETTERS])}]"


def placeholders(value: Any) -> set[str]:
    """The placeholders in a text or a JSON value."""
    text = value if isinstance(value, str) else canonical_json(value)
    return {f"[{name}]" for name in _LOOSE.findall(text)}


def invented(given: set[str], lacking: set[str]) -> set[str]:
    """Of the placeholders that an answer has `given`, those `lacking` a source that show it to be ungrounded.

    A name may be common knowledge. A town is replaced only beside its street, so one known part vouches for an address.
    """
    has_source = any(each.startswith("[ADDRESS_") for each in given - lacking)
    return {each for each in lacking if not each.startswith(("[NAME_", "[ADDRESS_") if has_source else "[NAME_")}
