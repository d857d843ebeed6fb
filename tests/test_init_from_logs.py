"""`burnish init --from`: from logs alone to a released repair."""

import json
import random
import re
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from test_hosted_models import OpenAi, server  # noqa: F401
from test_init import config, on_a_terminal

from burnish.cli.scaffold.logged_model import model_id_of
from burnish.core.errors import InputError
from burnish.core.session import Session, Turn
from burnish.cycle.input import redacted_sessions
from burnish.cycle.logged_prompt import logged_prompt
from burnish.models.resolve import resolve_model
from burnish.template import fill, match, values_in
from burnish.wiring.project import Project
from conftest import as_json, burnish, error_of
from judging import grade
from orders import FLAW, FLAWED, SCHEMAS, transcript

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
PEOPLE = ["Anna Schmidt", "Carlos Mendoza", "Priya Patel", "Zqhel Vorrtax", "Dr. John Smith", "Mei Chen", "Omar Haddad"]
RULES = 'Look an order up before you answer.\nReply as {"status": "done"}, and keep {braces} as they are.\n'
TEMPLATE = f"Today is {{date}}. You are talking to {{person_name}}.\n{FLAWED}"


def person(number):
    return PEOPLE[number % len(PEOPLE)]


def moment(number):
    return START + timedelta(hours=7 * number)


def values(number):
    return {"date": f"{moment(number):%A, %B %d, %Y}", "person_name": person(number)}


def log(numbers=range(24), prompt=TEMPLATE, name="logs.jsonl", **fields):
    fields = {"model": "gpt-4o-2024-08-06", "tools": SCHEMAS} | fields
    records = (
        transcript(number, prompt=prompt and fill(prompt, values(number)), timestamp=moment(number).isoformat())
        | {key: value(number) if callable(value) else value for key, value in fields.items()}
        for number in numbers
    )
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def recovered(prompts, dated=True, user=lambda number: None):
    sessions = [
        Session(
            session_id=str(number),
            turns=[Turn(user="Hi")],
            instruction=prompt,
            started_at=moment(number) if dated else None,
            user_id=user(number),
        )
        for number, prompt in enumerate(prompts)
    ]
    found = logged_prompt(sessions, "Name a file.")
    return found.text, len(found.sessions)


def files():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def play(body):
    """The agent, the judge and the analyst, as one model behind OpenAI's API."""
    request, api = json.loads(body), OpenAi()
    system, *said = request["messages"]
    if "response_format" not in request:
        if not (order := next(iter(re.findall(r"A\d+", said[0]["content"])), None)):
            return api.text("I can't help with that.")
        if len(said) == 1:
            return api.call("get_order", {"order": order})
        if not any(each.get("content") == "Yes" for each in said):
            return api.text("Shall I cancel it?")
        return api.call("cancel_order", {"order": order, "refund": "voucher" if FLAW in system["content"] else "card"})
    keys = request["response_format"]["json_schema"]["schema"]["properties"]
    document = json.JSONDecoder().raw_decode(said[0]["content"])[0]
    if "task" in keys:
        wrong = [each["step"] for each in document["conversation"] if "voucher" in each.get("call", "")]
        return api.text(json.dumps(grade(task=not wrong, step=next(iter(wrong), None))))
    if "sentences" in keys:
        lines = (line.split(": ", 1) for line in document["prompt"])
        flawed = [int(number) for number, text in lines if text == FLAW]
        found = [{"reason": "", "number": number, "finding": "tools_contradict_it"} for number in flawed]
        return api.text(json.dumps({"sentences": found}))
    return api.text(json.dumps({"problems": [], "questions": [], "prompt": document.get("current_prompt")}))


def follow(output):
    """Runs the next command as it is printed."""
    result = burnish(*shlex.split(re.search(r"(?m)^Next: burnish (.*)", output)[1]))
    assert result.exit_code == 0, result.output
    return result.stdout


