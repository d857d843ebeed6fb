import json

from burnish.core.config import CanarySettings
from burnish.release.history import Entry
from burnish.wiring.project import Project
from conftest import as_json, burnish, error_of
from scripted import questions


def asked(count):
    result = burnish("run", "--traffic-count", count, "--json")
    assert result.exit_code == 0, result.stderr
    return [json.loads(line)["turns"][0]["user"] for line in result.stdout.splitlines()]


def test_the_model_writes_traffic_from_the_tools_and_avoids_the_golden_set(desk, world):
    desk.use_cases([{"question": "Which printer?"}])
    world.replies += [{"questions": ["which printer", "A vpn?", "a VPN"]}, "junk", {"questions": ["Badge?", "Laptop?"]}]

    assert asked(2) == ["A vpn?", "Badge?"]
    assert "Finds the article on a topic" in world.requests[0].contents[0].parts[0].text


def test_a_model_that_writes_no_questions_is_an_error(desk):
    assert "--traffic FILE" in error_of("cycle")


def test_a_script_is_asked_for_more_when_it_repeats_known_questions(desk):
    desk.write(
        "traffic.py",
        "import json, sys\ncases = [{'id': 'same', 'question': f'Item {n}?'} for n in range(int(sys.argv[2]))]\n"
        "json.dump({'eval_cases': cases}, open(sys.argv[4], 'w'))",
    )
    desk.configure(traffic_generator="traffic.py")
    desk.use_cases([{"question": "Item 0?"}])
    assert asked(2) == ["Item 1?", "Item 2?"]

    desk.write("traffic.py", "raise SystemExit('no quota')")
    assert "exited with code 1: no quota" in error_of("cycle")


def test_a_pool_is_used_up_before_the_model_writes_more(desk, world):
    desk.write("pool.txt", "One?\r\n\r\nTwo?\n")
    desk.configure(traffic_pool="pool.txt")
    world.replies.append({"questions": ["Three?"]})
    assert sorted(asked(3)) == ["One?", "Three?", "Two?"]


def test_run_gives_a_canary_its_share(desk):
    registry = Project.open(desk.folder / "config.json").registry
    as_json("prompt", "set", desk.write("new.txt", "Candidate."))
    as_json("prompt", "rollback")
    registry.append(
        lambda _: [Entry(action="canary", version=2, author="test", reason="", canary=CanarySettings(share=0.5))]
    )
    desk.write("pool.txt", "\n".join(questions(30)))
    desk.configure(traffic_pool="pool.txt")

    printed = burnish("run", "--traffic-count", 30, "--json").stdout

    sessions = [json.loads(line) for line in printed.splitlines()]
    served = {(each["prompt_version"], each["instruction"].startswith("Candidate.")) for each in sessions}
    assert (len(sessions), served) == (30, {("1", False), ("2", True)})
