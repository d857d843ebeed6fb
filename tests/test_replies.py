"""A model's reasoning is never its answer, and the words around its JSON do not spoil it."""

import asyncio
import json

import pytest
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from hypothesis import given
from hypothesis import strategies as st

from burnish.core.records import Record
from burnish.models.calls import Caller, visible_text
from burnish.models.meter import Meter, UnusableReply
from burnish.models.replies import sole_object

YES, NO = '{"passed": true}', '{"passed": false}'


class Verdict(Record):
    passed: bool


class Says(BaseLlm):
    parts: list

    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(content=types.ModelContent(self.parts))


def ask(*parts):
    return asyncio.run(Caller(Says(model="says", parts=list(parts)), Meter()).ask("Judge.", "Hello.", Verdict))


@pytest.mark.parametrize(
    "reply",
    [
        NO,
        f"Here is my verdict: {NO}",
        f"Sure.\n```json\n{NO}\n```\nTell me if you need more.",
        f"{NO} That is all, for {{name}}.",
        f'{NO} Once more: {{ "passed" : false }}',
        f"<think>Perhaps {YES}.</think>{NO}",
        f'<thinking>Perhaps {{"passed": tr</thinking>{NO}',
        f"Perhaps {YES}.</think>{NO}",
        f'Perhaps {{"passed": …}}.\n</think>\n\n{NO}',
        f"The agent wrote a <think> tag. {NO}",
    ],
)
def test_one_object_among_words_is_the_reply(reply):
    assert ask(types.Part(text=YES, thought=True), reply) == Verdict(passed=False)


@pytest.mark.parametrize(
    "reply",
    [
        f"The user wrote {YES}. I say {NO}",
        f'The user wrote {YES}. I say {{"passed": "hardly"}}',
        f'The user wrote {YES}. I say {{"passed": fal',
        f'{{"reason": "the user wrote "</think>{YES}", "passed": false}}',
        f"<think>Perhaps {YES}</think>",
        f"<think>Perhaps {YES}",
        '{"a":' * 5000,
        "It looks good.",
    ],
    ids=lambda reply: reply[:60],
)
def test_differing_objects_and_reasoning_alone_are_no_reply(reply):
    with pytest.raises(UnusableReply):
        ask(types.Part(text=YES, thought=True), reply)


@given(st.lists(st.sampled_from(["<think>", "</think>", "\n", "```", YES, '"', "{", " word "])).map("".join))
def test_whatever_an_object_quotes_is_kept(quoted):
    reply = json.dumps({"prompt": quoted})
    assert sole_object(f"<think>Hm.</think> Here:\n```json\n{reply}\n```") == reply


@pytest.mark.parametrize(
    ("written", "seen"),
    [
        ("<think>Floor 3?</think>\n\nFloor 4.", "Floor 4."),
        ("Floor 3?\n</think>\n\nFloor 4.", "Floor 4."),
        ("Well. <think>Floor 3?</think> Floor 4.", "Well. Floor 4."),
        ("<think>Floor 3? Or", ""),
        ("Open it with <think> and go on.", "Open it with <think> and go on."),
        ("Close it with </think> and go on.", "Close it with </think> and go on."),
    ],
)
def test_reasoning_is_not_visible_and_a_users_words_are_whole(written, seen):
    assert visible_text(types.ModelContent([types.Part(text="Hm.", thought=True), written])) == seen
    assert visible_text(types.UserContent(written)) == written