def test_three_commands_lead_from_logs_to_a_repair_in_the_prompts_file(server):  # noqa: F811
    server.replies = [play]
    Path("my bot").mkdir()
    Path("my bot/.env").write_text("".join(f"{key}={value}\n" for key, value in OpenAi.environment(server.url).items()))
    started = burnish(
        "init", "my bot", "--from", log(range(18), name="my logs.jsonl"), "--read-only", "get_order"
    ).stdout
    assert (Path("my bot/prompt.txt").read_text(), server.requests) == (TEMPLATE, [])

    explained = follow(started)
    assert FLAW in explained
    follow(explained)
    repaired = Path("my bot/prompt.txt").read_text()
    assert repaired.strip() == TEMPLATE.replace(FLAW, "").strip()

    # Later logs have the released prompt, and the gate reruns the steps of both.
    later = log(range(24, 30), f"{repaired.strip()}\n")
    Path("my bot/config.json").write_text(json.dumps(config("my bot/config.json") | {"gate_repeats": 1}))
    options = ["--agent-config", "my bot/config.json"]
    as_json("cycle", "--from", later, *options)
    Path("edit.txt").write_text(f"{repaired}Be brief.")
    as_json("gate", "edit.txt", "--no-worse", *options)

    names = {}
    for request in (json.loads(body) for _, body in server.requests if "response_format" not in body):
        system, asked = (each["content"] for each in request["messages"][:2])
        date, name = re.match(r"Today is (.*)\. You are talking to (.*)\.\n", system).groups()
        if not (order := re.search(r"A(\d+)", asked)):
            assert name == "the user"
            continue
        number = int(order[1])
        assert (date, "[NAME_" in name) == (values(number)["date"], True)
        names[number] = name
    assert max(names) >= 24
    assert len(set(names.values())) == len({(name, person(number)) for number, name in names.items()}) > 3
    kept = [str(content) for name, content in files().items() if name.startswith("my bot")]
    everything = " ".join([*kept, *(body for _, body in server.requests)])
    assert [name for name in PEOPLE if name.split()[-1] in everything] == []


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("Today is {date}.", lambda n: {"date": f"{moment(n):%B} {moment(n).day}, 2026"}),
        ("It is {date}.", lambda n: {"date": f"{moment(n):%A %d %B}"}),
        ("{person_name} is here.", lambda n: {"person_name": person(n)}),
        ("Fly them to {value}.", lambda n: {"value": ["Paris", "Oslo", "Tokyo", "Lima"][n % 4]}),
        ("Now: {date}", lambda n: {"date": moment(n).isoformat()}),
        ("Heute ist der {date}.", lambda n: {"date": f"{moment(n):%d.%m.%Y}"}),
        ("Greet {person_name}. Thank {person_name} at the end.", lambda n: {"person_name": person(n)}),
        ("Their address is {email}.", lambda n: {"email": f"user{n}@example.com"}),
        ("Loyalty tier: {loyalty_tier}", lambda n: {"loyalty_tier": ["gold", "silver"][n % 2]}),
        ("Balance: {balance}", lambda n: {"balance": f"${n}.50"}),
        ('The account is {"id": {id}', lambda n: {"id": f"{1000 + n}}}"}),
        ("Fill {date} in. It is {other_date}.", lambda n: {"other_date": f"{moment(n):%Y-%m-%d}"}),
        ("订单号是{value}，请用中文回答。", lambda n: {"value": f"B{n}"}),
        (
            "<context>\n{context}\n</context>",
            lambda n: {"context": " ".join(random.Random(n).choices(f"{RULES} the a of.\n".split(" "), k=80)).strip()},
        ),
    ],
)
@pytest.mark.parametrize("place", ["{}\n" + RULES, RULES + "{}"], ids=["first", "last"])
def test_a_filled_in_value_becomes_a_variable(template, filled, place):
    template = place.replace("{}", template)
    assert recovered([fill(template, filled(number)) for number in range(30)]) == (template, 30)


OLD, NEW = (f"{RULES}You are talking to {{person_name}}. Refund in {days} days." for days in (30, 60))


