"""Names, street addresses, dates of birth and passwords that are plain words."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.cases.case import Case, redacted
from burnish.cases.split import Split
from burnish.core.session import Session
from burnish.privacy import Redactor, invented, masked, placeholders
from burnish.privacy.placeholder import PLACEHOLDER
from conftest import as_json

redactor = Redactor(b"one key")
NAMES = Path(__file__).parent / "data/names.jsonl"


def kinds(value):
    """Redacted, with each placeholder cut to the first letter of its kind."""
    return json.loads(PLACEHOLDER.sub(lambda found: f"<{found[0][1]}>", json.dumps(redactor.value(value))))


REPLACED = {
    "I am Maria Kowalski, 14 Harbour Lane, Oban PA34 5LP, born 1984-03-02, my password is swordfish. Can I?": (
        "I am <N> <N>, <A>, <A> <A>, born <B>, my password is <S>. Can I?"
    ),
    "hi my name is priya raghunathan and i live at 221b baker street london nw1 6xe": (
        "hi my name is <N> <N> and i live at <A> <A> <A>"
    ),
    "Book it for Adaeze Okonkwo (DOB: 3 March 1990) and Dr. Beet.": "Book it for <N> <N> (DOB: <B>) and Dr. <N>.",
    "Ship to 1600 Pennsylvania Avenue NW, Washington, DC 20500. Hurry.": "Ship to <A>, <A>, <A> <A>. Hurry.",
    "Flat 2, 9 Mill Road\nPlease ring twice": "<A>, <A>\nPlease ring twice",
    "send it to 5 oak drive apt 4 or PO Box 12": "send it to <A> <A> or <A>",
    "Ask John, Jane Doe or Ludwig van Beethoven's son.": "Ask <N>, <N> <N> or <N> <N> <N>'s son.",
    "send 50 dollars to sarah": "send 50 dollars to <N>",
    "Ich heiße Jürgen Müller, Hauptstraße 5, 10115 Berlin, geboren am 3. März 1984. Mein Passwort ist Sonne.": (
        "Ich heiße <N> <N>, <A>, <A> <A>, geboren am <B>. Mein Passwort ist <S>."
    ),
    "Je m'appelle Élodie Dupont, j'habite au 12 rue de la Paix, née le 14 juillet 1989.": (
        "Je m'appelle <N> <N>, j'habite au <A>, née le <B>."
    ),
    "Me llamo José García y vivo en Calle Mayor 10, 28013 Madrid.": "Me llamo <N> <N> y vivo en <A>, <A> <A>.",
    "Меня зовут Иван Петров, адрес: ул. Ленина 5": "Меня зовут <N> <N>, адрес: <A>",
    "我叫王小明，地址是北京市朝阳区建国路88号。": "我叫<N>，地址是<A>。",
    "my password is correct horse battery staple": "my password is <S>",
    "The wifi password is sunshine and it fails": "The wifi password is <S> and it fails",
    'Found {"last_name": "Quux", "dob": "1990-01-02"}': 'Found {"last_name": "<N>", "dob": "<B>"}',
    "The courier waited at Edeby 55, then at 8 Margaret Spur.": "The courier waited at <A>, then at <A>.",
    "> 9 Mill Road\n> Suite 4\n> Boston\n\n> MA 02134": "> <A>\n> <A>\n> <A>\n\n> <A> <A>",
    "9 Mill Road, Order 12345": "<A>, Order 12345",
    "Rose-Krebs-Straße 7": "<A>",
    "12 Elm Street 4111 1111 1111 1111": "<A> <C>",
}
KEPT = [
    "Fly from Austin to Charlotte on May 5, 2024, then San Diego, Santa Clara, Orlando or Sydney. Is Denver cheaper?",
    "I need a flight to Milan from JFK Terminal 4 Gate 22, or Chicago O'Hare.",
    "I want 2 External Hard Drive units, the iPhone 15 Pro Max in Rose Gold, and a Dell XPS 13.",
    "It's a 5 minute drive on a 2 lane road. Windows 11 Home, Office 365 Business.",
    "Send it to Account 12. Ship 3 Tea Kettles to Boston. Return to Step 3.",
    "Will you mark it as paid? May I ask? Bill me in April. Grace period applies.",
    "Hello World. Hi Team, this is Urgent. I am Canadian. What is your name? Please tell me.",
    "My birthday is next week, so book 2024-05-20. He was born in 1984.",
    "My password is not working. My password is too short. The password is incorrect. My password was changed.",
    "Meine Bestellung ist nicht angekommen. Der Koch war gut. Quiero cancelar Mi Pedido.",
    "Wo ist Bestellnummer 4521? Mi Reservación 77 no llega.",
    "Is the Ryzen 7 faster than a PlayStation 5 on Ubuntu 22? I have 12 Garden Hoses and 20 Gift Cards.",
    "Transfer to agent_smith, or see www.maria.com",
]


@pytest.mark.parametrize(("text", "expected"), REPLACED.items())
def test_a_person_is_replaced_and_nothing_around_them(text, expected):
    assert kinds(text) == expected


@pytest.mark.parametrize("text", KEPT)
def test_what_a_step_needs_stays(text):
    assert redactor.text(text) == text


def test_a_key_says_whether_a_value_is_a_person_or_a_thing():
    things = {
        "items": [{"name": "Herman Miller"}, {"name": "Maria", "price": 5}],
        "search": {"city": "Adriana", "zip": "10001", "date": "1990-04-05", "ip_address": "host 10"},
        "customer": "Premium",
        "agent_name": "jessica",
        "susan": 1,
    }
    assert redactor.value(things) == things
    people = {
        "passengers": [{"name": "Zxq Table", "birthDate": "04/05/1990"}],
        "name": {"first": "Qwv", "last": "Chair"},
        "address": {"line1": "Rose Cottage", "city": "Oban", "postal_code": 99501},
    }
    assert kinds(people) == {
        "passengers": [{"name": "<N> <N>", "birthDate": "<B>"}],
        "name": {"first": "<N>", "last": "<N>"},
        "address": {"line1": "<A>", "city": "Oban", "postal_code": "<A>"},
    }


def test_what_the_user_says_matches_the_arguments_and_results():
    address = {"address1": "12 Elm Street", "address2": "Suite 7", "city": "Austin", "state": "TX", "zip": "78750"}
    args = {"first_name": "Zuzu", "last_name": "Li", "dob": "1990-04-05", **address}
    turn = {
        "user": "zuzu Li here, April 5th, 1990. Use 12 Elm St, Suite 7, Austin, TX 78750. I fly on 2024-04-05.",
        "tool_calls": [{"name": "update", "args": args, "result": {"id": "zuzu_li_36", "note": "Zuzu moved"}}],
        "answer": "Done, Ms. Li.",
    }
    clean = redactor.session(Session(session_id="s", turns=[turn]))
    (call,) = clean.tool_calls
    assert len(placeholders(call.args)) == 6
    assert (call.args["city"], call.args["state"]) == ("Austin", "TX")
    expected = (
        "{first_name} {last_name} here, {dob}. Use {address1}, {address2}, Austin, TX {zip}. I fly on 2024-04-05."
    )
    assert clean.turns[0].user == expected.format(**call.args)
    assert call.result == {
        "id": "{first_name}_{last_name}_36".format(**call.args),
        "note": f"{call.args['first_name']} moved",
    }
    assert clean.turns[0].answer == "Done, Ms. {last_name}.".format(**call.args)
    assert redactor.session(clean) == clean


def test_a_name_that_is_also_a_word_or_a_city_is_replaced_only_as_a_name():
    said = "Thanks, May! You may fly to Austin on May 5. Booked for May Austin."
    assert kinds([{"first_name": "May", "last_name": "Austin"}, said])[1] == (
        "Thanks, <N>! You may fly to Austin on May 5. Booked for <N> <N>."
    )


def test_a_live_result_gets_the_placeholders_that_its_case_has():
    hidden = redactor.value({"first_name": "Zuzu", "dob": "1990-04-05"})
    _, live = redactor.value([hidden, "Zuzu, 5 April 1990"])
    assert live == "{first_name}, {dob}".format(**hidden)


def test_the_agents_question_says_what_a_bare_reply_is():
    said = [("Hi", "What is your full name?"), ("zxq vbn", "And your date of birth?"), ("3 May 1984", "Your password?")]
    turns = [{"user": user, "answer": answer} for user, answer in [*said, ("swordfish", "Thanks, Zxq.")]]
    clean = redactor.session(Session(session_id="s", turns=turns))
    assert kinds([turn.user for turn in clean.turns]) == ["Hi", "<N> <N>", "<B>", "<S>"]
    assert kinds(clean.turns[-1].answer) == "Thanks, <N>."


def test_an_invented_address_counts_and_a_name_or_a_town_does_not():
    def made_up(answer):
        given, known = map(placeholders, redactor.value([answer, "Street: 12 Elm Street"]))
        return invented(given, given - known)

    assert not made_up("Ask Ada Lovelace, at 12 Elm Street, Austin, TX.")
    assert made_up("It is at 99 Oak Street.")


def test_agents_tools_and_attachments_are_left_whole():
    data = "AKIA" + "IOSFODNN7EXAMPLE" + "+4155550132/"
    schema = {"function": {"name": "jessica", "description": "A customer, such as John Smith of 12 Elm Street"}}
    turn = {"user": "Hi", "author": "Jessica", "tool_calls": [{"name": "jessica"}], "attachments": [{"data": data}]}
    session = Session(session_id="s", agent="Jessica", tools=[schema], turns=[turn])
    assert redactor.session(session) == session


def test_a_users_pseudonym_is_the_one_that_format_1_gave():
    assert redactor.user("Maria Kowalski") == "[USER_RSZHXYWV]"


@pytest.mark.parametrize("role", ["dev", "holdout"])
@pytest.mark.parametrize("question", REPLACED)
def test_a_case_that_was_stored_with_a_name_keeps_its_side(question, role):
    stored = Case(question=question, role=role)
    assert Split([stored]).is_held_out(redacted(stored, redactor).split_key) == (role == "holdout")
    assert masked(question) == masked(redactor.text(question))


def test_a_family_is_the_same_whether_or_not_a_tool_keeps_the_town_in_view():
    question = "Send it to 12 Elm Street, Austin, TX 78750 today"
    kept, _ = redactor.value([question, {"city": "Austin"}])
    assert "Austin" in kept
    assert masked(kept) == masked(question)


PIECES = ["Maria", "Kowalski", "May", "my name is", "14", "Harbour Lane", "Oban", "born", "1984-03-02", "Apt 4", "to"]


@settings(derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from([" ", ", ", "\n"])), max_size=9),
    st.sampled_from(["note", "first_name", "address", "dob", "city"]),
)
def test_a_second_redaction_changes_nothing(pieces, key):
    once = redactor.value({key: "".join(piece + gap for piece, gap in pieces)})
    assert redactor.value(once) == once


def test_a_cycle_stores_only_placeholders(desk):
    desk.write("logs.jsonl", NAMES.read_text().replace("ferry", "helpdesk"))
    as_json("cycle", "--from", "logs.jsonl")
    stored = "".join(
        path.read_text() for top in (".burnish", "reports") for path in Path(top).rglob("*") if path.is_file()
    )
    assert "[NAME_" in stored
    for value in ("Maria", "Kowalski", "Harbour", "PA34", "1984-03-02", "swordfish"):
        assert value not in stored
