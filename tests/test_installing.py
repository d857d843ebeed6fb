import json
import os
import shlex
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from burnish.core.installing import install_command
from scripted import FLAWED, questions

ROOT = Path(__file__).parents[1]
PIP, UV = [sys.executable, "-m", "pip", "install"], ["uv", "pip", "install", "--python", sys.executable]
GIT = {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}


@pytest.mark.parametrize(
    ("installer", "origin", "expected"),
    [
        ("pip", {"url": "HERE/my%20clone", "dir_info": {}}, [*PIP, "HERE/my clone[parquet]"]),
        ("uv", {"url": "HERE/my%20clone", "dir_info": {"editable": True}}, [*UV, "-e", "HERE/my clone[parquet]"]),
        ("uv", {"url": "HERE/gone.whl", "archive_info": {}}, [*UV, "pyarrow>=18"]),
        ("pip", None, [*PIP, "pyarrow>=18"]),
        (
            "pip",
            {"url": "ssh://git@example.com/tools.git", "vcs_info": GIT, "subdirectory": "burnish"},
            [*PIP, "burnish[parquet] @ git+ssh://git@example.com/tools.git@abc123#subdirectory=burnish"],
        ),
    ],
)
def test_a_missing_extra_is_installed_from_where_burnish_came(installer, origin, expected, tmp_path, monkeypatch):
    (tmp_path / "my clone").mkdir()
    (tmp_path / "INSTALLER").write_text(f"{installer}\n")
    requirements = ["pyarrow>=18; extra == 'parquet'", "litellm; extra == 'litellm'", "rich"]
    (tmp_path / "METADATA").write_text("Name: burnish\n" + "".join(f"Requires-Dist: {r}\n" for r in requirements))
    if origin:
        (tmp_path / "direct_url.json").write_text(json.dumps(origin).replace("HERE", tmp_path.as_uri()))
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.Distribution.at(tmp_path))
    assert shlex.split(install_command("parquet")) == [word.replace("HERE", str(tmp_path)) for word in expected]


def run(*command, code=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, stdin=subprocess.DEVNULL)
    assert done.returncode == code, done.stderr
    return done


@pytest.mark.downloads
def test_the_wheel_alone_sets_up_an_agent_and_runs_a_cycle(tmp_path):
    uv, python, burnish = [sys.executable, "-m", "uv"], tmp_path / "env/bin/python", tmp_path / "env/bin/burnish"
    # The versions in this environment, which are already in uv's cache.
    pins = [f"{each.name}=={each.version}" for each in metadata.distributions() if each.name != "burnish"]
    Path("pins.txt").write_text("\n".join(pins))
    run(*uv, "build", "--wheel", "--out-dir", "dist", ROOT)
    run(*uv, "venv", "--python", sys.executable, "env")
    (wheel,) = tmp_path.glob("dist/*.whl")
    run(*uv, "pip", "install", "--python", python, "--constraint", "pins.txt", wheel)

    run(burnish, "init", "example", "--example", "policy")
    assert Path("example/eval/cases.json").exists()
    assert list(tmp_path.glob("env/lib/*/site-packages/burnish/shipped/samples/*.jsonl"))
    Path("logs.parquet").write_bytes(b"PAR1")
    advice = run(burnish, "sessions", "logs.parquet", code=2).stderr.partition("Run: ")[2]
    assert shlex.split(advice) == ["uv", "pip", "install", "--python", str(python), f"{wheel}[parquet]"]

    Path("own").mkdir()
    shutil.copy(ROOT / "tests/scripted.py", "own")
    Path("own/agent.py").write_text(f"import scripted\nroot_agent = scripted.create_agent({FLAWED!r})")
    run(burnish, "init", "own", "--read-only", "search_kb")
    config = Path("own/config.json")
    settings = {"judge_model_id": "rules", "scorers": ["scripted:uses_the_articles"], "gate_repeats": 1}
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    Path("asked.txt").write_text("\n".join(questions(40)))
    output = run(burnish, "cycle", "--traffic", "asked.txt", "--agent-config", config, "--json").stdout
    (result,) = json.loads(output)["cycles"]
    assert result["outcome"] == "promoted"
    assert "help desk" in Path(result["page"]).read_text()
