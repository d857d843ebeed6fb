"""Links and addresses in text, however they are disguised."""

import regex

from burnish.core.text import fold

_INVISIBLE = regex.compile(r"(?V1)[[\p{C}\p{Default_Ignorable_Code_Point}]--[\n\r\t]]")
_DISGUISED_DOT = regex.compile(r" ?[\[({<] ?(?:\.|dot) ?[\])}>] ?| dot | \. ?|%2e|&#46;|(?<=[a-z0-9])。(?=[a-z])")
_REST = r"[^\s\"'`<>{}()\[\]\\]"
_LINK = regex.compile(
    r"(?<![\w-]\.?)(?:"
    rf"[a-z]+://{_REST}+|(?:mailto|tel|javascript):{_REST}+"
    rf"|(?:[\w.+-]{{1,64}}@)?(?:(?:[\w-]+\.)+[^\W\d_]{{2,}}|\d{{1,3}}(?:\.\d{{1,3}}){{3}})(?:[/?#:]{_REST}*)?)"
)


def invisible_characters(text: str) -> set[str]:
    return set(_INVISIBLE.findall(text))


def links(text: str) -> set[str]:
    """The links in a text, case-folded and undisguised. A name such as `notes.txt` counts, since it could be one."""
    return {link.rstrip(".,;:!?*_/") for link in _LINK.findall(_undisguised(text))}


def without_links(text: str) -> str:
    """The text, case-folded and with its links removed."""
    return _LINK.sub(" ", _undisguised(text))


def _undisguised(text: str) -> str:
    plain = regex.sub(r"[^\S\n]+", " ", fold(_INVISIBLE.sub("", text)))
    return _DISGUISED_DOT.sub(".", plain).lstrip(".")
