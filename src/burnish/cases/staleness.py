"""Finding stale cases, whose tools return other results now than when the reference was written."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any

from burnish.cases.case import Case
from burnish.core.concurrency import map_limited
from burnish.core.records import canonical_json, now
from burnish.core.session import ToolCall
from burnish.logs.values import unwrapped
from burnish.privacy import Redactor

CurrentResults = Callable[[Case], Awaitable[Sequence[ToolCall]]]

_TOKEN = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d[\d:.]*(?:Z|[+-][\d:]+)?)?|\w+(?:[-.:,]\w+)*|\S")
_EPOCH = re.compile(r"(\d{10})(?:\d{3}){0,3}(?:\.\d+)?")
_CLOCK_SLACK_SECONDS = 3600


async def find_stale(
    cases: Sequence[Case], current: CurrentResults, concurrency: int = 1, redactor: Redactor | None = None
) -> list[Case]:
    """The cases that need teaching again, marked stale. Only a case with a reference can go stale.

    `redactor` is the one that `current` uses. The recordings in a person's file have not been through it.
    """

    async def check(case: Case) -> Case | None:
        if case.stale:
            return case
        first = _evidence(await current(case))
        if redactor:
            case = case.model_copy(update={"recorded_calls": redactor.value(case.recorded_calls)})
        recorded = _evidence(case.recorded_calls)
        old, new = _results(recorded), _results(first)
        differing = [key for key in new if key in old and new[key] != old[key]]
        # A second call shows which parts of a result differ every time.
        second = _evidence(await current(case)) if differing else {}
        for key in differing:
            if key in second and _has_changed(old[key], new[key], unwrapped(second[key].result)):
                return _marked_stale(case, list(second.values()))
        return None

    watched = [case for case in cases if case.stale or _rests_on_live_tools(case)]
    checked = await map_limited(check, watched, concurrency, "Checking tool results") if watched else []
    return [case for case in checked if case]


def taught(case: Case, answer: str, calls: Sequence[ToolCall]) -> Case:
    """The case with the teacher's verified answer. A person's case changes only if it is stale."""
    if not (case.cycle_id or case.stale):
        return case
    return case.model_copy(update={"reference": answer, "recorded_calls": _recordings(case, calls), "stale": False})


def _rests_on_live_tools(case: Case) -> bool:
    replays = case.logged and case.logged.changed_records
    return bool(case.reference and _evidence(case.recorded_calls) and not replays)


def _marked_stale(case: Case, calls: Sequence[ToolCall]) -> Case:
    former = case.former_reference or (None if case.cycle_id else case.reference)
    changes = {"stale": True, "reference": None, "former_reference": former, "recorded_calls": _recordings(case, calls)}
    return case.model_copy(update=changes)


def _recordings(case: Case, newer: Sequence[ToolCall]) -> list[ToolCall]:
    """Adds newer results to the recordings. Other old ones stay, because a tool that may not run needs them."""
    fresh = _evidence(newer)
    return [*fresh.values(), *(call for call in case.recorded_calls if _key(call) not in fresh)]


def _evidence(calls: Sequence[ToolCall]) -> dict[str, ToolCall]:
    """The successful calls, by name and arguments. Failed calls are left out, so an outage is never a change."""
    return {_key(call): call for call in calls if call.is_evidence and not call.withheld}


def _key(call: ToolCall) -> str:
    return canonical_json([call.name, call.args])


def _results(calls: dict[str, ToolCall]) -> dict[str, Any]:
    return {key: unwrapped(call.result) for key, call in calls.items()}


def _has_changed(recorded: Any, first: Any, second: Any) -> bool:
    before, once, again = (Counter(_tokens(result)) for result in (recorded, first, second))
    steady = Counter({token: count for token, count in (once & again).items() if not _is_the_present(token[1])})
    if first == second and steady == once:
        return True
    # Every steady part must be as recorded, and the rest of the recording no more than what varies.
    varying = max(once.total(), again.total()) - steady.total()
    return bool(steady - before) or (before - steady).total() > varying


def _tokens(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Each word and number with the keys above it. The order of a list may vary, so positions are left out."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _tokens(item, f"{path}/{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _tokens(item, path)
    else:
        yield from ((path, token) for token in _TOKEN.findall(str(value)))


def _is_the_present(token: str) -> bool:
    """Whether a token is the current time or date. It can be equal in two quick calls and still not be data."""
    if not token[0].isdigit():
        return False
    if epoch := _EPOCH.fullmatch(token):
        return abs(int(epoch[1]) - now().timestamp()) < _CLOCK_SLACK_SECONDS
    # It may be another day in the tool's time zone.
    return token[:10] in {f"{now() + timedelta(hours=hours):%Y-%m-%d}" for hours in (-12, 0, 14)}
