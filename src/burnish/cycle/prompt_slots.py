"""Where logged prompts differ, and whether each difference is a filled-in value or another wording."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate, chain, pairwise

import regex

from burnish.core.session import Session
from burnish.privacy.redactor import private_values

_MONTH = r"(?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)(?:r?uary|ch|il|e|y|ust|(?:tem|o|em)ber|t?\.)?"
_WEEKDAY = r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?(?:Z|[+-]\d\d:?\d\d| [A-Z]{1,3}[TC])?"
_DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d{{4}}年\d\d?月\d\d?日"
    rf"|{_MONTH} {_DAY},? \d{{4}}|{_DAY} \p{{L}}{{3,10}},? \d{{4}}|{_MONTH} {_DAY}\b|{_DAY} {_MONTH}\b"
)
# A date is one token. Otherwise the month and year that a week of logs share would count as fixed text.
MOMENT = regex.compile(rf"(?:{_WEEKDAY},? )?(?:{_DATE})(?:(?:T|,? (?:at )?){_TIME})?(?: \({_WEEKDAY}\))?|{_TIME}")
TIME = regex.compile(_TIME)
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]"
_TOKEN = regex.compile(rf"(?V1s){MOMENT.pattern}|{_LETTER}+(?:[-.@+'’/]{_LETTER}+)*|.")
_SENTENCE = regex.compile(r"[^\n]*?(?:\n|(?<=\p{Ll}{4})[.!?] |。|$)")
_NAME_OR_ID = regex.compile(r"\p{Lu}.*|.*@.*|(?=.*\d)(?=.*\p{L}).*")
_STARTS_A_SENTENCE = regex.compile(r"(?:^|[\n.!?])[ \t*#-]*$")
_LABEL = regex.compile(r"""(?:(\w+(?: \w+)?)["'*]* ?[:=]|<(\w+)>)[\s"'*]*$""")
FEWEST_USERS = 3
"""Text that this many users were all shown is assumed not to be about any one of them."""
_CONTEXT = 40
_MOST_VERSIONS = 8
_SHORT = 30


@dataclass(frozen=True)
class Slot:
    before: str
    """The fixed text since the slot before."""
    values: list[str]
    """One for each prompt, oldest first."""

    @cached_property
    def lead(self) -> str:
        """The words just before it."""
        return self.before[-_CONTEXT:]

    @property
    def label(self) -> str | None:
        found = _LABEL.search(self.lead)
        return found[1] or found[2] if found else None

    @cached_property
    def wordings(self) -> list[str]:
        """The values, less their dates, names and ids."""
        known = {value: " ".join(_plain_words(self.lead, value)) for value in set(self.values)}
        return [known[value] for value in self.values]

    @property
    def is_reworded(self) -> bool:
        return len(set(self.wordings)) > 1

    @cached_property
    def private_kinds(self) -> list[str | None]:
        """For each different value, the kind of personal detail that it holds."""
        fixed = private_values(self.lead)
        found = (private_values(self.lead + value) for value in dict.fromkeys(self.values))
        return [next((detail.kind for text, detail in each.items() if text not in fixed), None) for each in found]

    def is_variable(self, sessions: Sequence[Session]) -> bool:
        """Whether the slot is a variable and not an edit. Edits are few, serve many users, and come in sequence."""
        users = [session.user_id for session in sessions]
        if not self.is_reworded:
            return self._is_filled_in(users) and not self._is_a_changed_deadline(sessions)
        count = len(set(self.wordings))
        is_short, alternates = all(0 < len(value) <= _SHORT for value in self.values), _alternates(self.wordings)
        if count > max(2, len(self.values) // 2) or (count > _MOST_VERSIONS and (is_short or alternates)):
            return True
        if alternates and is_short and (self.label or len(set(self.values)) > 2):
            return True
        is_each_users_own = all(users) and len(set(users)) == len(set(zip(users, self.wordings, strict=True))) == count
        return is_each_users_own or (len(set(self.values)) == count and all(self.private_kinds))

    def _is_filled_in(self, users: Sequence[str | None]) -> bool:
        """Whether names, ids or dates that differ are filled in. A change of spacing or a rename for all is not."""
        if len(set(self.values)) == 1 or MOMENT.search(self.values[-1]):
            return True
        served = Counter(value for value, user in set(zip(self.values, users, strict=True)) if user)
        is_renamed = min(served.values(), default=0) >= FEWEST_USERS and not _alternates(self.values)
        return not is_renamed and len({tuple(regex.findall(r"\w+", value)) for value in self.values}) > 1

    def _is_a_changed_deadline(self, sessions: Sequence[Session]) -> bool:
        """Whether a date was edited. One from the clock lasts a day at most, and a time lasts an hour."""
        if len(set(self.values)) != 2 or _alternates(self.values) or not all(map(MOMENT.fullmatch, self.values)):
            return False
        served = [session for session, value in zip(sessions, self.values, strict=True) if value == self.values[0]]
        times = [session.started_at for session in served if session.started_at]
        unit = timedelta(hours=1 if TIME.fullmatch(self.values[0]) else 25)
        return (
            bool(times) and max(times) - min(times) > unit and has_enough_users(served) and not any(self.private_kinds)
        )

    def names_and_dates(self, number: int) -> set[str]:
        """The names and dates in one prompt's value, if the slot has too many values to be an edit."""
        is_plain = len(set(self.values)) > 2 and len(self.values[number]) <= 2 * _SHORT
        tokens = _TOKEN.findall(self.values[number]) if is_plain else []
        return {token for token in tokens if MOMENT.fullmatch(token) or _NAME_OR_ID.fullmatch(token)}


def has_enough_users(sessions: Sequence[Session]) -> bool:
    """A session with no user id counts as a user."""
    return len({session.user_id or at for at, session in enumerate(sessions)}) >= FEWEST_USERS


def _alternates(values: Sequence[str]) -> bool:
    return sum(earlier != later for earlier, later in pairwise(values)) > 2 * len(set(values))


def slots_in(prompts: Sequence[str], also: Collection[str] = ()) -> tuple[list[Slot], str]:
    """The slots, and the fixed text after the last. A token in `also` is a slot even if every prompt has it."""
    tokens = {prompt: _sentences(prompt) for prompt in set(prompts)}
    flat = {prompt: list(chain(*each)) for prompt, each in tokens.items()}
    base = flat[prompts[-1]]
    places = {
        prompt: {-1: -1, len(base): len(flat[prompt])} | dict(_aligned(tokens[prompts[-1]], each))
        for prompt, each in tokens.items()
    }
    shared = set.intersection(*map(set, places.values())) - {at for at, token in enumerate(base) if token in also}
    spans: list[tuple[int, int]] = []
    for left, right in pairwise(sorted(shared)):
        if all(each[right] - each[left] == 1 for each in places.values()):
            continue
        if spans and _is_one_value(base, spans[-1], left, right):
            left = spans.pop()[0]
        spans.append((left, right))
    slots, start, carried = [], 0, ""
    for left, right in spans:
        values = ["".join(flat[each][places[each][left] + 1 : places[each][right]]) for each in prompts]
        before = carried + "".join(base[start : left + 1])
        # A diff may pair the line break that ends a long value with one inside it.
        carried = "\n" * all(value.endswith("\n") for value in values)
        # These characters move into the value, because next to them a variable's braces would not be recognised.
        opening, start = before[len(before.rstrip("${\\")) :], right
        while not carried and base[start : start + 1] == ["}"] and start in shared:
            start += 1
        values = [opening + value.removesuffix(carried) + "}" * (start - right) for value in values]
        slots.append(Slot(before.removesuffix(opening), values))
    return slots, carried + "".join(base[start:])


def _is_one_value(base: list[str], earlier: tuple[int, int], left: int, right: int) -> bool:
    """Whether two differences are one value, split only by a space or by punctuation that matches by chance."""
    between = "".join(base[earlier[1] : left + 1])
    is_long = max(earlier[1] - earlier[0], right - left) > _SHORT // 2
    return not between.strip(" ") or (is_long and not regex.search(r"\w{4}", between))


def _sentences(prompt: str) -> list[tuple[str, ...]]:
    return [tuple(_TOKEN.findall(sentence)) for sentence in _SENTENCE.findall(prompt) if sentence]


def _aligned(ours: list[tuple[str, ...]], theirs: list[tuple[str, ...]]) -> Iterator[tuple[int, int]]:
    """The places of the tokens that both have. Whole sentences go first, since a diff is slow on long lists."""
    starts = [list(accumulate(map(len, each), initial=0)) for each in (ours, theirs)]
    for _, first, last, their_first, their_last in SequenceMatcher(None, ours, theirs).get_opcodes():
        runs = [(first, last, their_first, their_last)]
        if last - first == their_last - their_first:
            runs = [(first + n, first + n + 1, their_first + n, their_first + n + 1) for n in range(last - first)]
        for start, end, their_start, their_end in runs:
            left, right = list(chain(*ours[start:end])), list(chain(*theirs[their_start:their_end]))
            for at, their_at, size in _blocks(left, right):
                yield from ((starts[0][start] + at + n, starts[1][their_start] + their_at + n) for n in range(size))


def _blocks(left: list[str], right: list[str]) -> list[tuple[int, int, int]]:
    head = _shared_start(left, right)
    tail = _shared_start(left[head:][::-1], right[head:][::-1])
    middle = SequenceMatcher(None, left[head : len(left) - tail], right[head : len(right) - tail])
    inner = [(head + at, head + their_at, size) for at, their_at, size in middle.get_matching_blocks()]
    return [(0, 0, head), *inner, (len(left) - tail, len(right) - tail, tail)]


def _shared_start(left: list[str], right: list[str]) -> int:
    pairs = enumerate(zip(left, right, strict=False))
    return next((at for at, (ours, theirs) in pairs if ours != theirs), min(len(left), len(right)))


def _plain_words(lead: str, value: str) -> Iterator[str]:
    for token in _TOKEN.finditer(text := lead + value, pos=len(lead)):
        is_first = token[0].isalpha() and _STARTS_A_SENTENCE.search(text[max(0, token.start() - 8) : token.start()])
        is_value = MOMENT.fullmatch(token[0]) or (_NAME_OR_ID.fullmatch(token[0]) and not is_first)
        if token[0][0].isalnum() and not is_value:
            yield token[0]
