"""Gathering the records of one conversation: a message each, or a request each, with or without the history."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from burnish.core.progress import log
from burnish.core.session import Session
from burnish.logs.chat_records import NAME_THEM, NAMES, Recent, Transcript, conversation_id, request_in, transcript_of
from burnish.logs.message_forms import Message
from burnish.logs.message_rows import Rows, with_its_metadata
from burnish.logs.transcripts import NOT_ASKED, to_session
from burnish.logs.values import MALFORMED

_SUSPICIOUS_SHARE = 0.2
"""The share of transcripts that may be the start of another by chance. In a log of requests, half or more are."""


class Histories:
    def __init__(self) -> None:
        self._found: list[Transcript | Rows] = []
        self._rows: dict[object, Rows] = {}
        self._of_earlier_files: dict[str, Rows] = {}
        self._recent = Recent()
        self._last: Rows | None = None
        self._skipped = 0

    def add(self, record: dict[str, Any], place: str, default_id: str, skipped: int) -> None:
        """`skipped` counts the records so far that could not be read."""
        if request := request_in(record):
            found = transcript_of(record, self._recent, request)
            found.place, found.default_id = place, default_id
            self._found.append(_checked(found))
            return
        record = with_its_metadata(record)
        if (key := conversation_id(record)) not in self._rows:
            self._rows[key] = Rows(place, default_id)
            self._found.append(self._rows[key])
        rows = self._rows[key]
        # A line that could not be read may be of the conversation before it, after it or around it.
        if self._note_damage(skipped) or (rows.records and rows.skipped < skipped):
            rows.is_damaged = True
        rows.records.append(record)
        rows.skipped, self._last = skipped, rows

    def _note_damage(self, skipped: int) -> bool:
        is_new, self._skipped = skipped > self._skipped, skipped
        if is_new and self._last:
            self._last.is_damaged = True
        return is_new

    def end_file(self, skipped: int) -> None:
        self._note_damage(skipped)
        for key, rows in self._rows.items():
            if key not in (None, "") and (first := self._of_earlier_files.setdefault(str(key), rows)) is not rows:
                first.take(rows)
        self._rows, self._last = {}, None

    def sessions(self, skip: Callable[[str, Exception], None]) -> Iterator[Session]:
        """One session for each conversation, in the log's order. `skip` is called for each that cannot be read."""
        found = _without_repeats(_with_chains_joined(list(self._transcripts(skip))))
        _warn_of_splits(found)
        found.reverse()
        while found:
            try:
                yield to_session(each := found.pop())
            except MALFORMED as error:
                skip(each.place, error)

    def _transcripts(self, skip: Callable[[str, Exception], None]) -> Iterator[Transcript]:
        found, self._found, self._of_earlier_files = self._found[::-1], [], {}
        while found:
            try:
                each = found.pop()
                yield from map(_checked, each.transcripts(self._recent)) if isinstance(each, Rows) else [each]
            except MALFORMED as error:
                skip(each.place, error)


def _checked(found: Transcript) -> Transcript:
    # A graph's first checkpoint has no message yet, and a later one repeats it.
    is_first_checkpoint = found.conversation_id and not found.said
    if not (found.follows or is_first_checkpoint or any(each.is_from_user for each in found.said)):
        raise ValueError(NOT_ASKED)
    return found


def _warn_of_splits(found: list[Transcript]) -> None:
    names = Counter(_whose(each) for each in found if each.conversation_id is not None)
    if split := [whose[0] for whose, count in names.items() if count > 1]:
        log.warning(
            "%d conversation ids, such as %r, have records that do not continue one another, and each of those is "
            "read as a session. The history may have been trimmed or edited, or the id used again.",
            *(len(split), split[0][:60]),
        )


def _whose(found: Transcript) -> tuple[Any, ...]:
    name = found.conversation_id
    if name is None and not found.is_request:
        name = found.own_id
    get = found.fields.get
    return None if name is None else str(name), get("user_id"), get("app_name"), get("agent"), get("prompt_version")


def _with_chains_joined(found: list[Transcript]) -> list[Transcript]:
    """Joins the requests that hold only new messages to the response or stored conversation that they continue."""
    if not any(each.follows for each in found):
        return found
    by_response = {each.response_id: each for each in found if each.response_id}
    # A line that was written twice is one request.
    found = [each for each in found if (last := by_response.get(each.response_id or "")) is each or last != each]
    earlier: dict[int, Transcript | None] = {}
    newest: dict[str, Transcript] = {}
    is_timed = all("started_at" in each.fields for each in found if each.is_stored)
    for each in sorted(
        found, key=lambda each: each.fields["started_at"].timestamp() if is_timed and each.is_stored else 0
    ):
        if each.follows:
            earlier[id(each)] = (newest if each.is_stored else by_response).get(each.follows)
            newest[each.follows] = each
    continued = set(map(id, earlier.values()))
    # Records that name each other in a ring have no last one, and are each read alone.
    joined = {id(last): _chain(last, earlier) for last in found if id(last) not in continued}
    used = {id(each) for chain in joined.values() for each in chain}
    return [_joined(joined.get(id(each), [each])) for each in found if id(each) in joined or id(each) not in used]


