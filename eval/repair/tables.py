"""The rows as Markdown. A figure that has not been measured is a dash, and meets no target."""

from rows import METHODS
from tasks import TASKS
from texts import characters_changed

_COLUMNS = {
    "accuracy": "Test accuracy",
    "won_back": "Won back",
    "calls": "Calls",
    "calls_to_final": "Calls to the final prompt",
    "gate_calls": "Gate's calls",
    "characters": "Characters changed",
    "broken": "Cases broken",
    "outcome": "Outcome",
    "commit": "Commit",
}
_SHARES = ("accuracy", "won_back")


def tables(rows):
    results = {(task.name, method): _result(rows, task, method) for task in TASKS.values() for method in METHODS}
    return "\n\n".join([_tasks(rows), _methods(rows, results), _targets(rows, results)])


def _result(rows, task, method):
    if not (final := rows.final(task, method)):
        return {}
    passes, first, sound = (rows.passes(task, each) for each in (method, "first", "sound"))
    result = (rows.get(method, task.name) or {}) | {"characters": characters_changed(*final), "accuracy": _rate(passes)}
    if passes and first:
        result["broken"] = sum(first[case] and not passes[case] for case in first)
        won = sum(passes.values()) - sum(first.values())
        result["gain"] = won / len(first)
        if task.fault and sound and (lost := sum(sound.values()) - sum(first.values())) > 0:
            result["won_back"] = won / lost
    return result


def _tasks(rows):
    lines = []
    for task in TASKS.values():
        logs, explained = rows.get("logs", task.name), rows.get("explain", task.name) or {}
        rates = [_rate(rows.passes(task, "first")), _rate(rows.passes(task, "sound")) if task.fault else None]
        failed = logs and f"{len(logs['failed'])} of {logs['sessions']}"
        found = [explained.get("hit"), explained.get("calls")]
        lines.append([task.name, task.group.replace("_", " "), failed, *map(_percent, rates), *found])
    heads = ["Task", "Group", "Logged failures", "First prompt", "Sound prompt", "`explain` names it", "Its calls"]
    return _table(heads, lines)


def _methods(rows, results):
    lines = []
    for (name, method), result in results.items():
        shown = {method: result}
        if method == "burnish" and result.get("finalist") not in (None, result.get("prompt")):
            shown["its finalist, not released"] = _result(rows, TASKS[name], "finalist")
        lines += [
            [name, label, *(_percent(each.get(key)) if key in _SHARES else each.get(key) for key in _COLUMNS)]
            for label, each in shown.items()
            if each
        ]
    return _table(["Task", "Method", *_COLUMNS.values()], lines)


def _targets(rows, results):
    def ours(key, *groups):
        return [results[task.name, "burnish"].get(key) for task in TASKS.values() if task.group in groups]

    def total(key, method, planted_only):
        tasks = [task for task in TASKS.values() if task.compared and (task.fault or not planted_only)]
        # Where the first prompt stays, it was there before any call.
        kept = {"calls_to_final": 0}
        found = [results[task.name, method] for task in tasks]
        values = [(each | kept if each.get("characters") == 0 else each).get(key) for each in found]
        return None if None in values else sum(values) / len(values) if key == "accuracy" else sum(values)

    def counted(target, values, is_met, needed):
        known = [value for value in values if value is not None]
        met, pending = sum(map(is_met, known)), len(values) - len(known)
        result = f"{met} of {len(known)}" + (f", with {pending} not measured" if pending else "")
        return [target, result, None if met < needed <= met + pending else met >= needed]

    def against_gepa(target, key, is_met, planted_only=False):
        totals = [total(key, method, planted_only) for method in METHODS]
        shown = map(_percent, totals) if key == "accuracy" else totals
        result = ", ".join(f"{method} {_cell(value)}" for method, value in zip(METHODS, shown, strict=True))
        burnish, _, gepa = totals
        return [target, result, None if not is_met or None in (burnish, gepa) else is_met(burnish, gepa)]

    hits = [(rows.get("explain", task.name) or {}).get("hit") for task in TASKS.values() if task.fault]
    lines = [
        counted("`explain` puts the fault first on 8 of 10", hits, bool, 8),
        counted("A cycle wins back 90% on 9 of 10", ours("won_back", "tune", "held_back"), lambda won: won >= 0.9, 9),
        counted("Nothing ships where there is nothing to fix", ours("characters", "sound"), lambda size: not size, 1),
        counted("10 points on one fair prompt", ours("gain", "fair"), lambda gain: gain >= 0.1, 1),
        against_gepa("As accurate as GEPA, on average", "accuracy", lambda us, them: round(us - them, 9) >= 0),
        against_gepa("A third of its calls", "calls", lambda us, them: 3 * us <= them),
        against_gepa("The same, on the planted faults alone", "calls", lambda us, them: 3 * us <= them, True),
        against_gepa("Fewer calls to the final prompt", "calls_to_final", lambda us, them: us < them),
        against_gepa("A fifth of its characters", "characters", lambda us, them: 5 * us <= them),
        against_gepa("The same, on the planted faults alone", "characters", lambda us, them: 5 * us <= them, True),
        against_gepa("Cases broken (no target)", "broken", None),
    ]
    return _table(["Target", "Result", "Met"], lines)


def _rate(passes):
    return sum(passes.values()) / len(passes) if passes else None


def _percent(share):
    return None if share is None else f"{share:.0%}"


def _cell(value):
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "–" if value is None else str(value)


def _table(heads, lines):
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in [heads, ["---"] * len(heads), *lines])
