"""A contract check as Markdown, JSON and JUnit XML files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from burnish.core.errors import InputError
from burnish.core.files import write_atomically
from burnish.core.outputs import Output
from burnish.core.text import printable
from burnish.reports.contracts import by_contract, facts, one_line, passages, settings, status_word, tally, verdict_line
from burnish.reports.markdown import fenced, ticks_around
from burnish.scoring.contracts.result import CheckReport, Result

_OUTPUTS = {
    "--report-path": Output("Markdown report", "# burnish check "),
    "--json-report-path": Output("JSON report", r'\{\s*"format":\s*\d+,\s*"check":'),
    "--junit-path": Output("JUnit report", r'<\?xml.*<testsuite [^>]*name="burnish check '),
}


@dataclass(frozen=True)
class ReportFiles:
    markdown: Path | None
    json: Path | None
    junit: Path | None

    @classmethod
    def at(cls, markdown: Path | None, json: Path | None, junit: Path | None, inputs: Sequence[Path]) -> "ReportFiles":
        """Refuses, before anything is spent, a path that cannot be written or whose file is needed."""
        if markdown and markdown.name:
            json = json or markdown.with_suffix(".json")
        taken: dict[Path, str] = {}
        for path, (option, output) in zip((markdown, json, junit), _OUTPUTS.items(), strict=True):
            if path:
                output.require_writable(path, inputs)
                if (first := taken.setdefault(path.resolve(), option)) != option:
                    raise InputError(
                        f"{path}: a report would overwrite the file of {first}. Give {option} another path."
                    )
        return cls(markdown, json, junit)

    def write(self, report: CheckReport) -> None:
        for path, render in ((self.markdown, as_markdown), (self.json, CheckReport.to_bytes), (self.junit, as_junit)):
            if path:
                write_atomically(path, render(report))


def as_markdown(report: CheckReport) -> bytes:
    blocks = [f"# burnish check {report.check}", f"**{verdict_line(report)}**"]
    blocks += [_span(note) for note in report.notes]
    blocks.append(_bullets({"created_at": report.created_at.isoformat(timespec="seconds")} | settings(report)))
    for contract, results in by_contract(report).items():
        blocks.append(f"## {_span(contract)}: {tally(results)}")
        for result in results:
            blocks += [f"### {status_word(result)}: {_span(result.label)}", _bullets(facts(result))]
            blocks += [f"{heading}:\n\n{fenced(text, 'text')}" for heading, text in passages(result).items()]
    return printable("\n\n".join(blocks) + "\n").encode()


def _span(text: str) -> str:
    ticks = ticks_around(text, 1)
    padding = " " if len(ticks) > 1 or not text.strip() else ""
    return f"{ticks}{padding}{one_line(text)}{padding}{ticks}"


def _bullets(values: dict[str, str]) -> str:
    return "\n".join(f"- {name}: {_span(value)}" for name, value in values.items())


def as_junit(report: CheckReport) -> bytes:
    suite = TestSuite(f"burnish check {report.check}")
    for name, value in settings(report).items():
        suite.add_property(name, _xml(value))
    cases = [_test_case(result) for result in report.results]
    if not cases:
        # CI tools would show a suite with no test as a pass.
        cases.append(_marked("selection", "matching traces", Error(verdict_line(report))))
    for contract, results in by_contract(report).items():
        for key in dict.fromkeys(key for result in results for key in result.skipped_checks):
            cases.append(_marked(contract, key, Skipped(f"Not applied by this run of check {report.check}.")))
    suite.add_testcases(cases)
    document = JUnitXml()
    document.add_testsuite(suite)
    document.update_statistics()  # type: ignore[no-untyped-call]
    document.write(buffer := BytesIO())
    return buffer.getvalue()


def _marked(contract: str, name: str, outcome: Error | Failure | Skipped | None) -> TestCase:
    case = TestCase(_xml(name), _xml(contract))
    case.result = [outcome] if outcome else []
    return case


def _test_case(result: Result) -> TestCase:
    kind = Failure if result.status == "failed" else Error
    outcome = None if result.passed else kind(_xml(" ".join(result.reasons)), result.status)
    case = _marked(result.contract, result.label, outcome)
    case.system_out = _xml("\n".join(f"{name}: {text}" for name, text in (facts(result) | passages(result)).items()))
    return case


def _xml(text: str) -> str:
    """Replaces the characters that XML 1.0 cannot hold."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
