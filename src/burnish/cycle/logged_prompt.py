"""The prompt that logged sessions were served, with a {variable} wherever a value was filled in."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import TypeVar

from burnish.core.candidate import describes_tools
from burnish.core.errors import InputError
from burnish.core.session import Session
from burnish.cycle.prompt_slots import FEWEST_USERS, MOMENT, TIME, Slot, slots_in
from burnish.logs.conversations import started
from burnish.privacy.labels import snake_case
from burnish.privacy.lexicon import lexicon, plain
from burnish.privacy.names import reads_as_a_name
from burnish.template import is_filled_from, variables

# This many of the newest sessions are compared, and as many from the whole period. The rest are only matched.
_COMPARED = 50
_LEAD = 5
_FEWEST = 3
_MOST_VARIABLES = 20
_OPENING = 40
_ALIKE = 0.4
_NAMES = {"NAME": "person_name", "BIRTHDATE": "date_of_birth"}
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class LoggedPrompt:
    text: str
    sessions: list[Session]
    """The sessions that it served, oldest first."""


def logged_prompt(sessions: Sequence[Session], remedy: str) -> LoggedPrompt:
    """Recovers the prompt of the version that is in use. At least one session must have a logged prompt."""
    logged = [(each, first_prompt_of(each)) for each in sorted(sessions, key=started) if each.instruction]
    is_dated = any(session.started_at for session, _ in logged)
    stride = -(-len(logged) // _COMPARED)
    newest = len(logged) - _COMPARED * is_dated
    sample = [each for at, each in enumerate(logged) if at >= newest or at % stride == 0]
    fewest = min(_FEWEST, len(sample) // 2 + 1)
    families = _families([text for _, text in sample])
    keys: list[Hashable] = [(families[text], session.prompt_version) for session, text in sample]
    filled_in: list[Slot] = []
    known: set[str] = set()
    while True:
        chosen = in_use(keys, is_dated, [session.user_id for session, _ in sample])
        kept = [at for at, key in enumerate(keys) if key == chosen]
        sample = [sample[at] for at in kept]
        # A new version may so far have served one user, on one day.
        known.update(_own_dates(sample), *(slot.names_and_dates(kept[-1]) for slot in filled_in))
        slots, end = slots_in([text for _, text in sample], known)
        filled_in = [slot for slot in slots if slot.is_variable([session for session, _ in sample])]
        if not (edits := [slot for slot in slots if slot not in filled_in]):
            break
        keys = list(zip(*(slot.wordings if slot.is_reworded else slot.values for slot in edits), strict=True))
    if len(sample) < fewest:
        different = len({text for _, text in logged})
        raise InputError(f"The logs hold {different} different system prompts, and none served many sessions. {remedy}")
    text = _template(slots, end)
    has_wording = re.search(r"\w", "".join(slot.before for slot in slots) + end)
    gives_each_back = all(is_filled_from(text, filled) for _, filled in sample)
    if slots and not (has_wording and gives_each_back and len(slots) <= _MOST_VARIABLES):
        places = ", ".join(f"after {slot.lead!r}" if slot.lead else "at the start" for slot in slots[:_FEWEST])
        places += f" and in {len(slots) - _FEWEST} more places" * (len(slots) > _FEWEST)
        raise InputError(
            f"The logged prompts differ {places}, and Burnish cannot tell their "
            f"wording from their values. {remedy} Write {{a_name}} wherever a value is filled in."
        )
    if describes_tools(text):
        raise InputError(
            "The logged system prompt has a line `=== tool: NAME ===`, which Burnish reads as the start of a tool's "
            f"description. Reword it unless you mean that. {remedy}"
        )
    return LoggedPrompt(text, [session for session, filled in logged if is_filled_from(text, filled)])


def in_use(keys: Sequence[Key], is_dated: bool, users: Sequence[str | None] = ()) -> Key:
    """Picks the key that is in use: the first to take a clear lead going back in time, or else the commonest.

    The lead rules out a trial or a canary. Each user counts once for a key, so that one busy user cannot decide.
    """
    voters = [user or at for at, user in enumerate(users)] if len(set(users)) >= FEWEST_USERS else range(len(keys))
    seen: Counter[Key] = Counter()
    for key, _ in dict.fromkeys(reversed([*zip(keys, voters, strict=True)])):
        seen[key] += 1
        if is_dated and seen[key] >= _LEAD and all(seen[key] - n >= _LEAD for each, n in seen.items() if each != key):
            return key
    return max(seen, key=seen.__getitem__)


def first_prompt_of(session: Session) -> str:
    """The session's first prompt. If the prompt changed between turns, `instruction` holds every copy."""
    text = (session.instruction or "").replace("\r\n", "\n").replace("\r", "\n")
    for start in re.finditer(f"\n\n(?={re.escape(text[:4])})", text):
        opening = _undated_opening(text[: start.start()])
        is_telling = sum(map(str.isalpha, opening)) >= _OPENING // 2
        if is_telling and _undated_opening(text[start.end() :]).startswith(opening):
            return text[: start.start()]
    return text