@pytest.mark.parametrize(
    ("versions", "dated", "expected"),
    [
        ([OLD] * 400 + [NEW] * 8, True, NEW),
        ([OLD] * 40 + [NEW] * 8, False, OLD),
        ([OLD] * 40 + [NEW], True, OLD),
        ([OLD] * 10 + [NEW] * 30 + [OLD] * 8, True, OLD),
        ([OLD, OLD, OLD, NEW] * 10, True, OLD),
        ([OLD] * 20 + [f"Be kind. {OLD}"] * 10, True, f"Be kind. {OLD}"),
        ([OLD.replace("You are talking to", "Assist")] * 20 + [OLD] * 10, True, OLD),
        ([OLD, "Summarize the conversation in one line.", OLD] * 10, True, OLD),
    ],
    ids=["release", "undated", "one try", "rollback", "canary", "added", "reworded", "another agent"],
)
def test_of_several_versions_it_takes_the_one_in_use(versions, dated, expected):
    prompts = [fill(version, values(number)) for number, version in enumerate(versions)]
    assert recovered(prompts, dated) == (expected, versions.count(expected))


@pytest.mark.parametrize("users", [3, 40])
def test_one_busy_users_own_text_is_not_the_newest_version(users):
    prompts = [RULES] * 40 + [f"{RULES}What you remember: the customer is going through a divorce."] * 9
    assert recovered(prompts, user=lambda number: f"u{number % users if number < 40 else 99}") == (RULES, 40)


@pytest.mark.parametrize("edit", [("December 24, 2026", "December 31, 2026"), ("17:00", "18:00")])
def test_a_deadline_that_the_owner_changed_is_a_version(edit):
    old, new = (f"{RULES}The sale ends {each} for all." for each in edit)
    assert recovered([old] * 30 + [new] * 30) == (new, 30)


def test_a_conversation_with_a_copy_of_the_prompt_for_each_turn_gives_one():
    template = f"It is {{date}}.\n\n{RULES}"
    copies = [[fill(template, {"date": f"2026-03-02 {n}:{t}0"}) for t in range(1 + n % 3)] for n in range(20)]
    assert recovered(["\n\n".join(each) for each in copies]) == (template, 20)


def test_a_date_that_all_share_is_a_variable_only_if_it_is_the_day_of_the_logs():
    assert recovered([f"{RULES}Today is 2026-03-02."] * 3)[0] == f"{RULES}Today is {{date}}."
    assert recovered([f"{RULES}Today is 2024-05-15."] * 3)[0] == f"{RULES}Today is 2024-05-15."


def test_a_value_stays_a_variable_in_a_version_that_has_served_one_user_on_one_day():
    newer = TEMPLATE.replace(FLAW, "Be kind.")
    prompts = [fill(TEMPLATE, values(number)) for number in range(30)] + [fill(newer, values(3))] * 8
    assert recovered(prompts) == (newer, 8)


@pytest.mark.parametrize(
    "edits",
    [
        ["Call search_kb first.", "Call find_article first."],
        ["Send them to Billing.", "Send them to Accounts."],
        ["Mind the gap.\n" * count for count in range(12)],
    ],
)
def test_what_releases_changed_for_all_users_is_no_variable(edits):
    assert recovered([RULES + edit for edit in edits for _ in range(8)], user=str) == (RULES + edits[-1], 8)


def test_an_agent_with_code_gets_the_texts_that_its_log_has_no_state_for(desk):
    desk.write("prompt.txt", prompt := "Help {name} of {city}, who has {points} points.")
    desk.configure(session_state={"name": "the user", "city": "unknown", "points": 0})
    logged = fill(prompt, {"name": "M", "city": "Oslo", "points": 7})
    session = Session(session_id="1", turns=[Turn(user="Hi")], instruction=logged, state={"name": ["M"]})
    (project := Project.open(Path("config.json"))).registry.live()
    assert redacted_sessions(project, [session]).sessions[0].state == {"name": ["M"], "city": "Oslo"}


