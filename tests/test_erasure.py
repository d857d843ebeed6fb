import json

from filelock import FileLock

from burnish.cases.golden_set import GoldenVersion
from burnish.cases.mining import Mined
from burnish.core.session import Session
from burnish.core.store import FolderStore
from burnish.cycle.checkpoint import Progress
from burnish.cycle.records import CycleResult, Sessions
from burnish.gate.record import GateRecord
from burnish.optimize.diagnosis import Diagnosis
from burnish.optimize.teacher import Lessons
from burnish.privacy import Redactor
from burnish.privacy.footprint import Footprint
from burnish.scoring.label_file import LabelFile, default_labels
from burnish.scoring.report import QualityReport
from conftest import as_json, burnish, error_of
from judging import grade
from orders import transcript, use_orders
from scripted import NUDGE, REFUSAL, questions

LEAVER = "leaver@example.com"
RECORDS = {
    "sessions": Sessions,
    "quality": QualityReport,
    "golden": Mined,
    "teacher": Lessons,
    "gate": GateRecord,
    "result": CycleResult,
}


def write_log(desk):
    """Everything that the leaver said, or was told, has the word "quokka"."""
    others = [(f"user {n}", question, REFUSAL) for n, question in enumerate(questions(40))]
    own = [f'Is "quokka" {n} allowed\non the {topic}?' for topic in ("printer", "roof") for n in range(3)]
    own += [f"Quokka {n}: {'where is my lunch, and ' * 9}why?" for n in range(2)]
    sessions = [
        {"session_id": f"s{n}", "user_id": user, "turns": [{"user": question, "answer": answer}]}
        | ({"state": {"pet": "quokka"}} if user == LEAVER else {})
        for n, (user, question, answer) in enumerate(
            others + [(LEAVER, q, "I cannot help with a quokka.") for q in own]
        )
    ]
    return desk.write("log.jsonl", "\n".join(map(json.dumps, sessions)))


def holding(folder, word):
    files = [path for path in folder.rglob("*") if path.is_file() and word in path.read_bytes().lower()]
    return {path.relative_to(folder).as_posix() for path in files}


def test_a_user_is_erased_from_every_file_and_the_rest_still_loads(desk):
    log = write_log(desk)
    assert as_json("cycle", "--from", "log.jsonl")["cycles"][0]["outcome"] == "promoted"
    as_json("golden", "add", "Which printer?")
    desk.gate((desk.folder / "prompt.txt").read_text() + "Be brief.", "--no-worse", "--publish", code=0)
    store = FolderStore(desk.folder / ".burnish")
    store.swap(f"model_cache/{'a' * 64}.json", None, b'{"choice": "A quokka is a marsupial."}')
    store.swap("canaries/1/progress/1.json", None, Progress(results={"a": {"reason": "A quokka."}}).to_bytes())
    before = as_json("golden", "list")["cases"]
    pseudonym = next(case["user"] for case in before if "quokka" in case["question"].lower())
    found = " ".join(holding(desk.folder, b"quokka"))
    assert all(name in found for name in ("01.json", "02.json", "gates/", "teacher.json", "result.json", "run.log"))
    pages = list(desk.folder.glob("reports/*/report.html"))
    assert b"quokka" in pages[0].read_bytes() + pages[-1].read_bytes()
    logged = [Session(**json.loads(line), label={"grounding": "grounded"}) for line in log.read_text().splitlines()]
    labels = LabelFile(default_labels(desk.folder))
    labels.save([Redactor.of(store).session(session) for session in logged])

    done = as_json("golden", "remove", "--user", LEAVER)

    assert holding(desk.folder, b"quokka") == holding(desk.folder, b"leaver") == {"log.jsonl"}
    assert not holding(desk.folder, pseudonym.lower().encode())
    assert as_json("golden", "list")["cases"] == [case for case in before if case["user"] != pseudonym]
    assert all("passed the gate and went live" in page.read_text() for page in pages)
    assert (done["labels"], len(labels.sessions())) == (8, 40)
    assert "logs" in done["not_reached"][0]
    for name, kind in RECORDS.items():
        paths = list(desk.folder.rglob(f"{name}.json"))
        assert len(paths) >= 2
        assert all(kind.model_validate_json(path.read_bytes()) for path in paths)
    assert all(GoldenVersion.model_validate_json(store.read(key)) for key in store.keys("golden"))
    assert as_json("status")["cycles"]
    assert "No record names this user" in burnish("golden", "remove", "--user", LEAVER).stdout


