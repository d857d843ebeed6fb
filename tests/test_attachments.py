"""A case's attachments reach the agent, or the case is not run."""

import asyncio
import base64
import json
from dataclasses import replace
from pathlib import Path

import pytest
from google.adk.evaluation.eval_set import EvalSet
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from hypothesis import given
from hypothesis import strategies as st

from burnish.cases.attachments import MAX_ATTACHMENT_BYTES, with_files_read
from burnish.cases.case import Case, distinct
from burnish.cases.export import eval_set
from burnish.cases.files import read_cases
from burnish.cases.merging import merge
from burnish.cases.mining import ScoredSession, mine
from burnish.cases.steps import Cutter
from burnish.core.errors import InputError
from burnish.core.records import digest, parse
from burnish.core.session import Attachment, Session, Turn
from burnish.core.text import fingerprint
from burnish.gate.record import GateRecord
from burnish.models.meter import Meter
from burnish.models.traits import Traits
from burnish.wiring.project import Project
from conftest import as_json
from scripted import GOOD, Scripted

PNG = b"\x89PNG\xfb\xff\xfe ticket"


def image(content=PNG, **more):
    return Attachment(mime_type="image/png", data=base64.b64encode(content).decode(), **more)


class Seeing(Scripted):
    async def generate_content_async(self, llm_request, stream=False):
        parts = [part for content in llm_request.contents for part in content.parts]
        seen = [
            part.inline_data.data == PNG if part.inline_data else part.file_data.file_uri
            for part in parts
            if not part.text
        ]
        is_blind = "office" in str(llm_request.config.system_instruction)
        yield LlmResponse(content=types.ModelContent("Ask the office." if is_blind else f"Seen: {seen}"))


class Small(Seeing):
    model: str = "small"
    traits: Traits = Traits(is_small=True)


AGENTS = {
    "adk": "import scripted, test_attachments as t\n"
    "create_agent = lambda prompt: scripted.create_agent(prompt).clone(update={'model': t.Seeing()})",
    "pydantic": """
from pydantic_ai import *
from pydantic_ai.models.function import FunctionModel
from test_attachments import PNG
def reply(messages, info):
    sent = [each for m in messages for p in m.parts if isinstance(p.content, list) for each in p.content]
    seen = [each.data == PNG if each.kind == 'binary' else each.url for each in sent if not isinstance(each, str)]
    return ModelResponse([TextPart("Ask the office." if "office" in info.instructions else f"Seen: {seen}")])
create_agent = lambda prompt: Agent(FunctionModel(reply), instructions=prompt)
""",
    "pydantic on a named model": "import pydantic_ai, test_attachments as t\n"
    "from burnish.models.pydantic_ai.served import BurnishModel\n"
    "create_agent = lambda prompt: pydantic_ai.Agent(BurnishModel(t.Seeing()), instructions=prompt)",
    "no code": None,
}


@pytest.fixture(params=AGENTS)
def project(request, desk):
    desk.write("prompt.txt", GOOD)
    if source := AGENTS[request.param]:
        desk.use_agent(source)
    else:
        desk.use_model(Seeing())
        desk.configure(agent_module=None, model_id="scripted")
    return Project.open(desk.folder / "config.json")


def trial_of(project, case, **changes):
    evaluator = project.evaluator([])
    evaluator = replace(evaluator, runner=replace(evaluator.runner, **changes))
    return asyncio.run(evaluator.evaluate(GOOD, [case], ""))[0]


def test_the_agent_is_sent_those_of_the_question_and_of_earlier_turns(project):
    link = Attachment(mime_type="application/pdf", uri="gs://tickets/1.pdf")
    case = Case(history=[Turn(user="", attachments=[link], answer="Yes?")], attachments=[image()], user_turns=["And?"])
    session = trial_of(project, case).session
    assert [turn.answer for turn in session.turns[1:]] == ["Seen: ['gs://tickets/1.pdf', True]"] * 2
    assert [turn.attachments for turn in session.turns] == [[link], [image()], []]


def test_a_candidate_that_breaks_a_pinned_image_case_is_blocked(project, desk):
    (desk.folder / "ticket.png").write_bytes(PNG)
    desk.use_cases([{"question": "Which cabin?", "attachments": ["ticket.png"], "contains": ["Seen: [True]"]}])
    desk.configure(gate_repeats=3)
    result = desk.gate(f"{GOOD}Be brief.", "--no-worse", code=0)
    stored = (Path(result["report_dir"]) / "gate.json").read_bytes()
    trials = parse(GateRecord, stored, "").candidate_trials
    assert [trial.turn.attachments for trial in trials] == [[image(name="ticket.png")]] * 3
    assert stored.count(image().data.encode()) == 1
    assert desk.gate(f"{GOOD}Send them to the office.", "--no-worse", code=1)["outcome"] == "blocked"


@pytest.mark.parametrize(
    ("attachment", "model", "why"),
    [
        (Attachment(name="ticket.png"), None, "not kept"),
        (image(name="ticket.png"), "small", "small local model"),
        (image(name="ticket.png"), "teacher", "cannot be redacted"),
    ],
)
def test_what_cannot_be_carried_is_unscored_and_not_run(project, desk, attachment, model, why):
    desk.use_model(Small())
    desk.use_model(Seeing(model="teacher"))
    case = Case(question="And now?", history=[Turn(user="Look.", attachments=[attachment])], contains=["Seen"])
    trial = trial_of(project, case, **{"model": model} if model else {})
    assert (trial.passed, project.meter.model_calls) == (None, 0)
    assert "ticket.png" in trial.verdict.reason
    assert why in trial.verdict.reason