def _chain(last: Transcript, earlier: dict[int, Transcript | None]) -> list[Transcript]:
    chain = {id(last): last}
    while (before := earlier.get(id(last))) and id(before) not in chain:
        chain[id(before)] = last = before
    return list(chain.values())[::-1]


def _joined(chain: list[Transcript]) -> Transcript:
    *earlier, last = chain
    is_cut = bool(chain[0].follows) and not chain[0].is_stored
    last.said = [Message("system", is_gap=True)] * is_cut + [message for each in chain for message in each.said]
    for each in reversed(earlier):
        last.conversation_id = last.conversation_id or each.conversation_id
        _absorb(last, each)
    return last


def _absorb(longer: Transcript, shorter: Transcript) -> None:
    ours, theirs = longer.fields, shorter.fields
    for name in (*NAMES, "tools"):
        if not ours.get(name) and theirs.get(name):
            ours[name] = theirs[name]
    ours["signals"] = theirs["signals"] | ours["signals"]
    if shorter.is_request and theirs["tokens"]:
        ours["tokens"] = (ours["tokens"] or 0) + theirs["tokens"]
    if "started_at" in theirs:
        ours["started_at"] = min(theirs["started_at"], ours.get("started_at", theirs["started_at"]))


def _keep_stop(longer: Transcript, shorter: Transcript) -> None:
    """Copies the shorter record's stop reason, which the history in a later request does not repeat."""
    if shorter.said and (stopped := shorter.said[-1].stopped):
        places = [place for place, each in enumerate(longer.said) if each.role != "system"]
        place = places[sum(each.role != "system" for each in shorter.said) - 1]
        longer.said[place] = replace(longer.said[place], stopped=stopped)


def _without_repeats(found: list[Transcript]) -> list[Transcript]:
    """Drops each record whose messages are the start of a later record's in the same conversation."""
    groups: dict[object, list[Transcript]] = defaultdict(list)
    for each in found:
        whose = _whose(each)
        groups[whose if whose[0] else (whose, each.is_request, _opening(each))].append(each)
    repeats: set[int] = set()
    guessed = 0
    for group in groups.values():
        if len(group) > 1 and ((is_named := bool(_whose(group[0])[0])) or group[0].is_request):
            for shorter, longer in _starts(group, is_named):
                # A person's label is about the conversation as it stood then.
                if shorter.fields["label"] in (None, longer.fields["label"]):
                    repeats.add(id(shorter))
                    guessed += not is_named
                    _absorb(longer, shorter)
                    _keep_stop(longer, shorter)
    if guessed:
        log.info("Joined %d requests to the later ones that repeat them, as they have no session_id.", guessed)
    kept = [each for each in found if id(each) not in repeats]
    _warn_of_requests([each for each in kept if each.conversation_id is None and not each.is_request])
    return kept


def _warn_of_requests(unnamed: list[Transcript]) -> None:
    """Warns if many transcripts with no id are the start of another, since the log may have one for each request."""
    groups: dict[object, list[Transcript]] = defaultdict(list)
    for each in unnamed:
        groups[each.fields.get("user_id"), _opening(each)].append(each)
    uneven = (group for group in groups.values() if len({len(each.said) for each in group}) > 1)
    count = sum(len(shorter.said) < len(longer.said) for group in uneven for shorter, longer in _starts(group, False))
    if count > _SUSPICIOUS_SHARE * len(unnamed):
        log.warning(
            "%d of %d transcripts are the start of another, and each is read as a session. If the log has a record "
            "for each model request, that counts a conversation many times. %s",
            *(count, len(unnamed), NAME_THEM),
        )


def _opening(found: Transcript) -> str | None:
    return next((each.text for each in found.said if each.role == "user"), None)


def _starts(group: list[Transcript], is_named: bool) -> Iterator[tuple[Transcript, Transcript]]:
    """Each record that a longer one repeats, with the longest that does.

    Conversations with no id may start alike, so there a longer record absorbs only one record of each length.
    """
    takers: dict[int, list[Transcript]] = defaultdict(list)
    seen: dict[object, tuple[Transcript, Transcript]] = {}
    known: dict[int, int] = {}
    marked = [(_marks(each, known), each) for each in reversed(group)]
    for marks, each in sorted(marked, key=lambda pair: -len(pair[0])):
        twin, taker = seen.get(key := (marks[-1], is_named or each.response_id), (None, each))
        if twin and key[1] and each.said == twin.said and each.fields["model"] == twin.fields["model"]:
            # A line that was written twice is one request.
            each.is_request &= each.response_id != twin.response_id
        elif waiting := takers.get(marks[-1]):
            taker = waiting[0] if is_named else waiting.pop()
        else:
            taker = each
            for mark in marks[:-1]:
                takers[mark].append(each)
        seen[key] = each, taker
        if taker is not each:
            yield each, taker


def _marks(found: Transcript, known: dict[int, int]) -> list[int]:
    """A hash of each prefix of its messages. The system prompt is left out, as it may hold each request's time."""
    marks = [0]
    for each in found.said:
        if each.role != "system":
            if (mark := known.get(id(each))) is None:
                parts = [call.name for call in each.calls] + [result.value for result in each.results]
                mark = known[id(each)] = hash((each.role, each.text.strip(), repr(parts)))
            marks.append(hash((marks[-1], mark)))
    return marks