def _undated_opening(text: str) -> str:
    return MOMENT.sub("", text[: 8 * _OPENING])[: 3 * _OPENING]


def _families(prompts: Sequence[str]) -> dict[str, str]:
    """Maps each prompt to the first one that has the same opening or much of the same wording."""
    firsts: dict[str, set[Hashable]] = {}
    found: dict[str, str] = {}
    for prompt in dict.fromkeys(prompts):
        words = re.findall(r"[a-z]+|[^\W\da-z]", MOMENT.sub("", prompt).lower())
        terms: set[Hashable] = {*words, *pairwise(words)}
        alike = (
            first
            for first, theirs in firsts.items()
            if first[:_OPENING] == prompt[:_OPENING] or len(terms & theirs) > _ALIKE * max(len(terms), len(theirs))
        )
        found[prompt] = next(alike, prompt)
        firsts.setdefault(found[prompt], terms)
    return found


def _own_dates(sample: Sequence[tuple[Session, str]]) -> list[str]:
    """The dates in the prompt that match the sessions' own dates. They are variables even if they never differ."""
    days = [{at.year, at.day} for session, _ in sample if (at := session.started_at)]
    numbers = {date: set(map(int, re.findall(r"\d+", date))) for date in MOMENT.findall(sample[-1][1])}
    return [date for date, found in numbers.items() if 2 * sum(day <= found for day in days) > len(sample)]


def _template(slots: Sequence[Slot], end: str) -> str:
    """Writes the prompt with a variable in each slot. Equal slots share a name, and no name is already in use."""
    taken = {name.rstrip("?") for text in (end, *(slot.before for slot in slots)) for name in variables(text)}
    names: dict[tuple[str, ...], str] = {}
    for slot in slots:
        if tuple(slot.values) not in names:
            stem = _name(slot)
            spellings = (stem if number == 1 else f"{_ordinal(number)}{stem}" for number in count(1))
            taken.add(names.setdefault(tuple(slot.values), next(name for name in spellings if name not in taken)))
    return "".join(f"{slot.before}{{{names[tuple(slot.values)]}}}" for slot in slots) + end


def _ordinal(number: int) -> str:
    """A prefix that numbers a variable. A suffix would hide the end of the key, which the redactor reads."""
    return "other_" if number == 2 else f"other{number}_"


def _name(slot: Slot) -> str:
    """Names a variable after its kind of value, because the redactor recognises personal values by their key."""
    kinds = Counter(filter(None, slot.private_kinds))
    is_short = all(len(value) <= 2 * _OPENING and "\n" not in value for value in slot.values)
    if is_short and 3 * kinds.total() >= len(slot.private_kinds):
        ((kind, _),) = kinds.most_common(1)
        return _NAMES.get(kind, kind.lower())
    if all(map(MOMENT.fullmatch, slot.values)):
        return "time" if TIME.fullmatch(slot.values[-1]) else "date"
    label, values = snake_case(slot.label or "").replace(" ", "_"), set(slot.values)
    people = (value for value in values if reads_as_a_name(value) and plain(value) not in lexicon().places)
    if is_short and not label and 2 * len(list(people)) > len(values):
        return _NAMES["NAME"]
    return label if label.isidentifier() else "value"
