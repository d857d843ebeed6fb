import io
import logging
import re
import shlex
from pathlib import Path

import pytest
from rich.console import Console

from burnish.cli.common import Call
from burnish.core import progress
from conftest import burnish
from scripted import FLAW, GOOD, cases, questions


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    return now


@pytest.fixture
def lines(monkeypatch):
    written = []
    monkeypatch.setattr(progress.log, "info", lambda text, *values: written.append(text % values))
    return written


def next_command(output):
    (line,) = [line for line in output.splitlines() if line.startswith("Next: burnish ")]
    return shlex.split(line)[2:]


def test_piped_progress_gives_the_time_left_in_few_lines(clock, lines):
    for _ in progress.track(range(12), "Judging"):
        clock[0] += 10
    assert lines == [
        "  Judging: 2 of 12, about 2 min left",
        "  Judging: 5 of 12, about 70 s left",
        "  Judging: 8 of 12, about 40 s left",
        "  Judging: 11 of 12, about 10 s left",
    ]


def test_saved_results_a_slow_start_and_runs_in_parallel_do_not_distort_the_time_left(clock, lines):
    with progress.counting("Gate", 149) as advance:
        advance(60)
        for seconds in (900, 480):
            clock[0] += seconds
            for _ in range(8):
                advance()
    assert lines == ["  Gate: 69 of 149, about 1 h 20 min left"]


def test_a_terminal_gets_a_bar_with_the_time_left_even_for_slow_items(clock, lines, monkeypatch, caplog):
    screen = io.StringIO()
    monkeypatch.setattr(progress, "stderr", Console(file=screen, force_terminal=True, _environ={"TERM": "xterm"}))
    with caplog.at_level(logging.INFO, "burnish"), progress.counting("Gate [live]", 5) as advance:
        for _ in range(2):
            clock[0] += 100
            advance()
    assert "Gate [live]" in screen.getvalue()
    assert "about 5 min left" in screen.getvalue()
    assert not lines


def test_a_cycle_ends_with_its_diff_and_a_next_command_that_works(desk):
    desk.configure(promotion="approve", measure_count=1)
    (desk.folder / "config.json").rename("my agent.json")
    desk.write("traffic.txt", "\n".join(questions(20)))

    judged = burnish("cycle", "--eval-only", "--traffic", "traffic.txt", "--agent-config", "my agent.json")
    assert "1. The agent fails your check uses_the_articles (15 sessions)" in judged.stdout
    assert next_command(judged.stdout) == ["cycle", "--traffic", "traffic.txt", "--agent-config", "my agent.json"]

    improved = burnish(*next_command(judged.stdout))
    assert improved.stdout.index(f"\n-{FLAW}") < improved.stdout.index("\nOutcome: awaiting_approval")
    assert len(improved.stdout[improved.stdout.index("Outcome:") :].splitlines()) <= 14
    assert "\x1b" not in improved.output
    assert next_command(improved.stdout) == ["review", "--agent-config", "my agent.json"]
    assert FLAW in Path(re.search(r"(?m)^Page: (.*)", improved.stdout)[1]).read_text()
    assert f"  | {FLAW}" in improved.stderr


def test_a_cycle_that_releases_nothing_still_shows_what_it_tried(desk):
    shown = burnish("cycle", "--traffic", desk.write("few.txt", "\n".join(questions(8)))).stdout
    assert shown.index("+++ the candidate, not released") < shown.index(f"-{FLAW}") < shown.index("Outcome: insuff")
    assert next_command(shown) == ["cycle", "--traffic", "NEW_QUESTIONS"]


def test_a_gate_that_passes_names_the_command_that_releases(desk):
    desk.use_cases(cases(4, "pinned"))
    tested = burnish("gate", desk.write("new.txt", GOOD).name, "--no-worse")
    assert f"\n-{FLAW}" in tested.stdout
    assert "Version 2 passed the gate and went live." in burnish(*next_command(tested.stdout)).stdout


def test_only_a_terminal_gets_colour_and_logged_text_cannot_add_any(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    Call(None, False, screen := Terminal()).summarize(None, "+added [red]\x1b[2J")
    assert screen.getvalue() == "\x1b[32m+added [red]\ufffd[2J\x1b[0m\n"
