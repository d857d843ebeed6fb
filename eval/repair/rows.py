"""The results: a JSON Lines file that several processes may write at once."""

import fcntl
import json
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

from texts import identity

import burnish

METHODS = ("burnish", "rewrite", "gepa")


@cache
def source_commit():
    """The last commit to the package that is imported, with a + if that has changed since."""

    def git(*words):
        folder = Path(burnish.__file__).parent
        return subprocess.run(["git", *words, "--", "."], cwd=folder, capture_output=True, text=True).stdout.strip()

    return (git("log", "-1", "--format=%h") or "unknown") + ("+" if git("status", "--porcelain") else "")


class Rows:
    """A row is known by its step and its subject: a task or, for a test, an agent with what it was told."""

    def __init__(self, path):
        self._path = path

    def get(self, step, subject):
        with self._path.open("a+", encoding="utf-8") as file:
            return _locked(file).get((step, subject))

    def put(self, step, subject, commit, found):
        with self._path.open("a+", encoding="utf-8") as file:
            others = [row for key, row in _locked(file).items() if key != (step, subject)]
            rows = [*others, {"format": 1, "step": step, "subject": subject, "commit": commit, **found}]
            text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            file.truncate(0)
            file.write(text)

    def final(self, task, method):
        """The task whose tools to use and the prompt to test. None if the method has given none."""
        if method in ("first", "sound"):
            task = replace(task, fault=None) if method == "sound" else task
            return task, task.text()
        step, key = ("burnish", "finalist") if method == "finalist" else (method, "prompt")
        prompt = (self.get(step, task.name) or {}).get(key)
        return None if prompt is None else (task, prompt)

    def passes(self, task, method):
        """By test case. None if that prompt is untested."""
        final = self.final(task, method)
        row = final and self.get("test", subject_of(*final))
        return row and row["passes"]


def subject_of(task, prompt):
    return f"{task.agent} {identity(task, prompt)}"


def _locked(file):
    fcntl.flock(file, fcntl.LOCK_EX)
    file.seek(0)
    return {(row["step"], row["subject"]): row for row in map(json.loads, file)}