def test_a_saved_run_does_not_repeat_its_cases_file(project):
    class Saving(Meter):
        async def once(self, key, kind, run):
            saved.append((await run()).model_dump_json())
            return kind.model_validate_json(saved[-1])

    saved = []
    trial = trial_of(project, Case(question="Which?", attachments=[image()]), meter=Saving())
    assert trial.turn.attachments == [image()]
    assert image().data not in saved[0]


@given(
    st.text("abc ?", min_size=1).filter(str.strip),
    st.lists(st.binary(min_size=1, max_size=9), min_size=2, max_size=2, unique=True),
)
def test_the_same_words_with_another_file_are_another_case(words, files):
    plain, first, second = (Case(question=words, attachments=each) for each in ([], *([image(f)] for f in files)))
    assert plain.id == digest([fingerprint(words.strip())])[:16]
    assert len({case.id for case in (plain, first, second)}) == 3
    assert len(distinct([plain, first, second])) == len(merge([plain], [first, second])) == 3
    assert Case(question=words, attachments=[image(files[0], name="renamed.png")]).id == first.id


def write(folder, document):
    (folder / "cases.json").write_text(json.dumps(document))
    return folder / "cases.json"


def as_eval_set(*contents):
    turns = [{"userContent": {"parts": parts}, "finalResponse": {"parts": [{"text": "Yes."}]}} for parts in contents]
    return {"evalCases": [{"evalId": "ticket", "conversation": turns}]}


def test_an_eval_set_keeps_its_files_in_history_and_through_an_export(tmp_path):
    inline = types.Part.from_bytes(data=PNG, mime_type="image/png").model_dump(mode="json", by_alias=True)
    link = {"file_data": {"file_uri": "gs://a/b.pdf", "mime_type": "application/pdf"}}
    first, second = cases = read_cases(write(tmp_path, as_eval_set([inline], [{"text": "And this?"}, link])))
    assert (first.question, first.attachments, second.history[0].attachments) == ("", [image()], [image()])
    assert second.attachments[0].uri == "gs://a/b.pdf"
    EvalSet.model_validate_json(json.dumps(exported := eval_set(cases, "desk")))
    assert read_cases(write(tmp_path, exported)) == cases


def test_a_sheet_names_its_files(tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    (tmp_path / "cases.csv").write_text("question,attachments\n,a.png | a.png\n")
    assert read_cases(tmp_path / "cases.csv")[0].attachments == [image(name="a.png")] * 2


@pytest.mark.parametrize(
    ("inline", "fault"), [({"data": "AAAA"}, "needs a mime_type"), ({"data": "A", "mimeType": "image/png"}, "base64")]
)
def test_a_broken_file_in_an_eval_set_is_refused_with_its_place(tmp_path, inline, fault):
    with pytest.raises(InputError, match=rf"eval_cases\[0\].*{fault}"):
        read_cases(write(tmp_path, as_eval_set([{"inlineData": inline}])))


def test_a_path_is_read_from_beside_the_cases_file(tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/Ticket.PNG").write_bytes(PNG)
    draft = {
        "attachments": "scans\\Ticket.PNG",
        "history": [{"user": "", "attachments": [{"path": "scans/Ticket.PNG"}]}],
    }
    case = Case(**with_files_read(draft, tmp_path, "here"))
    assert [(each.mime_type, each.data) for each in case.sent] == [("image/png", image().data)] * 2


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        ("gone.png", "missing"),
        ("../above.png", "outside the folder"),
        ("link.png", "outside the folder"),
        ({"path": ".env", "mime_type": "text/plain"}, "hidden"),
        ("large.png", "limit of 10 MB"),
        ("scan.odd", "needs a mime_type"),
        ({"data": "not base64!", "mime_type": "image/png"}, "not standard base64"),
        ({"file": "scan.odd"}, "file"),
    ],
)
def test_a_bad_attachment_is_refused_by_name(tmp_path, given, fault):
    (folder := tmp_path / "cases").mkdir()
    for file in (tmp_path / "above.png", folder / ".env", folder / "scan.odd"):
        file.write_bytes(PNG)
    (folder / "link.png").symlink_to(tmp_path / "above.png")
    (folder / "large.png").write_bytes(bytes(MAX_ATTACHMENT_BYTES + 1))
    with pytest.raises(InputError, match=f"^here: .*{fault}"):
        with_files_read({"attachments": [given]}, folder, "here")


def test_no_step_is_cut_after_a_file_that_the_log_did_not_keep():
    turns = [
        Turn(user="Do you take bicycles on the night ferry?", answer="Yes."),
        Turn(user="Which cabin?", attachments=[Attachment(mime_type="image/png")], answer="214."),
    ]
    cutter = Cutter(Session(session_id="1", turns=turns), ())
    assert [case.question for case in cutter.telling_steps(True)] == [turns[0].user]

    sessions = [[turns[1].model_copy(update={"user": f"Cabin {n}?" if n else ""})] for n in range(9)]
    failed = [ScoredSession(Session(session_id=str(n), turns=each), 0) for n, each in enumerate(sessions)]
    assert mine(failed, [], None, "c").cases == []


def test_a_cycle_takes_traffic_that_has_files_and_no_words(desk):
    desk.use_agent(AGENTS["adk"])
    traffic = [{"attachments": [image(bytes([n])).model_dump()], "contains": ["Cabin"]} for n in range(12)]
    result = as_json("cycle", "--traffic", desk.write("traffic.json", traffic))["cycles"][0]
    assert result["outcome"] != "promoted"
    assert as_json("golden", "export", "golden.json") and read_cases(desk.folder / "golden.json")[0].attachments
