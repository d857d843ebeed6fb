"""Telling a person from a product, and a password from a remark about one."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.cases.case import Case
from burnish.cases.golden_set import GoldenSet, GoldenVersion
from burnish.core.config import Config
from burnish.core.store import FolderStore, create
from burnish.cycle.findings import why_no_candidate
from burnish.optimize.diagnosis import Diagnosis
from burnish.privacy import Redactor, masked
from burnish.privacy.placeholder import PLACEHOLDER

redactor = Redactor(b"one key")
PEOPLE = ["Grace Park", "Hope Walker", "张伟", "محمد الأحمد", "priya raghunathan", "PRIYA RAGHUNATHAN", "Hope O'Dwyer"]
PRODUCTS = ["Jenkins", "Kafka", "Cassandra", "Ruby", "Maven", "Alexa", "Roth IRA"]
QUESTIONS = [
    *("How do I install {}?", "How do I get access to {}?", "Why can I not log in to {}?", "What is the URL of {}?"),
    *("Where is the guide for {}?", "Can contractors use {}?", "Is {} down?", "Send the metrics to {}", "{} limits?"),
    "My son cannot install {}, and he tried twice",
]


def shown(value):
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return PLACEHOLDER.sub("#", text)


@pytest.mark.parametrize("name", PEOPLE)
@pytest.mark.parametrize("write", [dict, str, lambda record: json.dumps(record, ensure_ascii=False)])
@pytest.mark.parametrize(
    "record",
    [
        lambda name: {"customer_id": "C1", "name": name, "tier": "gold"},
        lambda name: {"Name": name, "emailAddress": "a@example.com"},
        lambda name: {"name": name, "phone": "+14155550132"},
        lambda name: {"id": 7, "user_id": "u1", "name": name},
        lambda name: {"items": [{"user_id": "u1", "name": name, "email": "a@example.com"}]},
        lambda name: {"passengers": [{"seat": "1A"}, {"name": name, "price": 100}]},
        lambda name: {"shipping": {"name": name}},
        lambda name: {"client_name": name},
        lambda name: {"billingName": name},
        lambda name: {"customer": name},
    ],
)
def test_a_name_in_a_customers_record_is_replaced_there_and_in_the_answer(record, write, name):
    result, answer = redactor.value([write(record(name)), f"Sorry {name}, it is late."])
    assert not any(word in shown(result) for word in name.split())
    assert shown(answer) == f"Sorry {' '.join('#' * len(name.split()))}, it is late."


@pytest.mark.parametrize(
    "record",
    [
        {"customer_id": "C1", "order_id": "O1", "name": "Grace Lamp", "quantity": 2},
        {"customer_id": "C1", "email": "a@example.com", "items": [{"name": "Hope Chest"}]},
        {"items": [{"name": "Tea Kettle", "product_id": "1"}], "note": "I sent the wrong one. Tea Kettle, please."},
        {"id": 3, "user_id": "u1", "name": "Road Trip Mix"},
        {"name": "Grand Hotel", "phone": "+14155550132"},
        {"name": "Luigi's Pizzeria", "address": "12 Elm Street"},
        {"name": "Blue Heron", "phone": "+14155550132", "rating": 4},
        {"name": "Support Team", "email": "a@example.com"},
        {"shipping": {"name": "Express"}, "client_name": "web", "account_name": "Everyday Savings"},
        {"user": "cancel my order", "sender": "Customer Service", "passenger": "ADULT", "owner": "jsmith"},
    ],
)
def test_the_name_of_a_product_or_a_firm_stays(record):
    assert "[NAME_" not in str(redactor.value(record)) + redactor.text(json.dumps(record))


def test_an_address_needs_no_number_under_its_key():
    said = "It goes to Rose Cottage, Mill Lane today."
    record, answer = redactor.value([{"shipping_address": "Rose Cottage, Mill Lane, Ambridge"}, said])
    assert (shown(record["shipping_address"]), shown(answer)) == ("#, #, #", "It goes to #, # today.")
    lines = redactor.value({"shipping": {"line1": "12 The Maltings", "city": "Bath", "postal_code": "BA1 1AA"}})
    assert list(map(shown, lines["shipping"].values())) == ["#", "Bath", "#"]
    others = [{"address": "Austin, TX"}, {"address": "same as billing"}, {"line1": "Hello", "line2": "World"}]
    assert redactor.value(others) == others


@pytest.mark.parametrize(
    "marked",
    [
        *("hi this is <priya> <raghunathan>, my order hasnt come", "im <wei> <zhang>", "name: <tariq> <al-mansouri>"),
        *("hey its <oluwaseun> <adeyemi> here", "The booking is under <Okonkwo>", "Is <Sarah> in today?"),
        *("Can I speak to <Cassandra>?", "Add <Priya> to my booking", "Send $50 to <Priya>", "Use <Priya>'s card"),
        *("<Jenkins> said that he would pay", "The guests are <Okonkwo>, <White> and <Ruby>."),
        "Open the <John> <Smith> account",
        *(f"my password is <{word}>" for word in ("butterfly", "darling", "sterling", "running", "Wicked", "abc")),
        *("ok, password is <swordfish>. why", "pwd is <swordfish>", "username bob, password <swordfish>"),
        *("the password i use is <swordfish>", "my password is <running> and it will not work"),
        *("my password is <butterfly> for the portal", "Your temporary password is <sunshine>."),
    ],
)
def test_only_what_is_marked_is_replaced(marked):
    text = marked.replace("<", "").replace(">", "")
    assert shown(redactor.text(text)) == " ".join(
        f"#{word.partition('>')[2]}" if "<" in word else word for word in marked.split()
    )
    assert masked(text) == masked(redactor.text(text))


@pytest.mark.parametrize(
    "text",
    [
        *("Your new password is effective immediately", "The password is printed on the router"),
        *("my password is running out", "My password was compromised", "My passcode is being refused"),
        *("The password is part of the letter", "A strong password is essential", "Changing the password is optional"),
        *("Enter your username and password below.", "Do you have the Ralph Lauren polo?", "How do I install Claude?"),
        *("im havin trubble with it", "I'm gonna cancle, ok", "Das liegt im Warenkorb fest"),
    ],
)
def test_a_remark_or_a_product_stays(text):
    assert redactor.text(text) == text


def test_questions_about_products_with_a_persons_name_stay_apart():
    asked = [question.format(product) for question in QUESTIONS for product in PRODUCTS]
    assert redactor.value(asked) == asked
    assert len({Case(question=question).family for question in asked}) == len(asked)


def test_a_record_makes_the_same_word_a_name():
    assert shown(redactor.value([{"last_name": "Jenkins"}, "Is Jenkins due?"])[1]) == "Is # due?"


KEYS = st.sampled_from(["name", "email", "user_id", "id", "price", "customer", "line1", "zip", "address", "shipping"])
VALUES = st.sampled_from([*PEOPLE, *PRODUCTS, "Rose Cottage, Mill Lane", "", ", ", "{", "}", None, 12345])


@settings(derandomize=True)
@given(st.recursive(VALUES, lambda inner: st.dictionaries(KEYS, inner, max_size=4)), st.booleans())
def test_a_second_redaction_of_any_record_changes_nothing(record, as_text):
    once = redactor.value(str(record) if as_text else record)
    assert redactor.value(once) == once


def test_a_case_that_format_1_stored_with_a_name_is_not_added_again(tmp_path):
    store, case = FolderStore(tmp_path), Case(question="Can Maria Kowalski bring a bike?", contains=["7 euros"])
    Redactor.of(store)
    create(store, "golden/00000001.json", GoldenVersion(version=1, cases=[case]))
    golden = GoldenSet(store, [])
    assert golden.add([case], "imported") == []
    assert golden.cases() == [case]


@pytest.mark.parametrize("listed", [[], ["search"]])
def test_a_cycle_asks_to_list_only_a_tool_that_is_not_listed(listed):
    config = Config(app_name="it", agent_module="desk", read_only_tools=listed)
    reason = why_no_candidate(Diagnosis(withheld={"case": ["search"]}), config)[-1]
    assert "redacted value" in reason
    assert ("read_only_tools" in reason) == (not listed)


@pytest.mark.parametrize(
    ("value", "left"),
    [
        ({"dob": "02MAR1984"}, '{"dob": "#"}'),
        ({"birth_date": "020384", "birthday_offer": "10 euros"}, '{"birth_date": "#", "birthday_offer": "10 euros"}'),
        ("born 3 march 84, flying 5 june 27", "born #, flying 5 june 27"),
        ("It says xai-" + "aB3" * 20, "It says #"),
    ],
)
def test_a_birth_date_or_a_key_in_a_rarer_form(value, left):
    assert shown(redactor.value(value)) == left
