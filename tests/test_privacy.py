from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnish.cases.case import Case, redacted, stable_order
from burnish.core.session import Session
from burnish.core.store import FolderStore
from burnish.privacy import Redactor, placeholders

redactor = Redactor(b"one key")
# In pieces, so that no scanner takes this file for a leak.
GITHUB = "ghp" + "_" + "aB3" * 12
AWS = "AKIA" + "IOSFODNN7EXAMPLE"
PEM = "-----BEGIN RSA PRIVATE" + " KEY-----\nMIIEowIBAAKCAQEA1\nq2Wx9+/=\n-----END RSA PRIVATE KEY-----"

PRIVATE = [
    ("EMAIL", "Write to {}.", "a.b+c@example.co.uk"),
    ("EMAIL", "メールは{}です", "info@example.jp"),
    ("EMAIL", "https://example.com/?to={}&x=1", "info%40example.com"),
    ("EMAIL", '"Sent to:\\n{}"', "info@example.com"),
    ("PHONE", "({})", "415-555-0132"),
    ("PHONE", "Room 12 {} 3 times", "(415) 555-0132"),
    ("PHONE", "{}x12", "415.555.0132"),
    ("PHONE", "It is {}, 5 digits shorter", "+44 20 7946 0958"),
    ("PHONE", "Try {}", "020 7946 0958"),
    ("PHONE", "Try {}", "06 39 98 12 34"),
    ("PHONE", "Try {}", "+1-555-0100"),
    ("PHONE", "Call me at {}", "4155550132"),
    ("PHONE", "电话{}", "13812345678"),
    ("PHONE", "Can you call me back at {}?", "4155550132"),
    ("PHONE", "My phone ({}) is lost", "4155550132"),
    ("PHONE", "Hi, {} is my number", "4155550132"),
    ("PHONE", "Try {}", "(415)5550132"),
    ("CARD", "my visa {}", "4111111111111112"),
    ("CARD", "Try {}", "4111  1111  1111  1111"),
    ("ACCOUNT", "The account number on my bill is {}", "123456789"),
    ("ACCOUNT", "Account: #{}", "12345678"),
    ("ACCOUNT", "| Account number | {} |", "1234AB5678"),
    ("ACCOUNT", "account {}, 250000 dollars", "12345678"),
    ("SECRET", "The password I used was {}", "Hunter22"),
    ("SECRET", "pw: {}", "Hunter22"),
    ("SECRET", "My temporary password ({}) fails", "Temp#4821"),
    ("SECRET", "<password>{}</password>", "hunter"),
    ("SECRET", "PGPASSWORD={} psql", "swordfish"),
    ("SECRET", "curl -u app:{} example.com", "swordfish"),
    ("SECRET", "x-api-key: {}", "12345678901234567890"),
    ("SECRET", "client_secret: {}", "swordfish"),
    ("CARD", "{} 12/29", "4111 1111 1111 1111"),
    ("CARD", "1,{},2", "378282246310005"),
    ("CARD", "card number: {}", "1234 5678 9012 3456"),
    ("ACCOUNT", "Pay {} now", "DE89 3704 0044 0532 0130 00"),
    ("ACCOUNT", "My account number is {}.", "00123456"),
    ("ACCOUNT", '{{"accountNumber": "{}"}}', "AC-123456"),
    ("SECRET", "Use {}.", GITHUB),
    ("SECRET", "id={}", AWS),
    ("SECRET", "Use {}", "sk-" + "proj-Ab1_" * 5),
    ("SECRET", "Use {}, please", "eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2ln-_1"),
    ("SECRET", "Here:\n{}\nThanks", PEM),
    ("SECRET", "postgres://app:{}@db.example.com/x", "p@ss"),
    ("SECRET", "Authorization: Bearer {}", "abcdef0123456789abcd"),
    ("SECRET", "The password for admin is {}.", "Tr0ub4dor&3"),
    ("SECRET", "DB_PASSWORD={} DB_PORT=5432", "swordfish"),
    ("SECRET", "token={} next", "a1" * 500),
    ("SECRET", "My PIN is {}", "4821"),
]
ORDINARY = [
    "$1,234,567.89, 1 234 567 890 or +12345678.90",
    "2024-05-15 10:30, 01.02.2024 10:30, 2024-05-15T10:30:00+05:30, 08:00-17:00",
    "1715000000, 1715000000000, 20240515103000",
    "Order #W2378156, order 123-456-7890, item 9612497925, ORD-415-555-0132, ISBN 978-0-306-40615-7",
    "v10.0.19045.3803, 192.168.100.12, pkg@1.2.3, logo@2x.png",
    "550e8400-e29b-41d4-a716-446655440000 and 4bf92f3577b34da6a3ce929d0e0e4736",
    "0.4111111111111111, (195.11 - 180.93) + (499.28 - 471.82), 02134-1234",
    "It used 12345678 tokens; max token: 128000",
    "My password is expired. Password: must be 12 characters. Your PIN is 4 digits.",
    "The orders in your account: #W6750959. Call 2024-01-15.",
    "I can't reset my password on Windows11, or my password from iPhone15.",
    "Reset your password at portal.example.com/reset2, or see /help/password-policy-2024.",
    "We reach 1000000 users. My account on Monday was 250000. Clone git@github.com:org/repo.git",
]