def test_every_part_of_a_conversation_and_of_its_steps_is_erased(desk):
    use_orders(desk, has_code=False)
    desk.use_judge(lambda document: grade(reason="A quokka asked." if "uokka" in str(document) else "Fine."))
    records = [transcript(number, user_id=f"user {number}") for number in range(24)]
    for number in range(24, 30):
        said = json.dumps(transcript(number, user_id=LEAVER))
        for text in ("Let me look", "Thanks", "Shall I cancel it", "logged", "voucher\\"):
            said = said.replace(text, f"Quokka {text}")
        records.append(json.loads(said))
        # The write follows the read in one turn, which gives its step case an earlier call.
        del records[-1]["messages"][4 : 4 + 2 * (number % 2)]
    as_json("cycle", "--from", desk.write_lines("log.jsonl", records))
    found = " ".join(holding(desk.folder, b"quokka"))
    assert all(name in found for name in ("verdicts/", "diagnosis.json", "golden/", "gate.json", "report.html"))
    assert any(case.get("earlier_calls") for case in as_json("golden", "list")["cases"])

    as_json("golden", "remove", "--user", LEAVER)
    assert holding(desk.folder, b"quokka") == {"log.jsonl"}
    for name, kind in (RECORDS | {"diagnosis": Diagnosis}).items():
        assert [kind.model_validate_json(path.read_bytes()) for path in desk.folder.rglob(f"{name}.json")]


def test_an_unfinished_cycle_does_not_bring_the_user_back(desk, world):
    write_log(desk)
    world.down_when = NUDGE
    assert burnish("cycle", "--from", "log.jsonl").exit_code == 3
    assert any("/progress/" in path for path in holding(desk.folder, b"quokka"))

    as_json("golden", "remove", "--user", LEAVER)
    assert holding(desk.folder, b"quokka") == {"log.jsonl"}
    world.down_when = None
    assert as_json("cycle", "--resume")["cycles"][0]["outcome"] == "promoted"
    assert holding(desk.folder, b"quokka") == {"log.jsonl"}
    assert "[erased]" not in burnish("golden", "list").stdout


def test_erasure_waits_for_a_running_cycle_and_needs_one_target(desk):
    assert "either" in error_of("golden", "remove")
    assert "user id" in error_of("golden", "remove", "--user", " ")
    with FileLock(desk.folder / ".burnish/.cycle.lock"):
        assert "Another cycle" in error_of("golden", "remove", "--user", LEAVER)


def test_what_others_said_too_and_what_only_looks_like_a_quote_stays():
    def session(user, *said):
        return {"session_id": "same", "user_id": user, "turns": [{"user": text} for text in said]}

    record = {
        "sessions": [session("a", "Where is the printer?", "no_candidate"), session("b", "Where is the printer?")],
        "knowledge_gaps": ["Where is the printer?", "no_candidate"],
        "outcome": "no_candidate",
    }
    footprint = Footprint({"a"})
    footprint.learn_ids(record)
    footprint.learn_texts([record])
    assert footprint.without_user(record, drops_cases=False) == record | {
        "sessions": [session(None, "", ""), record["sessions"][1]],
        "knowledge_gaps": ["Where is the printer?", "[erased]"],
    }


def test_a_folder_store_lists_and_deletes_at_any_depth(tmp_path):
    store = FolderStore(tmp_path / "store")
    for key in ("c/1/y/z.json", "c/0.json", "cc/9.json"):
        store.swap(key, None, b"{}")
    (tmp_path / f"store/c/.0.json.{'f' * 32}").write_text("a write that was killed")
    assert store.keys("c") == ["c/0.json", "c/1/y/z.json"]
    store.delete("c/1/y/z.json")
    store.delete("absent")
    assert (store.names("c"), store.drop_history("c"), store.drop_history("c")) == (["0.json"], 1, 0)
