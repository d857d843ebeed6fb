"""The evidence that can support an answer: tool results, the prompt and the conversation so far."""

import json
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from burnish.core.records import canonical_json
from burnish.core.session import CONTROL_TOOLS, Session, ToolCall
from burnish.core.text import leaves, sentences, topic_stems, topic_words
from burnish.logs.values import unwrapped

_PROSE_WORDS = 10
_PIECE_CHARACTERS = 320

Term = TypeVar("Term")
Terms = Callable[[str], set[Term]]


class Known:
    """What the agent knew at each turn: the prompt, the user's words, its calls, their results and its answers."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._first_turns: dict[Terms[Any], dict[Any, int]] = {}

    def lacking(self, said: set[Term], index: int, terms: Terms[Term]) -> set[Term]:
        """The terms of `said` that nothing known by turn `index` has. `terms` extracts them from each text once."""
        if said and terms not in self._first_turns:
            found = self._first_turns[terms] = {}
            for number in reversed(range(len(self.session.turns))):
                found.update(dict.fromkeys(terms(self._learnt_at(number)), number))
        return {term for term in said if self._first_turns[terms].get(term, index + 1) > index}

    def _learnt_at(self, index: int) -> str:
        turn = self.session.turns[index]
        before = self.session.turns[index - 1].answer if index else self.session.instruction
        answered = [call for call in turn.tool_calls if call.result is not None or call.error]
        results = [_as_text(call) for call in answered if call.name not in CONTROL_TOOLS]
        return "\n".join([before or "", turn.user, *results, *(canonical_json(call.args) for call in turn.tool_calls)])


def _as_text(call: ToolCall) -> str:
    result = unwrapped(call.error if call.result is None else call.result)
    if _is_prose(result):
        return str(result)
    # A bare value means nothing without the call that it answers.
    return f"{call.as_code} returned: {result if isinstance(result, str) else canonical_json(result)}"


def prompt_facts(session: Session, answer: str) -> list[str]:
    """The sentences of the prompt that an answer may have drawn on."""
    said = topic_stems(answer)
    return [
        sentence
        for sentence in sentences(session.instruction or "")
        if (stems := topic_stems(sentence)) and len(stems & said) >= max(min(2, len(stems)), len(stems) / 3)
    ]


def results_of(session: Session, index: int) -> list[str]:
    """What tools returned up to and including a turn, in the form that a small model reads best."""
    return [text for turn in session.turns[: index + 1] for call in turn.tool_calls for text in _told(call)]


def sources(session: Session, index: int, reference: str | None = None) -> list[str]:
    """All that an answer may rest on: tool results, earlier answers, a case's reference, and facts in the prompt."""
    texts = [*results_of(session, index), *(turn.answer or "" for turn in session.turns[:index]), reference or ""]
    answer = session.turns[index].answer or ""
    # A small model is misled by sentences of the prompt that only echo the tools.
    unexplained = set(topic_words(answer)).difference(*map(topic_words, texts))
    facts = prompt_facts(session, answer)
    return texts + [fact for fact in facts if not any(texts) or len(unexplained.intersection(topic_words(fact))) >= 2]


def _told(call: ToolCall) -> list[str]:
    if call.name in CONTROL_TOOLS or (call.result is None and not call.error):
        return []
    result = call.error if call.result is None else call.result
    if isinstance(result, str) and result.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            result = json.loads(result)
    result = unwrapped(result)
    lines = list(_lines(result, ""))
    if any(_is_prose(leaf) for leaf in leaves(result)):
        return lines
    # A bare value means nothing without the call that it answers.
    name = call.name.replace("_", " ")
    if not lines:
        return [f"{' '.join([name, *leaves(call.args)])}: there are none."]
    return [f"{' '.join([name, *_lines(call.args, '')])}: {lines[0]}", *lines[1:]]


def _lines(value: Any, name: str) -> Iterator[str]:
    """JSON as an encoder reads it best: a line of names and values for each object, and prose as it is."""
    if isinstance(value, dict):
        plain = {key: item for key, item in value.items() if not isinstance(item, dict | list) and not _is_prose(item)}
        if plain:
            fields = ", ".join(f"{key} is {item}" for key, item in plain.items())
            yield f"{name} {fields}".replace("_", " ").strip()
        for key, item in value.items():
            if key not in plain:
                yield from _lines(item, str(key))
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, name)
    else:
        yield value if _is_prose(value) else f"{name.replace('_', ' ')} {value}".strip()


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and len(value.split(maxsplit=_PROSE_WORDS)) >= _PROSE_WORDS


class Excerpts:
    """Texts cut into pieces, so that a model with little room can be shown those that matter."""

    def __init__(self, texts: list[str]) -> None:
        lines = (one_line(sentence) for text in texts for sentence in sentences(text))
        self._stems = {piece: topic_stems(piece) for line in lines for piece in textwrap.wrap(line, _PIECE_CHARACTERS)}

    def __bool__(self) -> bool:
        return bool(self._stems)

    def fits(self, characters: int) -> bool:
        return sum(map(len, self._stems)) <= characters

    def about(self, text: str, characters: int) -> str:
        """The pieces that best cover the words of `text` within a length, in their own order."""
        if self.fits(characters):
            return _joined(list(self._stems))
        wanted = topic_stems(text)
        shared = {piece: common for piece, stems in self._stems.items() if (common := stems & wanted)}
        chosen: set[str] = set()
        while shared := {p: common for p, common in shared.items() if len(p) <= characters and p not in chosen}:
            best = max(shared, key=lambda piece: (len(shared[piece] & wanted), len(shared[piece])))
            chosen.add(best)
            wanted -= shared[best]
            characters -= len(best)
        return _joined([piece for piece in self._stems if piece in chosen])


def _joined(pieces: list[str]) -> str:
    return " ".join(piece if piece[-1] in ".!?:,。" else f"{piece}." for piece in pieces)


def one_line(text: str, characters: int | None = None) -> str:
    """Joins text into one line, so that it cannot start a section of a prompt. A long text loses its middle."""
    line = " ".join(text.split())
    if characters is None or len(line) <= characters:
        return line
    return f"{line[: characters // 2]} … {line[-characters // 2 :]}"
