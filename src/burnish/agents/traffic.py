"""Questions to put to the agent: from a pool, from the user's script, or written by the model."""

import asyncio
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from burnish.agents.sandbox import Sandbox, SandboxFailure
from burnish.cases.case import Case, distinct, stable_order
from burnish.cases.files import read_questions, read_traffic_cases
from burnish.core.config import Config
from burnish.core.errors import InputError
from burnish.core.progress import Advance, counting, log
from burnish.core.records import canonical_json
from burnish.core.tools import ToolSignature
from burnish.models.calls import Caller
from burnish.models.meter import UnusableReply
from burnish.privacy import Redactor

MAX_SCRIPT_SECONDS = 1800
_BATCH = 10
_RECENT_SHOWN = 10
_FRUITLESS_BATCHES = 4
_INSTRUCTION = (
    "You write test questions for an AI agent, in the words of its real users. Each is one short, specific question "
    "that makes sense alone and names no tool. Most can be answered with the agent's tools. "
    "If the agent can act for its user, a request to do so counts as a question, and gives the details that it needs. "
    'Reply with JSON: {"questions": ["...", "..."]}'
)
_FOR_GOALS = (
    "You write test tasks for an AI agent. An actor will play each task's user, and knows only its goal. "
    '"first_message" is what the user types first, in their own words. It names no tool, and may leave details out. '
    '"goal" tells the actor, in the second person, all that they want and know, and what they do if they cannot have '
    'it. It does not say how the agent should act. Take names, ids and dates from "records", if there are any. '
    "A word in square brackets stands for a private value: copy it as it is. "
    "Most tasks ask for a change, and some ask for one that the agent must refuse or hand over. "
    'Reply with JSON: {"tasks": [{"first_message": "...", "goal": "..."}]}'
)
_MOST_RECORD_CHARACTERS = 20_000
_GOAL_STYLES = (
    "tasks with one plain request",
    "tasks that meet a limit or an exception",
    "tasks whose user is vague at first, or changes their mind",
    "tasks with two requests",
)
_STYLES = (
    "direct questions about details",
    "yes-or-no questions",
    "questions that begin with the user's situation",
    "casual, terse questions",
    "questions about limits, deadlines and exceptions",
)


class _Questions(BaseModel):
    questions: list[str]

    def cases(self) -> list[Case]:
        return [Case(question=text) for text in self.questions if text.strip()]


class _Task(BaseModel):
    first_message: str
    goal: str


class _Tasks(BaseModel):
    tasks: list[_Task]

    def cases(self) -> list[Case]:
        return [Case(question=task.first_message, user_goal=task.goal) for task in self.tasks if task.goal.strip()]


