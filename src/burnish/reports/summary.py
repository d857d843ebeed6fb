"""A run's decision as Markdown, for the body of a pull request. It holds no user's conversation."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from burnish.core.candidate import MAIN, title
from burnish.core.outputs import Output
from burnish.cycle.plain_decision import ChangedRule
from burnish.release.registry import diff
from burnish.reports.edits import edits_by_problem
from burnish.reports.layout import counted, without_logged_text
from burnish.reports.markdown import fenced, prose
from burnish.reports.pages.content import RunContent
from burnish.scoring.problems import Edit
from burnish.wiring.project import Project

_MARKER = "<!-- Burnish summary -->"
_SUMMARY = Output("summary", _MARKER)
# GitHub takes 65,536 characters. Counting bytes is safe in any script, and the rest is for a job's own lines.
MOST_BYTES = 64_000
_MOST_RUNS = 10
_FIRST_SENTENCES = "_Reasons are cut to one sentence, as the rest can quote a user. The run's page has them whole._"
_CUT = "_Cut to fit GitHub's limit: {}. The run's page has all of it._"


def start_summary(project: Project, path: Path, *given: str | Path | None) -> None:
    """Call it before anything is spent. It replaces an earlier decision, which a run that fails would leave there."""
    inputs = [*(value for _, value in project.config if isinstance(value, Path)), *map(Path, filter(None, given))]
    _SUMMARY.write(path, f"{_MARKER}\n\n## The run did not finish\n".encode(), inputs)


def write_summary(path: Path, runs: Sequence[RunContent]) -> None:
    _SUMMARY.write(path, summary(runs))


def summary(runs: Sequence[RunContent]) -> bytes:
    """Summarizes one gate, or one command's cycles in order. The longest sections are cut until it fits."""
    shown, room = runs[-_MOST_RUNS:], MOST_BYTES
    earlier = [_CUT.format(counted(len(runs) - len(shown), "earlier cycle"))] if len(runs) > len(shown) else []
    while True:
        blocks = [block for run in shown for block in _blocks(run, room, is_last=run is shown[-1])]
        if len(text := "\n\n".join([_MARKER, *earlier, *filter(None, blocks)]).encode() + b"\n") <= MOST_BYTES:
            return text
        room = room * 3 // 4


def _blocks(run: RunContent, room: int, is_last: bool) -> list[str]:
    """`room` is the most bytes that one section may take."""
    plain = run.plain
    words = [without_logged_text(each) for each in plain.words]
    doubts = [without_logged_text(each) for each in plain.refusals_in_doubt]
    blocks = [
        f"## {prose((plain.headline or 'Nothing was changed')[:200])}",
        _fitted([prose(each) for each in [*words, *_quality(run)]], room, " "),
    ]
    if waits := [*plain.waits_because, *doubts]:
        blocks += ["### Why a person must decide", _fitted([f"- {prose(each)}" for each in waits], room)]
    if rules := plain.changed_rules:
        blocks.append(f"### The candidate changes {counted(len(rules), 'rule')} that you wrote")
        blocks.append(
            _fitted(
                [_edit(rule, "no case, scorer or tool calls for this" * rule.is_uncalled_for) for rule in rules], room
            )
        )
    if run.live_prompt is not None and run.candidate_prompt is not None and run.candidate_prompt != run.live_prompt:
        blocks += _change(run, run.live_prompt, run.candidate_prompt, room)
    elif run.problems:
        lines = [f"- {_problem(run, number)}" for number in range(len(run.problems))]
        blocks += ["### Problems", _fitted(lines, room)]
    if plain.method:
        blocks.append(_folded("Statistics and method", _fitted([f"- {prose(each)}" for each in plain.method], room)))
    if [*words, *doubts] != [*plain.words, *plain.refusals_in_doubt]:
        blocks.append(_FIRST_SENTENCES)
    # Version 0 is a file from --against. A pull request's reader has neither that file nor the job's store.
    if is_last and run.live_version != 0 and (step := run.next_step):
        command = [fenced(step.command, "sh")] if step.command else []
        blocks += ["### Next", _fitted([*command, prose(step.purpose)], room)]
    return blocks


def _quality(run: RunContent) -> list[str]:
    if not run.scores or not (before := run.scores[0].before).scored:
        return []
    if after := run.scores[0].after:
        return [f"{after.passed:,} of {after.scored:,} pass with the change and {before.passed:,} without."]
    return [f"{before.passed:,} of {counted(before.scored, 'scored session')} pass."]


def _change(run: RunContent, old: str, new: str, room: int) -> list[str]:
    lines = []
    for numbers, edits in edits_by_problem(old, new, run.problems) if run.problems else ():
        names = " and ".join(_problem(run, number) for number in numbers)
        lines += [f"\n**For the problem:** {names}\n" if numbers else "\n**Not tied to a problem**\n"]
        lines += [_edit(each, "" if each.part == title(MAIN) else f"in the {each.part}") for each in edits]
    whole = diff(old, new, "before", "candidate")
    kept = whole.encode(errors="replace")[:room].decode(errors="ignore")
    cut = f"\n\n{_CUT.format(counted(len(whole) - len(kept), 'more character'))}" if len(kept) < len(whole) else ""
    return [
        "### The change",
        _fitted(lines, room).strip(),
        _folded("The whole diff", fenced(kept, "diff") + cut, not lines),
    ]


def _problem(run: RunContent, number: int) -> str:
    problem = run.problems[number]
    return f"{prose(problem.title)} ({counted(problem.sessions, 'conversation')})"


def _edit(edit: Edit | ChangedRule, note: str) -> str:
    where = f" ({prose(note)})" if note else ""
    if edit.old and edit.new:
        return f"- **Rewritten**{where}: {prose(edit.old)}\n  - **Now:** {prose(edit.new)}"
    return f"- **{'Deleted' if edit.old else 'Added'}**{where}: {prose(edit.old or edit.new or '')}"


def _fitted(items: Sequence[str], room: int, between: str = "\n") -> str:
    count = sum(size <= room for size in accumulate(len(item.encode()) + 1 for item in items))
    cut = f"\n\n{_CUT.format(counted(len(items) - count, 'more item'))}" if count < len(items) else ""
    return between.join(items[:count]) + cut


def _folded(name: str, body: str, is_open: bool = False) -> str:
    return f"<details{' open' * is_open}><summary>{name}</summary>\n\n{body}\n\n</details>"
