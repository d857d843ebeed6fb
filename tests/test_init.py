import json
import shlex
import sys
from pathlib import Path

import pytest
from typer import testing
from typer.testing import CliRunner

from burnish.cli.app import app
from conftest import as_json, burnish, error_of
from scripted import GOOD, questions

TOOLS = '''
from scripted import reset_password, search_kb

def get_hours() -> str:
    """Gives the opening hours."""
    return "9 to 5"

ALL = [search_kb, get_hours, reset_password]
'''
ADK = "from google.adk.agents import Agent, SequentialAgent\nfrom scripted import GOOD, Scripted\n"
PYDANTIC = "import pydantic_ai\nfrom scripted import GOOD\n"
THREE = ["search_kb", "get_hours", "reset_password"]


def adk(variable="root_agent", tools="from .tools import ALL", instruction="GOOD", more=""):
    arguments = f"name='desk', model=Scripted(), instruction={instruction}, tools=ALL{more}"
    return f"{ADK}{tools}\n{variable} = Agent({arguments})\n"


def package(place, source=None):
    files = {"__init__.py": "from . import agent", "agent.py": source or adk(), "tools.py": TOOLS}
    return {f"{place}/{name}": text for name, text in files.items()}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def config(path="config.json"):
    return json.loads(Path(path).read_text())


def on_a_terminal(monkeypatch, answers, *options):
    monkeypatch.setattr(testing._NamedTextIOWrapper, "isatty", lambda self: self.name == "<stdin>", raising=False)
    return CliRunner().invoke(app, ["init", *options], input=answers, catch_exceptions=False)


@pytest.fixture(autouse=True)
def forget_the_agents(tmp_path):
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__") or vars(module).get("__path__")):
            del sys.modules[name]


SUB = f"{ADK}billing = Agent(name='billing', model=Scripted(), instruction='You bill.')"
LAYOUTS = {
    "package": (package("my_desk"), "my_desk/agent.py", "root_agent"),
    "inside the package": (package("."), "agent.py", "root_agent"),
    "folder of agents": (
        package("agents/my_desk", adk(tools="from my_desk.tools import ALL")),
        "agents/my_desk/agent.py",
        "root_agent",
    ),
    "single file": ({"bot.py": adk("support", TOOLS)}, "bot.py", "support"),
    "script in a folder": (
        {"v1-app/bot.py": adk(tools="from desk_tools import ALL"), "v1-app/desk_tools.py": TOOLS},
        "v1-app/bot.py",
        "root_agent",
    ),
    "src": (
        package("src/acme/desk", adk(tools="from acme.desk.tools import ALL")),
        "src/acme/desk/agent.py",
        "root_agent",
    ),
    "sub-agent in another file": (
        {
            "main.py": adk("front", f"{TOOLS}\nfrom money import billing", more=", sub_agents=[billing]"),
            "money.py": SUB,
        },
        "main.py",
        "front",
    ),
    "workflow, with async set-up": (
        {
            "bot.py": adk("step", TOOLS).replace("'desk'", "'step'")
            + "import asyncio\nfrom google.adk import Workflow\nasyncio.run(asyncio.sleep(0))\n"
            + "flow = Workflow(name='desk', edges=[('START', step)])"
        },
        "bot.py",
        "flow",
    ),
    "create_agent that takes no prompt": (
        {"bot.py": adk("made", TOOLS) + "def create_agent(model='x'):\n    return made\nroot_agent = create_agent()"},
        "bot.py",
        "root_agent",
    ),
    "beside tests, a venv and a broken file": (
        {
            "bot.py": adk("support", TOOLS) + "if __name__ == '__main__':\n    support.run()",
            "tests/fake.py": SUB,
            "env/pyvenv.cfg": "",
            "env/lib/other.py": SUB,
            "old.py": "print 'hello'",
            "deploy.py": "open('deployed', 'w')",
        },
        "bot.py",
        "support",
    ),
}


@pytest.mark.parametrize(("files", "module", "variable"), LAYOUTS.values(), ids=LAYOUTS)
def test_it_finds_the_agent_and_trusts_no_tool(files, module, variable, world):
    write(files)
    before = set(Path().iterdir())
    assert [tool["name"] for tool in as_json("init")["tools"]] == THREE
    assert config() == {"app_name": "desk", "agent_module": module, "agent_variable": variable, "read_only_tools": []}
    assert set(Path().iterdir()) - before <= {Path("config.json"), Path("__pycache__")}
    assert not world.requests


def test_inside_a_package_that_imports_itself_by_name(monkeypatch):
    write(package("own_name", adk(tools="from own_name.tools import ALL")))
    monkeypatch.chdir("own_name")
    assert len(as_json("init")["tools"]) == 3


@pytest.mark.parametrize("keyword", ["instructions", "system_prompt"])
def test_a_pydantic_ai_agent_is_named_after_its_variable(keyword):
    source = f"{PYDANTIC}{TOOLS}\nsupport = pydantic_ai.Agent[None, str]('test', {keyword}=GOOD, tools=ALL)"
    write({"app/main.py": source})
    found = as_json("init", "--read-only", "search_kb, get_hours")
    assert (found["app_name"], config()["read_only_tools"]) == ("support", ["search_kb", "get_hours"])
    assert as_json("prompt", "show")["text"] == GOOD.strip()


