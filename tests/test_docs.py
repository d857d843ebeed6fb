"""Runs each block of the README and the docs that has `<!-- test -->` on the line above it.

A block is `sh` or `python`, and starts in an empty folder. Under `<!-- test with an agent -->`, the folder holds the
scripted help desk, with logs.jsonl and candidate.txt.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import typer
import yaml
from shell import run_script

from burnish.cli.app import app
from conftest import burnish
from scripted import FLAW, FLAWED, GOOD, REFUSAL, cases, questions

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
    return subprocess.run(["git", *who, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def documented_job(name):
    workflows = map(yaml.safe_load, re.findall(r"(?s)```yaml\n(.*?)```", PAGES["gate.md"]))
    return next(workflow["jobs"][name] for workflow in workflows if name in workflow["jobs"])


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

    job = documented_job("gate")
    checkout, *_, gate, upload = job["steps"]
    runner = tmp_path_factory.mktemp("runner")
    git("clone", "--depth", checkout["with"]["fetch-depth"], desk.folder.as_uri(), runner / "checkout")
    monkeypatch.chdir(runner / "checkout")
    (summary := runner / "step_summary").touch()
    code, output = run_script(gate["run"], RUNNER_TEMP=str(runner), GITHUB_STEP_SUMMARY=str(summary), **job["env"])

    assert code == exit_code, output
    assert f"\n+{edit}\n" in output
    assert ("is lost again" if exit_code else "Nothing broke on 4 cases") in output
    (page,) = Path().glob(upload["with"]["path"])
    assert edit in page.read_text()
    assert f"## The candidate {'was blocked' if exit_code else 'passed the gate'}\n" in summary.read_text()
    assert str(runner) not in summary.read_text()


GH = """#!/bin/sh
case "$1 $2" in
  "pr list") if [ -e "$GITHUB/open" ]; then echo '[{"number":1}]'; else echo '[]'; fi ;;
  "pr create") echo "$@" > "$GITHUB/open"; cat > "$GITHUB/body" ;;
  *) exit 1 ;;
esac
"""


@pytest.fixture
def github(desk, tmp_path_factory, monkeypatch):
    """A bare remote and a stand-in `gh`. Gives their folder, and a function that runs the job on a fresh runner."""
    if not shutil.which("jq"):
        pytest.skip("jq is not installed.")
    home, job = tmp_path_factory.mktemp("github"), documented_job("repair")
    (home / "gh").write_text(GH)
    (home / "gh").chmod(0o755)
    desk.configure(store="gs://production", prompt_storage="vertex", measure_count=1)

    def run(count=24, store=".burnish"):
        if not (home / "remote").exists():
            git("init", "--initial-branch", "main")
            git("add", "--all")
            git("commit", "--message", "Add the agent")
            git("clone", "--bare", desk.folder, home / "remote")
        runner = tmp_path_factory.mktemp("runner")
        turns = [{"user": f"{question} ({runner.name})", "answer": REFUSAL} for question in questions(count)]
        lines = [json.dumps({"session_id": turn["user"], "turns": [turn]}) + "\n" for turn in turns]
        (runner / "logs.jsonl").write_text("".join(lines))
        (runner / "step_summary").touch()
        git("clone", "--depth", 1, (home / "remote").as_uri(), runner / "checkout")
        monkeypatch.chdir(runner / "checkout")
        variables = job["env"] | {"BURNISH_STORE": str(store), "LOGS": str(runner / "logs.jsonl"), "GITHUB": str(home)}
        variables |= {"RUNNER_TEMP": str(runner), "GITHUB_STEP_SUMMARY": str(runner / "step_summary")}
        code, output = run_script(job["steps"][-1]["run"], PATH=f"{home}:{os.environ['PATH']}", **variables)
        assert code == 0, output
        assert "ticket" not in output, "a user's words are in the job's log"
        return (runner / "step_summary").read_text()

    return home, run


@pytest.mark.parametrize("promotion", ["auto", "approve", "canary"])
def test_the_repair_job_opens_one_pull_request_with_the_prompt_and_the_summary(desk, github, promotion, world):
    home, run = github
    desk.configure(promotion=promotion)
    summary = run()

    assert git("-C", home / "remote", "diff", "--name-only", "main", "burnish/repair") == "prompt.txt\n"
    assert FLAW not in git("-C", home / "remote", "show", "burnish/repair:prompt.txt")
    assert git("-C", home / "remote", "show", "main:prompt.txt") == FLAWED
    assert "--head burnish/repair" in (home / "open").read_text()
    assert (home / "body").read_text().endswith(summary)
    assert "unlikely to be chance" in summary
    assert not re.search("went live|canary|awaits|burnish ", summary), "its reader has no store"
    assert ("Why a person must decide" in summary) == (promotion == "approve")

    world.requests.clear()
    assert (run(), world.requests) == ("", []), "nothing is spent while that pull request is open"


def test_the_repair_job_follows_the_repository_when_its_store_lasts(github):
    home, run = github
    assert "too little evidence" in run(8, home / "store")
    assert not (home / "open").exists()
    assert "prompt passed the gate" in run(store=home / "store")

    # The pull request is closed, so the next cycle starts from the flawed prompt again.
    (home / "open").unlink()
    assert FLAW in run(store=home / "store")
    assert (home / "open").exists()


def anchors(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in re.findall(r"(?m)^#+ (.*)", prose)}


def test_every_link_leads_to_a_file_and_a_heading():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("eval/*/*.md")]
    links = [
        (page, *target.partition("#")[::2])
        for page in pages
        for target in re.findall(r"\]\((?!https?:)([\w./#-]+)\)", page.read_text(encoding="utf-8"))
    ]
    for file in (*ROOT.glob("src/**/*.py"), *ROOT.glob("eval/*/*.py"), *ROOT.glob("terraform/*.tf")):
        named = re.findall(r"(docs/[\w-]+\.md)(?:#([\w-]+))?", file.read_text(encoding="utf-8"))
        links += [(ROOT / "README.md", *each) for each in named]
    targets = [(page.name, page.parent / path if path else page, heading) for page, path, heading in links]
    assert len(targets) > 100
    broken = [
        f"{name}: {target.name}#{heading}"
        for name, target, heading in targets
        if not target.exists() or (heading and heading not in anchors(target))
    ]
    assert not broken, "\n".join(broken)
