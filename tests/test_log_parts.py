"""A message's reasoning and files, and the plugin's unescaped wrapping of its parts."""

import random

import pytest
from google.adk.plugins.bigquery_agent_analytics_plugin import _format_content
from google.genai import types
from logged import by_id, saved

from burnish.logs.adk_text import reply_of, unwrap

ASKED = {"role": "user", "content": "Hello"}
DAY = {"type": "text", "text": "Good day."}


def turn_of(*messages):
    return by_id(saved([{"id": "s", "messages": messages}]))["s"].turns[0]


@pytest.mark.parametrize(
    "replies",
    [
        [{"content": "Good day.", "reasoning_content": "Hmm.", "reasoning": "Hmm."}],
        [{"content": "<think>Hmm.</think>\nGood day."}],
        [{"content": "Hmm.\n</think>\nGood day."}],
        [{"content": [{"type": "reasoning", "text": "Hmm."}, DAY]}],
        [{"content": [{"type": "thinking", "thinking": "Hmm."}, {"type": "redacted_thinking", "data": "x"}, DAY]}],
        [{"content": "Hmm.", "channel": "analysis"}, {"content": "Good day.", "channel": "final"}],
        [{"parts": [{"type": "reasoning", "content": "Hmm."}, {"type": "text", "content": "Good day."}]}],
        [{"parts": [{"text": "Hmm.", "thought": True}, {"text": "Good day."}]}],
        [{"content": None, "audio": {"data": "AAAA", "transcript": "Good day."}}],
    ],
)
def test_the_answer_is_what_the_user_got(replies):
    assert turn_of(ASKED, *({"role": "assistant"} | reply for reply in replies)).answer == "Good day."


@pytest.mark.parametrize(
    ("part", "kept"),
    [
        ({"type": "image_url", "image_url": {"url": "data:image/png;base64,SECRET"}}, {"mime_type": "image/png"}),
        ({"type": "image_url", "image_url": {"url": "https://example.com/SECRET.png"}}, {}),
        ({"type": "input_image", "image_url": "data:image/jpeg;base64,SECRET"}, {"mime_type": "image/jpeg"}),
        ({"type": "input_audio", "input_audio": {"data": "SECRET", "format": "wav"}}, {"mime_type": "audio/wav"}),
        ({"type": "file", "file": {"filename": "a.pdf", "file_id": "SECRET"}}, {"name": "a.pdf"}),
        ({"type": "image", "source": {"media_type": "image/gif", "data": "SECRET"}}, {"mime_type": "image/gif"}),
    ],
)
def test_a_file_keeps_its_type_and_name_and_nothing_else(part, kept):
    turn = turn_of(
        {"role": "user", "content": [DAY, part]},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "look"}}]},
        {"role": "tool", "tool_call_id": "1", "content": [DAY, part]},
        {"role": "assistant", "content": [part]},
    )
    files = [file.model_dump(exclude_none=True) for file in (*turn.attachments, *turn.answer_attachments)]
    assert (turn.user, turn.tool_calls[0].result, files) == ("Good day.", "Good day.", [kept] * 3)
    assert "SECRET" not in turn.model_dump_json()


def test_text_comes_out_of_the_plugins_wrapping_whatever_it_looks_like():
    pieces = ["'", " | ", "call: ", "resp: ", "other", "None", "x", " ", "\n", "' | call: x", "' | other | "]
    chance = random.Random(0)
    for _ in range(2000):
        text, calls = "".join(chance.choices(pieces, k=chance.randint(1, 8))), chance.randint(0, 2)
        parts = [types.Part(text=text), *[types.Part.from_function_call(name="look", args={})] * calls]
        reply = reply_of(_format_content(types.ModelContent(parts))[0])
        assert (reply.texts, reply.calls_a_tool, reply.has_other_part) == ([text], bool(calls), False)
        assert unwrap(_format_content(types.ModelContent(text))[0]) == text
