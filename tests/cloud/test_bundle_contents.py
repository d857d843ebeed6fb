"""Keys and logs stay out of a bundle, whatever they are called, and the agent's data stays in."""

import gzip
import io
import json
import random
import sqlite3
import string
import tarfile
import zipfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from burnish.cloud.bundle_files import agent_files
from burnish.core.config import load_config
from burnish.core.errors import InputError
from burnish.core.session import Session
from burnish.scoring.label_file import read_labels
from burnish.scoring.label_matching import with_labels
from burnish.wiring.project import Project
from cloud.test_bundle import BUNDLE, CONFIG, configure, index, write  # noqa: F401
from conftest import as_json, burnish

# In pieces, so that no scanner takes this file for a leak.
OPENAI = "sk-" + "proj-Ab1_" * 5
GOOGLE = "AIza" + "Sy0_b" * 7
RANDOM = "9f8e7d6c" + "5b4a3f2e" * 3
LETTERS = "XkfLpQwZrTnVbYmC" + "dHsJaQwErTyUiOpA"
SESSION = {"session_id": "s", "turns": [{"user": "I am Maria Kowalski", "answer": "Hello."}]}
CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]


@pytest.fixture(autouse=True)
def shop(isolated):
    configure()
    write({"agent.py": "root_agent = None"})


def left_out():
    return agent_files(load_config(CONFIG), CONFIG)[1]


def zipped(name, text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, text)
    return buffer.getvalue()


def table(path, columns):
    with sqlite3.connect(f"shop/{path}.db") as database:
        database.execute(f"create table rows ({', '.join(columns)})")
    pyarrow.parquet.write_table(pyarrow.table({column: ["x"] for column in columns}), f"shop/{path}.parquet")


