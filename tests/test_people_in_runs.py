"""What redacting names must not change: verdicts, recordings and wear."""

from burnish.agents.environment import Environment
from burnish.cases.case import Case
from burnish.core.records import digest
from burnish.core.session import Session, ToolCall
from burnish.core.store import FolderStore, create
from burnish.core.text import gist
from burnish.gate.holdout_budget import HoldoutBudget, HoldoutUses
from burnish.privacy import Redactor
from burnish.scoring.evidence import Known
from burnish.scoring.rules import invented_placeholder

redactor = Redactor(b"one key")


def test_a_name_with_no_source_is_not_ungrounded_and_an_address_is():
    turns = [{"user": "Who?", "answer": "Ada Lovelace."}, {"user": "Where?", "answer": "At 99 Oak Street."}]
    known = Known(redactor.session(Session(session_id="s", turns=turns)))
    assert [bool(invented_placeholder(known, turn)) for turn in (0, 1)] == [False, True]


def test_a_real_name_from_a_live_tool_finds_the_recording_that_has_its_placeholder():
    call = ToolCall(name="find", args={"id": "zuzu_li_36"}, result={"first_name": "Zuzu", "last_name": "Li"})
    recorded = redactor.value(call)
    environment = Environment(["find"], [recorded], redactor, {})
    environment.note(recorded.model_dump())
    assert environment.recording(ToolCall(name="find", args=call.args)) == recorded != call


def test_a_case_that_format_1_stored_with_a_name_stays_as_worn(tmp_path):
    question, store = "I am Maria Kowalski. Where is my order?", FolderStore(tmp_path)
    create(store, "gates/wear.json", HoldoutUses(tests=3, uses={digest([gist(question)])[:16]: 3}))
    assert HoldoutBudget(store).spend("a", [Case(question=question, role="holdout")]).cases_by_earlier_uses == {3: 1}
