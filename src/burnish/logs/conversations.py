"""Joining runs into conversations. A run is a Session whose last turn is new, and whose earlier turns are context."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC
from typing import Any

from burnish.core.session import NO_RESULT, Session, Turn
from burnish.logs.cut_runs import RunWithCutHistory
from burnish.logs.trace_content import merged_schemas

_FIRST_KNOWN = ("agent", "agent_id", "app_name", "prompt_version", "model", "failure")
_SUMMED = ("errors", "tokens", "model_requests", "latency_ms")


def started(session: Session) -> float:
    at = session.started_at
    return (at if at.tzinfo else at.replace(tzinfo=UTC)).timestamp() if at else 0


def conversations(runs: Iterable[Session]) -> list[Session]:
    """One Session for each conversation, oldest first."""
    return [_joined(group) for group in _grouped(runs)]


def with_context(runs: Iterable[Session]) -> Iterator[Session]:
    """Each run, with the earlier turns of its conversation as context."""
    for group in _grouped(runs):
        earlier: list[Turn] = []
        for run in group:
            earlier = [*earlier, run.turns[-1]] if len(earlier) >= len(run.turns) - 1 else run.turns
            yield run.model_copy(update={"turns": earlier, "context_turns": len(earlier) - 1})


def _grouped(runs: Iterable[Session]) -> Iterable[list[Session]]:
    """Groups runs by session id, user and app, since ADK's ids are unique only within an app and a user.

    A run that names no app takes the app of its neighbours.
    """
    ordered = sorted(runs, key=lambda run: (started(run), run.session_id))
    apps = {(run.session_id, run.user_id): run.app_name for run in reversed(ordered) if run.app_name}
    groups: dict[object, list[Session]] = defaultdict(list)
    for run in ordered:
        key = run.session_id, run.user_id
        apps[key] = run.app_name or apps.get(key, "")
        if (group := groups[key, apps[key]]) and _goes_on(group[-1], run):
            outcome = {name: getattr(run, name) for name in ("turns", "truncated")}
            run = _joined([group.pop(), run]).model_copy(update=outcome)
        if isinstance(run, RunWithCutHistory) and len(group) < max(len(run.turns) - 1, 1):
            run = run.model_copy(update={"truncated": True})
        group.append(run)
    return groups.values()


def _goes_on(paused: Session, run: Session) -> bool:
    """Whether a run takes up the turn of one that stopped at a call, as after a LangGraph interrupt."""
    if not paused.truncated or len(paused.turns) != len(run.turns):
        return False
    before, after = paused.turns[-1], run.turns[-1]
    names = [call.name for call in before.tool_calls]
    waits = any(call.error == NO_RESULT for call in before.tool_calls)
    return waits and before.user == after.user and names == [call.name for call in after.tool_calls[: len(names)]]


def _joined(runs: list[Session]) -> Session:
    if len(runs) == 1:
        return runs[0]
    turns: list[Turn] = []
    state = dict(runs[0].state)
    for run in runs:
        # Each run is logged with the state that it began in, which shows what the turn before it set.
        if turns and (changes := {key: value for key, value in run.state.items() if state.get(key, ...) != value}):
            turns[-1] = turns[-1].model_copy(update={"state": changes})
            state |= changes
        # A run may show earlier turns whose own runs are not in the log.
        if len(turns) < len(run.turns) - 1:
            turns = run.turns[:-1]
        turns.append(run.turns[-1])
    update: dict[str, Any] = {
        "turns": turns,
        "complete": all(run.complete for run in runs),
        "truncated": any(run.truncated for run in runs),
        "instruction": "\n\n".join(dict.fromkeys(run.instruction for run in runs if run.instruction)) or None,
    }
    update["tools"] = merged_schemas(run.tools for run in runs)
    update["signals"] = {name: value for run in runs for name, value in run.signals.items()}
    for name in _FIRST_KNOWN:
        update[name] = next((value for run in runs if (value := getattr(run, name))), getattr(runs[0], name))
    for name in _SUMMED:
        known = [value for run in runs if (value := getattr(run, name)) is not None]
        update[name] = sum(known) if known else None
    return runs[0].model_copy(update=update)
