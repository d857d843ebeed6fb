"""The steps that call a model. Each works in a folder of its own, and ends by writing one row."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import baselines
from rows import Rows, subject_of
from running import Runner
from tasks import LOGGED

from burnish.cases.split import Split, conversation_key
from burnish.core.errors import InputError, ServiceError
from burnish.core.files import read_text, write_atomically
from burnish.core.session import Session
from burnish.wiring.project import Project


@dataclass(frozen=True)
class Steps:
    work: Path
    data: Path
    rows: Rows
    commit: str

    def logs(self, task):
        runner, cases = self._runner(task, "logs"), task.cases(LOGGED, self.data)
        trials = runner.run(task.text(), cases)
        sessions = [each.session.model_copy(update={"session_id": each.case.id}) for each in trials]
        for case, session in zip(cases, sessions, strict=True):
            if Split([]).is_held_out(conversation_key(session)) != (case["side"] == "holdout"):
                raise InputError(f"Burnish's split no longer puts {case['id']} on the side {case['side']}.")
        lines = "".join(session.model_dump_json() + "\n" for session in sessions)
        write_atomically(self.work / task.name / "logs.jsonl", lines.encode())
        failed = [trial.case.id for trial in trials if not trial.passed]
        self._put("logs", task, {"sessions": len(trials), "failed": failed, "calls": runner.calls})

    def explain(self, task):
        logs, config = self._logs(task), self._project(task, "explain")
        found = _burnish(config, "explain", logs)
        problems, hit = found["problems"], None
        if task.fault:
            hit = bool(problems) and task.fault.is_named_by(problems[0], task.cases(LOGGED, self.data))
        self._put("explain", task, {"hit": hit, "calls": found["model_calls"], "problems": problems})

    def burnish(self, task):
        logs, folder = self._logs(task), self.work / task.name / "burnish"
        config, unfinished = folder / "config.json", folder / f"unfinished-{self.commit}"
        resume = ["--resume"] if unfinished.exists() else []
        if not resume:
            self._project(task, "burnish")
            unfinished.touch()
        (cycle,) = _burnish(config, "cycle", "--from", logs, *resume)["cycles"]
        unfinished.unlink()
        version, turned_down = cycle["candidate_version"], folder / cycle["report_dir"] / "candidate.txt"
        passed = Project.open(config).registry.get(version).text if version else None
        stages = cycle.get("calls_by_stage")
        found = {
            "outcome": cycle["outcome"],
            "reasons": cycle["reasons"],
            "prompt": passed or task.text(),
            "finalist": passed or (read_text(turned_down) if turned_down.exists() else None),
            "calls": None if stages is None else stages.get("teach", 0) + stages.get("optimize", 0),
            "calls_to_final": cycle.get("calls_to_finalist"),
            "gate_calls": None if stages is None else stages.get("gate", 0),
            "calls_by_stage": stages,
            "all_calls": cycle["model_calls"],
        }
        self._put("burnish", task, found)

    def rewrite(self, task):
        development = {case["id"] for case in task.cases(["dev"], self.data)}
        logged = map(Session.model_validate_json, read_text(self._logs(task)).splitlines())
        sessions = [session for session in logged if session.session_id in development]
        self._put("rewrite", task, baselines.rewrite(self._runner(task, "rewrite", ["dev"]), task, sessions))

    def gepa(self, task):
        runner = self._runner(task, "gepa", ["dev"])
        self._put("gepa", task, baselines.stock_gepa(runner, task, task.cases(["dev"], self.data)))

    def test(self, task, method):
        if not (final := self.rows.final(task, method)):
            raise InputError(f"{task.name} has no prompt from {method} yet.")
        if self.rows.passes(task, method):
            return
        (task, prompt), subject = final, subject_of(*final)
        runner = self._runner(task, f"test-{subject.split()[-1]}", ["test"])
        passes = {trial.case.id: trial.passed for trial in runner.run(prompt, task.cases(["test"], self.data))}
        self.rows.put("test", subject, self.commit, {"calls": runner.calls, "passes": passes})

    def _runner(self, task, step, sides=LOGGED):
        return Runner(task, self.work / task.name / step, sides, self.data)

    def _project(self, task, step):
        return task.write_project(self.work / task.name / step, LOGGED, self.data)

    def _logs(self, task):
        if not (path := self.work / task.name / "logs.jsonl").exists():
            raise InputError(f"{path}: no such file. First run the step: logs {task.name}")
        return path

    def _put(self, step, task, found):
        self.rows.put(step, task.name, self.commit, found)


def _burnish(config, *words):
    """Its JSON and its progress are kept in the project."""
    folder = config.parent
    output, progress = folder / "output.json", folder / "progress.txt"
    with output.open("w") as stdout, progress.open("a") as stderr:
        command = [sys.executable, "-m", "burnish", *map(str, words), "--json"]
        code = subprocess.run(command, cwd=folder, stdout=stdout, stderr=stderr).returncode
    # 1 is a finding, and not an error.
    if code not in (0, 1) or not output.stat().st_size:
        raise ServiceError(f"burnish {words[0]} exited with {code}. See {progress}")
    return json.loads(read_text(output))
