"""Which logged conversation a stored label is about.

An id alone cannot say, since two logs may use one id for different conversations. Nor can equal text, since the
stored copy and the logged one may have been redacted by different rules.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

import regex

from burnish.core.session import Session, Turn
from burnish.core.text import leaves
from burnish.logs.ids import is_from_content, may_be_positional
from burnish.privacy.placeholder import PLACEHOLDER

_TOKEN = regex.compile(rf"{PLACEHOLDER.pattern}|[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}\p{{Thai}}]|[\p{{Latin}}\d]+|\w+")
_LONGEST_VALUE = 20
"""The most words that a placeholder is taken to stand for."""


def with_labels(sessions: Sequence[Session], labelled: Sequence[Session]) -> list[Session]:
    return [
        session if copy is None else session.model_copy(update={"label": labelled[copy].label})
        for session, copy in zip(sessions, copies(sessions, labelled), strict=True)
    ]


def labelled_once(sessions: Sequence[Session], labelled: Sequence[Session]) -> tuple[list[Session], list[Session]]:
    """The sessions with their labels, and the labelled conversations that are not among them."""
    placed = set(copies(sessions, labelled))
    rest = [session for index, session in enumerate(labelled) if index not in placed]
    newest = copies(rest, rest)
    others = [session for index, session in enumerate(rest) if newest[index] == index]
    repeats = copies(others, sessions, by_id=True)
    return with_labels(sessions, labelled), [each for each, seen in zip(others, repeats, strict=True) if seen is None]


def copies(sessions: Sequence[Session], stored: Sequence[Session], by_id: bool = False) -> list[int | None]:
    """For each session, where `stored` has that conversation. Of several with its id, the last counts."""
    with_id: dict[str, list[int]] = defaultdict(list)
    for index, copy in reversed(list(enumerate(stored))):
        with_id[copy.session_id].append(index)
    found = [
        next((index for index in with_id.get(session.session_id, ()) if _is_copy(session, stored[index])), None)
        for session in sessions
    ]
    if by_id:
        return found
    # An id from a file's name says nothing, so each such label goes to one conversation with the same content.
    for is_ours, is_theirs in ((is_from_content, may_be_positional), (may_be_positional, is_from_content)):
        taken = set(found)
        free = {n: _opening(copy) for n, copy in enumerate(stored) if n not in taken and is_theirs(copy.session_id)}
        for position, session in enumerate(sessions):
            if free and found[position] is None and is_ours(session.session_id):
                ours = _opening(session)
                alike = (n for n, theirs in free.items() if ours.startswith(theirs) or theirs.startswith(ours))
                if (twin := next((n for n in alike if _is_twin(session, stored[n])), None)) is not None:
                    found[position] = twin
                    del free[twin]
    return found


def _opening(session: Session) -> str:
    """Its first words, up to any placeholder."""
    said = " ".join(f"{turn.user} {turn.answer or ''}" for turn in _turns(session)[:2])
    return " ".join(_TOKEN.findall(PLACEHOLDER.split(said, maxsplit=1)[0]))


def _is_copy(ours: Session, theirs: Session) -> bool:
    """Of two with one id. A line that a person typed may leave out the calls, or their results."""
    is_typed = theirs.label and not theirs.label.pick and all(call.result is None for call in theirs.tool_calls)
    return is_from_content(ours.session_id) or (
        _same_words(ours, theirs) and (bool(is_typed) or _same_calls(ours, theirs))
    )


def _is_twin(ours: Session, theirs: Session) -> bool:
    return (
        (ours.started_at, ours.prompt_version) == (theirs.started_at, theirs.prompt_version)
        and _same_words(ours, theirs)
        and _same_calls(ours, theirs)
        and _same_text(ours.instruction, theirs.instruction)
    )


def _turns(session: Session) -> list[Turn]:
    """Format 1 took a closing "thanks" for an unanswered turn."""
    is_unanswered = len(session.turns) > 1 and not (session.turns[-1].answer or session.turns[-1].tool_calls)
    return session.turns[:-1] if is_unanswered else session.turns


def _same_words(ours: Session, theirs: Session) -> bool:
    return _same_texts(
        *([text for turn in _turns(each) for text in (turn.user, turn.answer)] for each in (ours, theirs))
    )


def _same_calls(ours: Session, theirs: Session) -> bool:
    def texts(session: Session) -> list[str]:
        """Format 1 did not read built-in calls."""
        return [
            " ".join(leaves([each.name, each.args, each.result])) for each in session.tool_calls if not each.built_in
        ]

    return _same_texts(texts(ours), texts(theirs))


def _same_texts(ours: Sequence[str | None], theirs: Sequence[str | None]) -> bool:
    return len(ours) == len(theirs) and all(map(_same_text, ours, theirs))


def _same_text(ours: str | None, theirs: str | None) -> bool:
    """A placeholder in one stands for a few words of the other. Two of one kind stand for two different values."""
    ours, theirs = ours or "", theirs or ""
    if ours == theirs or not PLACEHOLDER.search(f"{ours} {theirs}"):
        return ours == theirs
    left, right = [*_TOKEN.findall(ours), ""], [*_TOKEN.findall(theirs), ""]
    # A place in each text, and whose placeholder led there. Two that took turns could stand for each other's words.
    waiting, seen = [(0, 0, "")], set()
    while waiting:
        i, j, last = place = waiting.pop()
        if place in seen:
            continue
        seen.add(place)
        if left[i] == right[j]:
            if not left[i]:
                return True
            waiting.append((i + 1, j + 1, ""))
            continue
        waiting += [(i + 1, end, "ours") for end in _ends(left[i], right, j) if last != "theirs"]
        waiting += [(end, j + 1, "theirs") for end in _ends(right[j], left, i) if last != "ours"]
    return False


def _ends(token: str, tokens: list[str], start: int) -> range:
    """Where the value that a token stands for can end, if it is a placeholder."""
    if not (kind := _kind(token)):
        return range(0)
    value = list(takewhile(lambda each: each and _kind(each) != kind, tokens[start : start + _LONGEST_VALUE]))
    return range(start + len(value), start, -1)


def _kind(token: str) -> str | None:
    return token.rpartition("_")[0] if token.startswith("[") else None
