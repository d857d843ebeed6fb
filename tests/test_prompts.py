import asyncio
import runpy

import pytest
from google.adk.apps import App
from google.adk.runners import InMemoryRunner
from google.genai import types
from hypothesis import given
from hypothesis import strategies as st

import burnish as library
import scripted
from burnish.core.config import CanarySettings
from burnish.gate.record import GateRecord
from burnish.release.mirror import Mirror
from burnish.release.promotion import Promoter
from burnish.wiring.project import Project
from conftest import as_json, burnish, error_of
from scripted import FLAWED, GOOD, cases

AWKWARD = (
    GOOD
    + 'Say "hi", \'bye\' or """this""". C:\\new\\table \\1 \\g<0>\n{"a": {"b": [1]}} {} ${HOME} {{"x": 1}} 日本語\\'
)


def serve_one_turn(served, state=None, session_id="s"):
    async def turn():
        agent = scripted.create_agent(served.instruction)
        runner = InMemoryRunner(app=App(name="desk", root_agent=agent, plugins=[served.plugin]))
        where = {"user_id": "u", "session_id": session_id}
        await runner.session_service.create_session(app_name="desk", state=state, **where)
        async for _ in runner.run_async(new_message=types.UserContent("Which printer?"), **where):
            pass
        return (await runner.session_service.get_session(app_name="desk", **where)).state

    return asyncio.run(turn())


@pytest.mark.parametrize("mirror", ["prompt.txt", "prompts.py"])
def test_quotes_backslashes_and_json_braces_are_tested_stored_and_served_unchanged(desk, world, mirror):
    desk.write("prompts.py", f"# Keep me.\nFIRST = {FLAWED!r}\nCURRENT_PROMPT = FIRST\nCURRENT_VERSION = 1\n")
    desk.configure(prompts_path=mirror)
    desk.use_cases(cases(12))
    desk.gate(AWKWARD, "--publish", code=0)
    tested = world.prompts[-1]

    assert tested.startswith(AWKWARD)
    assert as_json("prompt", "show")["text"] == burnish("prompt", "show").stdout == AWKWARD
    if mirror == "prompts.py":
        names = runpy.run_path(mirror)
        assert (names["CURRENT_PROMPT"], names["CURRENT_VERSION"], names["FIRST"]) == (AWKWARD, 2, FLAWED)
        assert (desk.folder / mirror).read_text().startswith("# Keep me.")
    else:
        assert (desk.folder / mirror).read_text() == AWKWARD
    world.prompts.clear()
    assert serve_one_turn(library.serve("config.json"))["prompt_version"] == "2"
    assert world.prompts == [tested, tested]


def test_variables_are_filled_alike_in_evaluation_and_serving(desk, world):
    desk.write("prompt.txt", GOOD + "Team {team}, plan {user:plan}, note {note?}, {unset}.")
    state = {"team": "{unset} \\1", "user:plan": "gold"}
    desk.configure(session_state=state)
    as_json("run", "Which printer?")
    serve_one_turn(library.serve("config.json"), state)

    assert len(set(world.prompts)) == 1
    assert "Team {unset} \\1, plan gold, note , {unset}." in world.prompts[0]


def test_a_running_agent_picks_up_a_new_version(desk, monkeypatch):
    monkeypatch.setattr("burnish.agents.serving.REFRESH_SECONDS", 0)
    served = library.serve("config.json")
    burnish("prompt", "set", desk.write("new.txt", GOOD))
    assert serve_one_turn(served, {"prompt_version": "1"})["prompt_version"] == "2"

    (desk.folder / ".burnish/prompts/history.json").write_text("broken")
    assert serve_one_turn(served)["prompt_version"] == "2"


@given(st.text(min_size=1).filter(str.strip))
def test_a_python_mirror_holds_any_text(tmp_path_factory, text):
    mirror = Mirror(tmp_path_factory.mktemp("mirror") / "prompts.py", "P", "V")
    mirror.path.write_text("é = 1; P: str = 'old'  # note\nif é:\n    V = 3\n", encoding="utf-8")
    mirror.write(text, 7)
    assert mirror.read() == (text, 7)