@pytest.mark.parametrize(("kind", "around", "value"), PRIVATE)
def test_a_private_value_is_replaced_and_nothing_around_it(kind, around, value):
    text = redactor.text(around.format(value))
    (found,) = placeholders(text)
    assert found.startswith(f"[{kind}_")
    assert text == around.format(found)


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_numbers_and_talk_of_passwords_survive(text):
    assert redactor.text(text) == text


def test_ordinary_json_survives():
    value = {
        "max_tokens": 128000,
        "created": 1715000000000,
        "product_id": "4111111111111111",
        "next_page_token": "CiAKGjBpNDd2",
        "phone_verified": True,
        "account": {"balance": 1250000, "type": "savings", "value": 1250000},
        "claim": {"authorization": "approved", "credentials": "Registered Nurse", "requires_password": "always"},
        "topics": {"password": "Passwords expire after 90 days", "token": "Ethereum"},
        "password": "A password has at least 12 characters, and lasts 90 days.",
    }
    assert redactor.value(value) == value


@pytest.mark.parametrize(
    "spellings",
    [
        ["Info@Example.com", "info@example.com", "info%40example.com"],
        ["+1 415 555 0132", "(415) 555-0132", "1-415-555-0132", {"phone": 4155550132}, {"tel": {"home": 14155550132}}],
        ["+44 20 7946 0958", "+44 (0)20 7946 0958", "020 7946 0958", "0044 20 7946 0958"],
        ["4111-1111-1111-1111", "4111\u00a01111\u00a01111\u00a01111", 4111111111111111, 4111111111111111.0],
        ["DE89 3704 0044 0532 0130 00", "de89370400440532013000", {"iban": "DE89370400440532013000"}],
        ["account no. 1234-5678", {"account_number": 12345678}, {"user:accountNumbers": ["１２３４５６７８"]}],
        ["password: hunter2", {"password": "hunter2"}],
    ],
)
def test_every_spelling_of_a_value_has_one_placeholder(spellings):
    found = [placeholders(redactor.value(spelling)) for spelling in spellings]
    assert len(found[0]) == 1
    assert all(each == found[0] for each in found)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Change my phone from {} to {}.", ["4155550132", "4155550133"]),
        ("Move it from account {} to {}.", ["12345678", "87654321"]),
        ("I changed my password from {} to {}", ["Old1234!", "New5678!"]),
    ],
)
def test_one_label_serves_two_values(text, values):
    clean = redactor.text(text.format(*values))
    assert clean == text.format(*sorted(placeholders(clean), key=clean.index))


def test_different_values_have_different_placeholders():
    assert len(placeholders(redactor.text("415-555-0132, 305-555-0132, a@example.com, b@example.com"))) == 4


def test_a_session_is_redacted_throughout_and_its_calls_still_match_its_question():
    call = {"name": "balance", "args": {"account_number": 12345678, "password": "swordfish"}, "error": f"bad {GITHUB}"}
    call["result"] = {"info@example.com": {"id": "12345678"}, "balance": 2500000}
    session = Session(
        session_id="sms:+14155550132",
        user_id="customer-7",
        instruction="The user is info@example.com.",
        state={"user:phone": "4155550132"},
        failure=f"Refused {AWS}",
        tokens=12345678,
        turns=[{"user": "Check 1234 5678, with swordfish.", "answer": "12345678 is fine.", "tool_calls": [call]}],
    )
    clean = redactor.session(session)

    stored = clean.model_dump_json(exclude={"tokens"})
    for value in ("5678", "swordfish", "example.com", "0132", "customer-7", GITHUB, AWS):
        assert value not in stored
    args = clean.tool_calls[0].args
    assert clean.turns[0].user == f"Check {args['account_number']}, with {args['password']}."
    assert (clean.tokens, clean.tool_calls[0].result["balance"]) == (12345678, 2500000)
    assert clean.user_id == redactor.user("customer-7") != redactor.user("customer-8")
    assert redactor.session(clean) == clean


PIECES = [value for *_, value in PRIVATE[:-2]] + [
    "password",
    "account ",
    "phone",
    ": ",
    " is ",
    " ",
    "-",
    "12",
    "@",
    '"',
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=8).map("".join), st.sampled_from(PIECES))
def test_redacting_twice_changes_nothing(text, key):
    once = redactor.value({key: text})
    assert redactor.value(once) == once


def test_a_store_has_one_key_however_many_race_to_make_it(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        texts = set(pool.map(lambda _: Redactor.of(FolderStore(tmp_path / "a")).text("a@example.com"), range(8)))
    assert len(texts) == 1
    assert texts.isdisjoint({Redactor.of(FolderStore(tmp_path / "b")).text("a@example.com")})


def test_a_placeholder_is_found_without_its_brackets():
    found = redactor.text("a@example.com")
    assert placeholders({"to": [f"\n{found[1:-1]}"]}) == {found}
    assert placeholders("[EMAIL_ADDRESS], PHONE_NUMBER") == set()


def test_a_family_and_so_a_side_owes_nothing_to_the_value_or_the_key():
    written = [Case(question=f"Where is the order for {name}@example.com?") for name in "ab"]
    cases = [*written, *(redacted(case, Redactor(key)) for case in written for key in (b"1", b"2"))]
    assert len({case.id for case in cases}) == 6
    assert len({(case.family, case.question_family, stable_order(case)[:64]) for case in cases}) == 1