def test_what_each_user_has_of_their_own_is_no_version():
    notes = ["is allergic to nuts"] * 10 + ["owes us money"] * 10
    found, _ = recovered([f"{RULES}This user {note}." for note in notes], user=lambda number: str(number // 10))
    assert found == f"{RULES}This user {{value}}."


def test_prompts_that_differ_everywhere_are_described():
    prompts = [RULES + "".join(f"Field number {n} holds {n * number}.\n" for n in range(1, 40)) for number in range(20)]
    with pytest.raises(InputError, match=r"differ after .*Field number 1 holds.* and in 36 more places"):
        recovered(prompts)


def test_values_are_found_in_any_version_and_in_an_edit_that_burnish_has_not_seen():
    first, second = "Name: {name}\nBe kind.", "Name: {name}\nBe brief.\nBe kind."
    assert values_in(fill(second, {"name": "J. Doe"}), [first, second]) == {"name": "J. Doe"}
    assert match("{intro}\nBe kind.\n{notes}", "Be kind.") == {"intro": "", "notes": ""}
    edited = "Hello. Today is May 4, 2026. You are talking to Mei Chen. Hurry."
    assert values_in(edited, [TEMPLATE]) == {"date": "May 4, 2026", "person_name": "Mei Chen"}
    assert (match(first, "Something else."), values_in("Something else.", [first])) == (None, {})


def test_the_config_has_no_users_value_and_keeps_the_prompts_own_braces():
    prompt = f"{TEMPLATE}{RULES}Write {{size?}} for an optional field."
    source = log(prompt=prompt.replace("{size?}", "<size>"))
    Path(source).write_text(Path(source).read_text().replace("<size>", "{size?}"))
    as_json("init", "--from", source)
    state = config()["session_state"]
    assert (Path("prompt.txt").read_text(), state["person_name"]) == (prompt, "the user")
    assert fill(prompt, state).endswith(f"{RULES}Write {{size?}} for an optional field.")


@pytest.mark.parametrize(
    ("logged", "model_id"),
    [
        ("gpt-4o-2024-08-06", "openai/gpt-4o-2024-08-06"),
        ("openai:gpt-4o", "openai/gpt-4o"),
        ("o3-mini", "openai/o3-mini"),
        ("ft:gpt-4o-mini:acme::x1", "openai/ft:gpt-4o-mini:acme::x1"),
        ("claude-sonnet-4-5", "anthropic/claude-sonnet-4-5"),
        ("claude-sonnet-4@20250514", "vertex_ai/claude-sonnet-4@20250514"),
        ("us.anthropic.claude-sonnet-4-v1:0", "bedrock/us.anthropic.claude-sonnet-4-v1:0"),
        ("azure_openai:gpt-4o", "azure/gpt-4o"),
        ("models/gemini-3.5-flash", "gemini-3.5-flash"),
        ("google_genai:gemini-3.5-flash", "gemini-3.5-flash"),
        ("llama3:8b", None),
        ("local/someone/weights", None),
    ],
)
def test_a_logged_model_becomes_one_that_resolves(logged, model_id):
    assert model_id_of(logged) == model_id
    assert not model_id or resolve_model(model_id).model == model_id


def test_it_says_what_it_chose_and_what_is_lacking():
    log(range(8), "You book rooms.", "rooms.jsonl", agent="rooms", model="claude-sonnet-4-5")
    source = log(agent="orders", tools=None, model=lambda number: "gpt-4o" if number > 15 else "gpt-4")
    said = burnish("init", "--from", source, "--from", "rooms.jsonl").stdout
    assert [config()[key] for key in ("app_name", "model_id", "read_only_tools")] == ["orders", "openai/gpt-4o", []]
    for words in ("takes 'rooms'", "OPENAI_API_KEY", "also name 'gpt-4'", "lack the schemas", "taken for a write"):
        assert words in said

    other = as_json("init", "rooms", "--from", ".", "--app-name", "rooms", "--model", "gemini-3.5-flash")
    assert (other["model_id"], Path("rooms/prompt.txt").read_text()) == ("gemini-3.5-flash", "You book rooms.")


def test_it_says_when_a_variable_holds_most_of_the_prompt():
    texts = (" ".join(random.Random(number).choices(RULES.split(), k=60)) for number in range(20))
    prompts = [f"Answer from these documents, and from nothing else.\n{text}" for text in texts]
    Path("rag.jsonl").write_text("\n".join(json.dumps(transcript(0, prompt=each, id=each)) for each in prompts))
    assert "holds most of a logged prompt" in burnish("init", "rag", "--from", "rag.jsonl", "--model", "gpt-4o").stdout


def test_a_log_of_requests_whose_prompt_has_the_time_gives_one_template():
    template, records = f"It is {{date}}.\n{FLAWED}", []
    for number in range(6):
        for minute, end in ((10, 4), (20, 8)):
            prompt = fill(template, {"date": f"2026-03-0{number + 1} 09:{minute}"})
            *asked, reply = transcript(number, prompt=prompt)["messages"][: end + 1]
            response = OpenAi.reply(reply) | {"id": f"r{number}{minute}", "created": 1772440000 + number * 99 + minute}
            records.append({"request": {"model": "gpt-4o", "messages": asked}, "response": response})
    Path("requests.jsonl").write_text("\n".join(map(json.dumps, records)))
    as_json("init", "--from", "requests.jsonl", "--model", "gpt-4o")
    assert Path("prompt.txt").read_text() == template


def test_on_a_terminal_it_asks_which_tools_only_read(monkeypatch):
    source = log()
    assert on_a_terminal(monkeypatch, "n\n", "--from", source).exit_code == 1
    assert list(files()) == [source]
    on_a_terminal(monkeypatch, "\ny\n", "--from", source)
    assert config()["read_only_tools"] == ["get_order"]


@pytest.mark.parametrize("logged", [TEMPLATE, None])
def test_the_owners_file_stays_the_prompts_home(logged):
    Path("system.md").write_text(TEMPLATE)
    found = as_json("init", "bot", "--from", log(prompt=logged), "--prompt", "system.md")
    assert ("session_state" in found, "show no value for {date}" in str(found["notes"])) == (bool(logged), not logged)

    Path("edit.txt").write_text(f"{TEMPLATE}Be brief.")
    as_json("prompt", "set", "edit.txt", "--agent-config", "bot/config.json")
    assert (Path("system.md").read_text(), Path("bot/prompt.txt").exists()) == (f"{TEMPLATE}Be brief.", False)


@pytest.mark.parametrize(
    ("signals", "outcome"),
    [
        ({"reward": 1, "latency": 3}, "reward"),
        ({"user_feedback": "thumbs_down"}, "user_feedback"),
        ({"feedback": 4}, None),
        ({"toxicity": 0}, None),
        ({"reward": 1, "resolved": False}, None),
    ],
)
def test_only_an_unambiguous_outcome_is_set(signals, outcome):
    found = as_json("init", "--from", log(range(3), signals=signals))
    assert (config().get("outcome_signal"), "outcome_signal" in found["notes"][-1]) == (outcome, True)


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"prompt": None, "model": None}, [], "--prompt FILE. The logs do not name the model"),
        ({"model": "llama3:8b"}, [], "'llama3:8b', but not who serves it"),
        ({}, ["--model", "nonesuch"], "Unknown model 'nonesuch'"),
        ({}, ["--read-only", "get_ordr"], "no tool 'get_ordr'"),
        ({}, ["--prompt", "missing.txt"], "missing.txt"),
        ({"agent": "orders"}, ["--app-name", "rooms"], "The sessions are from: orders"),
        ({"prompt": "You are talking to Anna Schmidt.", "user_id": "u1"}, [], "personal detail (name)"),
        ({}, ["--agent", "agent.py"], "--from reads no code"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(fields, options, message):
    source = log(**fields)
    assert message in error_of("init", "new/bot", "--from", source, *options)
    assert list(files()) == [source]


@pytest.mark.parametrize("taken", ["config.json", "prompt.txt", ".burnish"])
def test_it_overwrites_nothing(taken):
    Path(taken).write_text("mine")
    source, before = log(), files()
    assert taken in error_of("init", "--from", source)
    assert files() == before


def test_a_config_that_cannot_be_written_leaves_no_prompt_behind(monkeypatch):
    def full(path, settings):
        raise OSError(28, "No space left on device", str(path))

    monkeypatch.setattr("burnish.cli.scaffold.from_logs.write_config", full)
    assert "No space left" in error_of("init", "new/bot", "--from", source := log())
    assert list(files()) == [source]