@dataclass(frozen=True)
class Traffic:
    config: Config
    folder: Path
    writer: Caller
    description: str
    tools: Sequence[ToolSignature]
    policy: str | None = None
    """Shown to a writer that can use it, so that the questions meet its rules."""
    has_goals: bool = False
    sandbox: Sandbox | None = None
    redactor: Redactor = field(default_factory=Redactor)

    async def draw(self, count: int, seen: Sequence[Case]) -> list[Case]:
        """Up to `count` questions, none of them a near-duplicate of another or of one in `seen`."""
        if script := self.config.traffic_generator:
            written = await asyncio.to_thread(_run_script, script, count, self.folder)
            drawn = distinct(written, seen)
            if len(drawn) < count and len(drawn) < len(written):
                # A script that always starts from the top of its list has new questions further down.
                more = await asyncio.to_thread(_run_script, script, count + len(seen), self.folder)
                drawn = distinct([*drawn, *more], seen)
            return drawn[:count]
        pool = read_questions(self.config.traffic_pool) if self.config.traffic_pool else []
        drawn = distinct(shuffled(pool), seen)[:count]
        if not (lacking := count - len(drawn)):
            return drawn
        log.info("Writing %d questions.", lacking)
        with counting("Writing questions", lacking) as advance:
            return drawn + await self._generate(lacking, [*seen, *drawn], advance)

    async def _generate(self, count: int, seen: Sequence[Case], advance: Advance) -> list[Case]:
        written: list[Case] = []
        subjects = _subjects(self.tools) or ["anything that the agent is for"]
        batch, fruitless = len(seen), 0
        instruction, styles = (_FOR_GOALS, _GOAL_STYLES) if self.has_goals else (_INSTRUCTION, _STYLES)
        records = await self._records()
        while len(written) < count and fruitless < _FRUITLESS_BATCHES:
            brief = {
                "agent": self.description,
                **({"policy": self.policy} if self.policy else {}),
                **({"records": records} if records else {}),
                "tools": [{"name": tool.name, "description": tool.description} for tool in self.tools],
                "do_not_repeat": [case.question for case in [*seen, *written] if case.is_trusted][-_RECENT_SHOWN:],
            }
            size = min(_BATCH, max(3, -(-count // len(subjects))))
            style, subject = styles[batch // len(subjects) % len(styles)], subjects[batch % len(subjects)]
            message = f"{canonical_json(brief)}\n\nWrite {size} new {style}, about {subject}."
            try:
                kind: type[_Tasks | _Questions] = _Tasks if self.has_goals else _Questions
                cases = (await self.writer.ask(instruction, message, kind, max_tokens=4096)).cases()
            except UnusableReply as error:
                log.debug("%s", error)
                cases = []
            fresh = distinct(cases, [*seen, *written])
            advance(min(len(fresh), count - len(written)))
            written += fresh
            batch, fruitless = batch + 1, 0 if fresh else fruitless + 1
        return written[:count]

    async def _records(self) -> str | None:
        """A sample of the sandbox's records, so that goals refer to things that exist."""
        if not (self.has_goals and self.sandbox):
            return None
        try:
            async with self.sandbox.opened(Case(user_goal="Any task.", state=self.config.session_state)) as stand_ins:
                records = await stand_ins.snapshot() or {}
        except SandboxFailure as error:
            log.warning("Goals are written without the sandbox's records. %s", error)
            return None
        # Each table gets its share, so that a large one does not hide the rest.
        share = _MOST_RECORD_CHARACTERS // max(len(records), 1)
        shown = self.redactor.value({name: _start_of(table, share) for name, table in records.items()})
        lines = (f"{name}: {canonical_json(table)[:share]}" for name, table in shown.items())
        return "\n".join(lines)[:_MOST_RECORD_CHARACTERS]


def _start_of(table: Any, characters: int) -> Any:
    """The table's first rows. They are kept whole, because the redactor would miss a value that is cut."""
    if not isinstance(table, dict | list):
        return table
    rows = list(table.items()) if isinstance(table, dict) else table
    sizes = accumulate((len(canonical_json(row)) for row in rows), initial=0)
    return type(table)(rows[: len(list(takewhile(lambda size: size < characters, sizes)))])


def shuffled(cases: Sequence[Case]) -> list[Case]:
    return sorted(cases, key=stable_order)


def _subjects(tools: Sequence[ToolSignature]) -> list[str]:
    """A subject for each tool, or for each value of its enumerated arguments, so that traffic covers them all."""
    subjects = []
    for tool in tools:
        choices = [str(value) for name in tool.parameters.get("properties", {}) for value in tool.choices(name)]
        subjects += [choice.replace("_", " ") for choice in choices] or [f"what {tool.name} is for"]
    return subjects


def _run_script(script: Path, count: int, folder: Path) -> list[Case]:
    if not script.is_file():
        raise InputError(f"traffic_generator {script}: no such file.")
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "traffic.json"
        command = [*([sys.executable] if script.suffix == ".py" else []), str(script)]
        try:
            finished = subprocess.run(
                [*command, "--count", str(count), "--output", str(output)],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=MAX_SCRIPT_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise InputError(f"traffic_generator {script} ran for over {MAX_SCRIPT_SECONDS} seconds.") from error
        if finished.returncode:
            last_line = (finished.stderr.strip().splitlines() or ["no message"])[-1]
            raise InputError(f"traffic_generator {script} exited with code {finished.returncode}: {last_line}")
        try:
            return read_traffic_cases(output)
        except InputError as error:
            raise InputError(str(error).replace(str(output), f"The output of {script}")) from error