def test_set_diff_rollback_and_reset(desk):
    for text in (GOOD, f"{GOOD}Be kind.\n"):
        burnish("prompt", "set", desk.write("new.txt", text))

    assert "+Be kind." in as_json("prompt", "diff")["diff"]
    assert as_json("prompt", "rollback")["text"] == GOOD == (desk.folder / "prompt.txt").read_text()
    assert as_json("prompt", "set", desk.write("new.txt", "Another."))["version"] == 4
    assert as_json("prompt", "reset")["text"] == FLAWED
    listed = as_json("prompt", "versions")
    assert [(v["version"], v["parent"], v["gate"]) for v in listed["versions"]][1:] == [
        (2, 1, None),
        (3, 2, None),
        (4, 2, None),
    ]
    assert [move["action"] for move in listed["history"]] == ["start", "set", "set", "rollback", "set", "reset"]
    assert "nothing to roll back" in error_of("prompt", "rollback")
    assert "no version 9" in error_of("prompt", "show", "--version", 9)


def test_a_persons_edit_of_the_mirror_is_never_overwritten(desk):
    burnish("prompt", "set", desk.write("new.txt", GOOD))
    desk.write("prompt.txt", "My own words.")

    for command in (["cycle"], ["prompt", "rollback"], ["prompt", "reset"], ["prompt", "set", "new.txt"]):
        assert "prompt.txt has an edit" in error_of(*command)
    assert as_json("prompt", "set", "prompt.txt")["text"] == "My own words."


def approved(desk):
    desk.use_cases(cases(12))
    return GateRecord.model_validate_json(
        (desk.folder / desk.gate(GOOD, code=0)["report_dir"] / "gate.json").read_text()
    )


def promote(registry, record, author="cycle", text=GOOD, binding=None):
    return Promoter(registry, "auto", CanarySettings()).promote(text, record, binding or record.binding, author)


def test_a_gate_record_releases_only_what_it_tested(desk):
    record = approved(desk)
    registry = Project.open(desk.folder / "config.json").registry
    refused = record.model_copy(update={"outcome": "blocked"})
    other_judge = record.binding.model_copy(update={"judge": "another"})

    for text, gate, binding in [(GOOD + " ", record, None), (GOOD, refused, None), (GOOD, record, other_judge)]:
        promotion = promote(registry, gate, text=text, binding=binding)
        assert (promotion.outcome, promotion.version) == ("blocked", None)
        assert "did not approve" in promotion.reasons[0]
    registry.set("A person got here first.", "person")
    assert "went live while" in promote(registry, record).reasons[0]
    assert registry.live().author == "person"


def test_neither_a_late_retry_nor_a_new_cycle_undoes_a_rollback(desk):
    record, registry = approved(desk), Project.open(desk.folder / "config.json").registry
    promote(registry, record, "cycle 1")
    registry.rollback("person")

    late = promote(registry, record, "cycle 1")
    assert (late.outcome, late.version) == ("promoted", 2)
    assert "has since been replaced" in late.reasons[0]
    assert "rolled back or rejected" in promote(registry, record, "cycle 2").reasons[0]
    assert registry.live().version == 1


def test_two_tries_of_one_release_at_once_make_one_version(desk, monkeypatch):
    record = approved(desk)
    first, second = (Project.open(desk.folder / "config.json") for _ in range(2))
    swap = first.store.swap

    def overtaken(key, *arguments):
        if key.endswith("history.json"):
            promote(second.registry, record)
        return swap(key, *arguments)

    monkeypatch.setattr(first.store, "swap", overtaken)
    assert promote(first.registry, record).version == 2
    assert [move.version for move in first.registry.history().moves] == [1, 2]
    assert len(first.store.names("prompts/versions")) == 2


def test_sync_restores_a_missing_or_older_mirror_but_not_an_edited_one(desk):
    burnish("prompt", "set", desk.write("new.txt", GOOD))
    (desk.folder / "prompt.txt").unlink()
    assert as_json("prompt", "sync")["text"] == (desk.folder / "prompt.txt").read_text() == GOOD
    desk.write("prompt.txt", FLAWED)
    assert as_json("prompt", "sync")["text"] == (desk.folder / "prompt.txt").read_text() == GOOD
    desk.write("prompt.txt", "My own words.")
    assert "prompt.txt has an edit" in error_of("prompt", "sync")


def test_set_needs_exactly_one_source(desk):
    assert "either a file or --from-vertex" in error_of("prompt", "set")
    assert "either a file or --from-vertex" in error_of("prompt", "set", "prompt.txt", "--from-vertex")
    assert "prompt_storage" in error_of("prompt", "set", "--from-vertex")


def test_a_store_from_a_newer_release_is_named(desk):
    desk.state()
    desk.write(".burnish/prompts/history.json", {"format": 3, "entries": []})
    assert "a newer Burnish wrote this" in error_of("prompt", "show")
