"""A contract check as terminal text, and the wording that its other reports share."""

from collections import Counter, defaultdict

from burnish.scoring.contracts.result import CheckReport, Result

_STATUS_WORDS = {"passed": "PASS", "failed": "FAIL"}


def one_line(value: object) -> str:
    return " ".join(str(value).split())


def status_word(result: Result) -> str:
    return _STATUS_WORDS.get(result.status) or result.status.replace("_", " ").upper()


def verdict_line(report: CheckReport) -> str:
    """The result holds no logged text."""
    if not report.results:
        return "NOT PASSED: no matching traces."
    statuses = Counter(result.status for result in report.results)
    noun = "runs" if report.check == "live" else "traces"
    parts = [f"{statuses.pop('passed', 0)} of {len(report.results)} {noun} passed (pass rate {_rate(report.results)})"]
    parts += [f"{count} {status.replace('_', ' ')}" for status, count in sorted(statuses.items())]
    skipped = dict.fromkeys(key for result in report.results for key in result.skipped_checks)
    scope = f" Not applied: {', '.join(skipped)}." if skipped else ""
    return f"{'PASSED' if report.passed else 'NOT PASSED'}: {', '.join(parts)}.{scope}"


def _rate(results: list[Result]) -> str:
    # Rounded down, so that 100% means that nothing failed.
    return f"{100 * sum(result.passed for result in results) // len(results)}%"


def by_contract(report: CheckReport) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for result in report.results:
        groups[result.contract].append(result)
    return groups


def tally(results: list[Result]) -> str:
    return f"{sum(result.passed for result in results)} of {len(results)} passed ({_rate(results)})"


def settings(report: CheckReport) -> dict[str, str]:
    given = {name: value for name, value in (report.selection | report.counts).items() if value is not None}
    return {name: ", ".join(value) if isinstance(value, list) else str(value) for name, value in given.items()}


def facts(result: Result) -> dict[str, str]:
    """The short fields that have a value."""
    long = {"passed", "status", "reasons", "judge_rubric", "judge_reason", "question", "answer"}
    given = {name: value for name, value in result if name not in long and value not in (None, [])}
    if result.judge_score is not None:
        given["judge_score"] = f"{result.judge_score:.2f}"
    return {name: ", ".join(value) if isinstance(value, list) else str(value) for name, value in given.items()}


def passages(result: Result) -> dict[str, str]:
    """The fields that can run to many lines."""
    texts = {
        "Reasons": "\n".join(result.reasons),
        "Question": result.question,
        "Answer": result.answer,
        "Rubric": result.judge_rubric,
        "Judge's reason": result.judge_reason,
    }
    return {heading: "\n".join(text.splitlines()) for heading, text in texts.items() if text}


def check_text(report: CheckReport, show_outputs: bool = False) -> str:
    lines = [f"check {report.check}: {_pairs(settings(report))}"]
    for contract, results in by_contract(report).items():
        lines += ["", f"Contract {one_line(contract)}: {tally(results)}"]
        rubrics = dict.fromkeys(result.judge_rubric for result in results if result.judge_rubric)
        lines += [f"  Rubric: {one_line(rubric)}" for rubric in rubrics]
        for result in results:
            lines += _result_lines(result, show_outputs or (report.check == "live" and not result.passed))
    return "\n".join([*lines, "", *map(one_line, report.notes), verdict_line(report)])


def _pairs(values: dict[str, str]) -> str:
    return "  ".join(f"{name}={one_line(value)}" for name, value in values.items())


def _result_lines(result: Result, show_answer: bool) -> list[str]:
    shown = ("prompt_version", "agent_model", "judge_model", "judge_pass", "judge_score")
    details = _pairs({name: value for name, value in facts(result).items() if name in shown})
    lines = [f"  {status_word(result)}  {one_line(result.label)}  {details}".rstrip()]
    reasons = [*result.reasons, *([f"Judge: {result.judge_reason}"] if result.judge_pass else [])]
    lines += [f"    - {one_line(reason)}" for reason in reasons]
    # The bar keeps a logged line from passing for one of ours, or for a command to a CI runner.
    return lines + [f"    | {line}" for line in (result.answer or "").splitlines() if show_answer]