KEYS = {
    "notes.md": f"Use {OPENAI} for now.",
    "settings.yaml": f"crm:\n  api_key: {RANDOM}\n",
    "db.ini": "[db]\npassword = swordfish\n",
    "app.json": json.dumps({"maps": GOOGLE}),
    "crm.json": json.dumps({"auth": {"clientSecret": RANDOM}}),
    "run.sh": f"export CRM_TOKEN={RANDOM}\n",
    "db.toml": 'url = "postgres://app:s3cret@db/shop"',
    "shop-1a2b.json": json.dumps({"scopes": {"a": 1}, "type": "service_account"}),
    "api_key.txt": f"{RANDOM}\n",
    "apikey": LETTERS,
    "api_keys.json": json.dumps({"openai": RANDOM}),
    "keys.yaml": f"- name: crm\n  value: {LETTERS}\n",
    "mistral": f"\ufeff{LETTERS}7\r\n",
    "db-password.txt": "swordfish\n",
    "grok.md": f"Use xai-{LETTERS}29{LETTERS} for now.",
    "search.md": f"Use `tvly-dev-{LETTERS}`.",
    "env.txt": f"MISTRAL_API_KEY={LETTERS}\n",
    "lower.txt": f"MISTRAL_API_KEY={LETTERS.lower()}\n",
    "fetch.txt": "curl -u app:s3cret https://crm.test",
    "link.txt": f"https://crm.test/a?sig={RANDOM}",
    "late.txt": "word\n" * 120_000 + OPENAI,
}
LOGS = {
    "monday.jsonl": json.dumps(SESSION),
    "a.json": json.dumps([{"messages": CHAT}], indent=2),
    "b.csv": "Conversation ID;Time;Message\n1;10:00;Hi\n",
    "c.txt": "2026-01-05 10:00:01,120 INFO asked: Hi\n2026-01-05 10:00:02,004 INFO answered: Hello\n",
    "d.md": "**User:** Hi\n\n**Assistant:** Hello.\n",
    "e.json": json.dumps({"resourceSpans": []}),
    "f.json": json.dumps({"eval_set_id": "shop_golden", "eval_cases": []}),
    "g.yaml": "- session_id: s\n  question: Hi\n",
    "h.html": "<title>Run · Burnish</title>",
    "i.jsonl": '{"user":"I am Maria Kowalski","assistant":"hi"}\n',
    "j.jsonl": json.dumps({"ts": "2026-01-02T10:00:00Z", "user_id": "u1", "input": "I am Maria", "output": "hi"}),
    "k.csv": "date,customer,question,answer\n2026-01-02,Maria Kowalski,where is my order,shipped\n",
    "l.csv": "user_id,created_at,message\nu1,2026-01-02,I am Maria\n",
    "m.txt": "Customer: Where is my order?\nAgent: Shipped.\n",
    "n.txt": "Customer: Bestellung fehlt\nAgent: Name\nCustomer: Maria Kowalski\n",
    "o.csv": "user,assistant\nI am Maria,hi\n",
    "support_chats.csv": "wer,was\nMaria,Hallo\n",
    "server.log.1": "Hi",
    "logs/today": "Hi",
    "rows.jsonl": (Path(__file__).parents[1] / "data/plugin_rows.jsonl").read_text(),
}
DATA = {
    "faq.csv": "question,answer\nHow do I reset my password?,Use the portal.\n",
    "faq.md": "Password: must be 12 characters.\nSet `api_key: YOUR_API_KEY`, or send `Bearer <token>`.\n",
    "orders.json": json.dumps([{"order_id": "W1", "user_id": "u1", "created_at": "2026-01-05", "sort_key": RANDOM}]),
    "orders.csv": "order_id,customer_id,created_at,status,message\nA1,C1,2026-01-01,shipped,left at door\n",
    "glossary.md": "# Help\nCustomer: a person who buys.\nAgent: a member of staff.\n",
    "guide.md": "Take the form from user records, and the stamp from agent desks.\n",
    "dated_faq.csv": "date,question,answer\n2026-01-02,Do you ship abroad?,Yes.\n",
    "REVISION": RANDOM,
    "keywords.txt": f"refund\n{RANDOM}\n",
    "reset-password.md": f"Open https://shop.test/help/{RANDOM} and follow the internationalization steps.\n",
    "names.yaml": f"api_key: mistralApiKeyFromVault\ntoken: AuthenticationRequired\nintegrity: sha512-{LETTERS}\n",
    "ids.txt": f"order_{RANDOM}\ntest_RefundIsRefusedAfterThirtyDaysInRegion2\n",
    "prices.csv": "timestamp,price\n2026-01-05 10:00,3\n2026-01-05 11:00,4\n",
    "tools.json": json.dumps({"properties": {"session_id": {"type": "string"}, "message": {"type": "string"}}}),
    "settings.yaml": "api_key: ${CRM_KEY}\npassword: DB_PASSWORD\nsecret: projects/1/secrets/crm2\ntoken: 4096000\n",
    "labels.json": json.dumps({"password": "Kennwort"}),
    "logs/parse.py": "",
    "tools.py": (
        "key = os.environ['CRM_API_KEY']\nconnect(password=password, token=settings.token2)\n"
        "API_KEY = read_key2\nfields = ['password', 'username']\nurl = f'postgres://app:{password}@db'\n"
        f"DEMO_TOKEN = '{RANDOM}'  # pragma: allowlist secret\n"
    ),
}


@pytest.mark.parametrize(("name", "text"), KEYS.items(), ids=KEYS)
def test_a_file_that_holds_a_key_is_left_out(name, text):
    write({name: text})
    assert left_out()[name].startswith("holds a key")


@pytest.mark.parametrize(("name", "text"), LOGS.items(), ids=LOGS)
def test_a_log_is_left_out(name, text):
    write({name: text})
    # The code may open any file, so only the name or the content keeps this one behind.
    write({"agent.py": "files = list(HERE.iterdir())"})
    assert list(left_out()) == [name]


def test_the_agents_data_ships():
    write(DATA | {"agent.py": "files = list(HERE.iterdir())"})
    table("stock", ["item", "question", "answer"])
    Path("shop/manual.docx").write_bytes(zipped("word/document.xml", "<w:t>Returns take 30 days.</w:t>"))
    assert left_out() == {}


