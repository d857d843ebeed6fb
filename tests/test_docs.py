"""Runs each block of the README and the docs that has `<!-- test -->` on the line above it.

A block is `sh` or `python`, and starts in an empty folder. Under `<!-- test with an agent -->`, the folder holds the
scripted help desk, with logs.jsonl and candidate.txt.
"""

import re
import subprocess
from pathlib import Path

import pytest
import typer
import yaml
from shell import run_script

from burnish.cli.app import app
from conftest import burnish
from scripted import GOOD, cases

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MARKED = re.compile(r"(?ms)^<!-- test( with an agent)? -->\n```(sh|python)\n(.*?)^```")
BLOCKS = [pytest.param(*found, id=name) for name, text in PAGES.items() for found in MARKED.findall(text)]


@pytest.mark.parametrize(("with_agent", "language", "code"), BLOCKS)
def test_a_marked_block_runs(with_agent, language, code, request):
    if with_agent:
        desk = request.getfixturevalue("desk")
        desk.use_cases(cases(2, "pinned"))
        desk.write("candidate.txt", GOOD)
        desk.write("logs.jsonl", burnish("run", "Where is the printer?", "--json").stdout)
    if language == "python":
        exec(code, {})
    else:
        exit_code, output = run_script(code)
        assert exit_code == 0, output


def test_no_mark_is_misspelt_or_astray():
    assert sum(len(re.findall(r"(?m)^<!--\s*test", text)) for text in PAGES.values()) == len(BLOCKS)


def test_every_command_is_in_the_manual_and_every_command_in_a_block_exists():
    root = typer.main.get_command(app)
    assert [name for name in root.commands if not re.search(rf"`{name}[ `]", PAGES["reference.md"])] == []
    blocks = [block for text in PAGES.values() for block in re.findall(r"(?ms)^```(?:sh|bash|yaml)\n(.*?)^```", text)]
    lines = [line for block in blocks for line in re.findall(r"(?m)(?:^\s*|run:? )burnish ([^#|>&\n]+)", block)]
    assert len(lines) > 20
    for line in lines:
        command, words = root, line.split()
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {option for parameter in command.params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= known, line


def git(*arguments):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *who, *map(str, arguments)], check=True, capture_output=True)


@pytest.mark.parametrize("home", ["prompt.txt", "ci_agent.py"])
@pytest.mark.parametrize(("edit", "exit_code"), [("Be brief.", 0), ("Botch printer.", 1)])
def test_the_ci_job_gates_a_pull_request_on_a_fresh_checkout(
    desk, home, edit, exit_code, tmp_path_factory, monkeypatch
):
    def commit(prompt):
        desk.write(
            home, prompt if home == "prompt.txt" else f"import scripted\nagent = scripted.create_agent({prompt!r})"
        )
        git("add", "--all")
        git("commit", "--message", "Edit the prompt")

    # Held out, so that only a comparison with the base can block the edit.
    desk.use_cases(cases(4))
    desk.configure(store="gs://production", prompt_storage="vertex")
    if home == "ci_agent.py":
        desk.configure(agent_module=home, prompts_path=None)
    git("init", "--initial-branch", "main")
    commit(GOOD)
    git("switch", "--create", "change")
    commit(GOOD + edit)
    git("switch", "main")
    git("merge", "--no-ff", "--no-edit", "change")

    job = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", PAGES["gate.md"])[1])["jobs"]["gate"]
    checkout, *_, gate, upload = job["steps"]
    runner = tmp_path_factory.mktemp("runner")
    git("clone", "--depth", checkout["with"]["fetch-depth"], desk.folder.as_uri(), runner / "checkout")
    monkeypatch.chdir(runner / "checkout")
    code, output = run_script(gate["run"], RUNNER_TEMP=str(runner), **job["env"])

    assert code == exit_code, output
    assert f"\n+{edit}\n" in output
    assert ("is lost again" if exit_code else "Nothing broke on 4 cases") in output
    (page,) = Path().glob(upload["with"]["path"])
    assert edit in page.read_text()