def test_the_next_command_makes_a_first_report_and_the_writing_tool_never_runs(world):
    write(package("my_desk", "import os\nos.environ['DESK_KEY']\n" + adk()) | {"my_desk/.env": "DESK_KEY=1"})
    following = as_json("init", "--read-only", "search_kb", "--read-only", "get_hours")["next"]
    assert following == "burnish cycle --eval-only --env my_desk/.env"

    write({"config.json": json.dumps(config() | {"judge_model_id": "rules"})})
    world.replies.append({"questions": [*questions(3), "Reset my password"]})
    (result,) = as_json(*shlex.split(following)[1:])["cycles"]
    assert (result["outcome"], result["quality_before"], result["agent_runs"]) == ("evaluated", 1, 4)
    assert "reset_password" in Path(result["page"]).read_text()
    assert not world.writes


def test_on_a_terminal_it_asks_and_no_answer_means_no(monkeypatch):
    write(package("first") | package("second"))
    result = on_a_terminal(monkeypatch, "7\n2\ny\n\nn\n")
    assert "reset_password: Resets a user's password." in result.stderr
    assert (config()["agent_module"], config()["read_only_tools"]) == ("second/agent.py", ["search_kb"])


def test_breaking_off_the_questions_writes_nothing(monkeypatch):
    write(package("my_desk"))
    assert on_a_terminal(monkeypatch, "y\n").exit_code == 1
    assert not Path("config.json").exists()
    assert "list the tools that change nothing" in on_a_terminal(monkeypatch, "y\n", "--no-input").stdout


@pytest.mark.parametrize("choice", ["second", "second/agent.py", "second.agent:root_agent"])
def test_of_several_agents_it_takes_the_one_that_is_named(choice):
    write(package("first") | package("second"))
    assert "first/agent.py:root_agent, second/agent.py:root_agent" in error_of("init")
    assert as_json("init", "--agent", choice)["agent_module"] == "second/agent.py"


@pytest.mark.parametrize(
    ("file", "text", "instruction", "keys"),
    [
        ("prompt.md", GOOD, "open('my_desk/prompt.md').read().strip()", {}),
        ("prompt.py", f'"""Prompts."""\nTEXT = {GOOD!r}', "prompt.TEXT", {"prompt_variable": "TEXT"}),
    ],
)
def test_a_release_goes_to_the_file_that_the_agent_reads(file, text, instruction, keys):
    imports = "from .tools import ALL" + ("\nfrom . import prompt" if keys else "")
    write(package("my_desk", adk(tools=imports, instruction=instruction)))
    write({f"my_desk/{file}": text, "unused_copy.txt": GOOD, "new.txt": "Be brief."})
    assert as_json("init").items() >= (keys | {"prompts_path": f"my_desk/{file}"}).items()
    as_json("prompt", "set", "new.txt")
    assert "Be brief." in Path("my_desk", file).read_text()


def test_an_agent_that_code_gives_its_prompt_needs_a_first_one():
    write(
        {"bot.py": f"{ADK}def create_agent(prompt):\n    return Agent(name='d', model=Scripted(), instruction=prompt)"}
    )
    assert "pass --prompt FILE" in error_of("init")
    write({"first.txt": GOOD})
    as_json("init", "--prompt", "first.txt", "--app-name", "shop")
    assert config() == {
        "app_name": "shop",
        "agent_module": "bot.py",
        "prompts_path": "first.txt",
        "read_only_tools": [],
    }


def test_it_says_when_a_cycle_would_refuse_the_agent():
    executor = "from google.adk.code_executors import UnsafeLocalCodeExecutor"
    write({"bot.py": adk(tools=f"{executor}\nALL = []", more=", code_executor=UnsafeLocalCodeExecutor()")})
    assert "A cycle will refuse this agent. The agent 'desk' has a code executor" in burnish("init").stdout
    assert as_json("init", "--read-only", "desk", "--agent-config", "trusting.json")["obstacle"] is None


def test_it_never_overwrites():
    write(package("my_desk") | {"config.json": "the app's own"})
    assert "--agent-config FILE" in error_of("init")
    assert as_json("init", "--agent-config", "burnish.json")["next"].endswith("--agent-config burnish.json")
    assert Path("config.json").read_text() == "the app's own"


RUNS = f"{PYDANTIC}agent = pydantic_ai.Agent('test', instructions=GOOD)\n"


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("x = 1", [], "Found no ADK or Pydantic AI agent"),
        ("root_agent = (", [], "bot.py, line 1: '(' was never closed"),
        ("import absent\nroot_agent = 1", [], "bot.py, line 1): ModuleNotFoundError"),
        ("root_agent = 'text'", [], "'root_agent' in bot.py is a str"),
        (f"{RUNS}print(agent.run_sync('Hi').output)", [], "bot.py, line 4: importing this file would start a run"),
        (f"{RUNS}async def main():\n    await agent.run('Hi')\nasyncio.run(main())", [], "line 6: importing this"),
        (adk(tools=TOOLS), ["--read-only", "search"], "no tool 'search'. Its tools: search_kb, get_hours, reset_p"),
        (adk(tools=TOOLS), ["--agent", "bot.py:other"], "'other' in bot.py does not exist"),
        (adk(tools=TOOLS), ["--agent", "absent.py"], "there is no file absent.py"),
        (adk(tools=TOOLS), [".", "--agent-config", "conf/burnish.json"], "is outside the folder of conf/burnish.json"),
        (adk(tools=TOOLS), ["--example", "policy", "--read-only", "x"], "--example takes none of"),
        (adk(tools=TOOLS), ["bot.py"], "pass --agent bot.py"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(source, options, message):
    write({"bot.py": source})
    assert message in error_of("init", *options)
    assert not list(Path().rglob("*.json"))


def test_two_projects_with_one_module_name_share_a_process():
    for name in ("one", "two"):
        write({f"{name}/agent.py": adk(tools="ALL = []").replace("'desk'", repr(name))})
        assert as_json("init", name)["app_name"] == name