def test_packing_or_encoding_hides_nothing():
    line = json.dumps(SESSION)
    write({"monday.jsonl": line}, ".")
    with tarfile.open("shop/a.tar.xz", "w:xz") as archive:
        archive.add("monday.jsonl")
    packed = {
        "b.bin": gzip.compress(line.encode()),
        "c.zip": zipped("notes.txt", OPENAI),
        "d.xlsx": zipped("xl/sharedStrings.xml", "<si><t>Session ID</t></si><si><t>Message</t></si>"),
        "e.txt": line.encode("utf-16"),
        "f.zst": b"\x28\xb5\x2f\xfd...",
        "g.gz": gzip.compress(b"x")[:12],
    }
    for name, data in packed.items():
        Path("shop", name).write_bytes(data)
    table("h", ["session_id", "content"])
    write({"old/privacy/key.json": "{}", "agent.py": "files = list(HERE.iterdir())"})
    assert set(left_out()) == {"a.tar.xz", *packed, "h.db", "h.parquet", "old"}


@pytest.mark.parametrize(
    "line",
    [
        f"client = OpenAI(api_key='{OPENAI}')",
        f"WEATHER_KEY: str = '{RANDOM}'",
        f"token = os.getenv('CRM_TOKEN', '{RANDOM}')",
        f"os.environ['CRM_API_KEY'] = '{RANDOM}'",
        "connect(user='app', password='swordfish')",
    ],
)
def test_a_key_in_code_stops_the_bundle_without_being_shown(line):
    write({"tools.py": f"import os\n{line}\n"})
    with pytest.raises(InputError, match=r"tools\.py holds a key or a password on line 2") as raised:
        left_out()
    assert not any(key in str(raised.value) for key in (OPENAI, RANDOM, "swordfish"))


def test_random_keys_are_found_on_any_line_of_a_data_file():
    chance = random.Random(0)
    forms = [("MISTRAL_API_KEY={}", 32), ("xai-{}", 80), ("a pplx-{}.", 48), ("ghp_{}", 36), ("Bearer {}", 40)]
    lines = {}
    for number, (form, length) in enumerate(forms * 20):
        alphabet = string.ascii_letters + string.digits * (number % 2)
        lines[f"{number}.txt"] = line = chance.randrange(1, 30)
        key = form.format("".join(chance.choices(alphabet, k=length)))
        write({f"{number}.txt": "İ,ß,2026-01-05\n" * (line - 1) + f"{key}\nend"})
    assert left_out() == {name: f"holds a key or a password on line {line}" for name, line in lines.items()}


def test_so_does_a_key_in_the_config_or_in_a_file_that_it_names():
    configure(session_state={"crm_api_key": RANDOM})
    with pytest.raises(InputError, match=r"config\.json holds a key"):
        left_out()
    configure(prompts_path="prompt.txt")
    write({"prompt.txt": f"Call the API with {OPENAI}."})
    with pytest.raises(InputError, match=r"prompt\.txt holds a key"):
        left_out()


def test_examples_that_the_code_reads_ship_and_the_owner_decides_on_a_log_that_it_names():
    write({"examples.json": CHAT, "agent.py": "shots = json.loads((HERE / 'examples.json').read_text())"})
    assert left_out() == {}
    for mode, content in (("a", CHAT), ("w", CHAT), ("r", SESSION)):
        write({"agent.py": f"open('examples.json', {mode!r})", "examples.json": content})
        with pytest.raises(InputError, match=r"code names it.*!examples\.json"):
            left_out()
    write({".gcloudignore": "!examples.json\n!shop-1a2b.json\n", "shop-1a2b.json": {"type": "service_account"}})
    assert set(left_out()) == {".gcloudignore", "shop-1a2b.json"}


def test_the_command_says_what_it_left_out_and_ships_labels_redacted(index):  # noqa: F811
    labelled = SESSION | {"label": {"usefulness": "meaningful"}}
    configure(labels_path="labels.jsonl")
    other = {"session_id": "t", "turns": [{"user": "An unlabelled question", "answer": "Yes."}]}
    write({"labels.jsonl": f"{json.dumps(labelled)}\n{json.dumps(other)}\n", "monday.jsonl": SESSION})
    assert as_json(*BUNDLE)["left_out"] == {"monday.jsonl": "looks like a log, or an export of one"}
    assert "Left out monday.jsonl: it looks like a log" in burnish(*BUNDLE).output

    shipped = Path("out/project/labels.jsonl")
    assert not any(text in shipped.read_text() for text in ("Kowalski", "unlabelled"))
    store = Project.open(CONFIG).redactor
    (session,) = with_labels([store.session(Session(**SESSION))], list(map(store.session, read_labels(shipped))))
    assert session.label.usefulness == "meaningful"
