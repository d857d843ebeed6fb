"""Problems as plain text."""

from collections.abc import Sequence

from burnish.core.candidate import MAIN, title
from burnish.reports.layout import counted, excerpt
from burnish.scoring.problems import Explanation, Problem

_SHOWN = 10
_IDS_SHOWN = 3
_CAUSES = {
    "wrong_rule": "This sentence causes it",
    "contradicted_by_tools": "The tools contradict this sentence",
    "conflict": "This sentence conflicts with another",
}


def problems_text(problems: Sequence[Problem], were_examined: bool = True) -> str:
    shown = ["\n".join(_lines(number, problem, were_examined)) for number, problem in enumerate(problems[:_SHOWN], 1)]
    more = [f"There are {len(problems) - _SHOWN} more. --json has them all."] if len(problems) > _SHOWN else []
    return "\n\n".join([*shown, *more])


def explanation_text(result: Explanation) -> str:
    unscored = f", and {result.unscored:,} are unscored" if result.unscored else ""
    cost = f", ${result.usd:,.2f}" if result.usd else ""
    summary = (
        f"{result.failed:,} of {result.sessions:,} sessions failed{unscored}. "
        f"Version {result.version} of the prompt was examined, and nothing was changed.\n"
        f"  It took {result.agent_runs:,} agent runs and {result.model_calls:,} model calls{cost}.\n"
        f"Page: {result.page or 'none. --html FILE writes one.'}"
    )
    return f"{problems_text(result.problems) or 'No problem was found.'}\n\n{summary}"


def blame(problem: Problem) -> str:
    """Introduces the sentence at fault."""
    where = f", in the {problem.part}" if problem.part else ""
    return f"{_CAUSES.get(problem.kind or '', _CAUSES['wrong_rule'])}{where}"


def proof(problem: Problem) -> str:
    if problem.fixed_share is None:
        return "A model found that by reading. No experiment has confirmed it."
    change = "With that change" if any(edit.new for edit in problem.edits) else "Without it"
    return f"{change}, {problem.fixed_share:.0%} of the failures that were run again went away."


def _lines(number: int, problem: Problem, was_examined: bool) -> list[str]:
    lines = []
    if problem.sentence:
        lines.append(f"{blame(problem)}: {_quoted(problem.sentence)}")
    elif problem.fixed_share:
        lines.append("A rule is missing.")
    elif was_examined:
        lines.append("No sentence was shown to cause it.")
    lines += [f"It breaks this rule: {_quoted(problem.broken_rule)}"] if problem.broken_rule else []
    lines += [f"The other: {_quoted(problem.conflicts_with)}"] if problem.conflicts_with else []
    for edit in problem.edits:
        if problem.sentence and edit.old and edit.old != problem.sentence:
            lines.append(f"Also at fault: {_quoted(edit.old)}")
        where = "" if edit.part == (problem.part or title(MAIN)) else f", in the {edit.part}"
        lines += [f"{'Reworded' if edit.old else 'Added'}{where}: {_quoted(edit.new)}"] if edit.new else []
    lines += [proof(problem)] if problem.has_a_cause else []
    if problem.session_ids:
        more = ", …" if problem.sessions > _IDS_SHOWN else ""
        lines.append(f"Sessions: {', '.join(map(excerpt, problem.session_ids[:_IDS_SHOWN]))}{more}")
    count = counted(problem.sessions, "session")
    count += f", {problem.failed_calls:,} failed calls" if problem.failed_calls > problem.sessions else ""
    return [f"{number}. {excerpt(problem.title)} ({count})", *(f"   {line}" for line in lines)]


def _quoted(sentence: str) -> str:
    return f'"{" ".join(sentence.split())}"'
