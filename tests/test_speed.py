"""Work that is done once, and shortcuts that must give the same result as the long way."""

import random

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from burnish.cases.clustering.words import Words
from burnish.core.session import Session, Turn
from burnish.core.text import words
from burnish.privacy import Redactor, redactor


def test_ascii_text_has_the_words_that_any_text_has():
    chance = random.Random(0)
    for _ in range(2000):
        text = "".join(chance.choices("aZ019.,_-' \n", k=chance.randrange(12)))
        assert [*words(text), "é"] == words(f"{text} é")


def said(*messages):
    return Session(session_id="s", turns=[Turn(user=message) for message in messages])


def test_a_later_step_of_a_conversation_searches_only_its_new_text(monkeypatch):
    earlier = [f"Where is parcel {number}?" for number in range(3000)]
    Redactor().session(said(*earlier))
    searched = []
    monkeypatch.setattr(redactor, "personal", lambda key, text: searched.append(text) or ())
    Redactor().session(said(*earlier, "And the one after those?"))
    assert searched == ["And the one after those?"]


def test_a_text_that_was_read_before_is_redacted_by_its_own_session():
    text, own = "Will, it goes to harbour lane.", Redactor(b"key")
    told = said("My name is Will Okafor.", text)
    assert own.session(said(text)).turns[0].user == text
    assert own.session(told).turns[1].user.startswith("[NAME_")
    assert own.session(said(text)).turns[0].user == text
    assert own.session(told) != Redactor(b"other key").session(told)


def test_word_vectors_have_scikit_learns_weights():
    chance = random.Random(0)
    texts = [" ".join(chance.sample(["card", "lost", "pin", "bank", "loan", "cash"], n % 5)) for n in range(40)]
    ours, theirs = Words().embed(texts), TfidfVectorizer().fit_transform(texts).toarray()
    assert np.allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-6)
