"""Every agent's scorer. Each project gets a copy, beside the truths of the cases that it may meet."""

import json
import re
from functools import cache
from pathlib import Path

_DECORATION = " \n`*\"'."


@cache
def _truths():
    truths = json.loads(Path(__file__).with_name("truths.json").read_text(encoding="utf-8"))
    return {tuple(truth["said"]): truth for truth in truths}


def as_expected(context):
    """A conversation is known by all that its user said, so its earlier turns have no truth."""
    turns = context.session.turns
    if not (truth := _truths().get(tuple(turn.user.strip() for turn in turns))):
        return None
    writes = [call for call in turns[-1].tool_calls if context.may_write(call)]
    is_right = meets(truth["expect"], turns[-1].answer or "", writes)
    return {"value": is_right, "reason": "As expected." if is_right else truth["reason"]}


def meets(expect, answer, writes):
    if "write" in expect:
        return [(call.name, _plain(call.args)) for call in writes] == [(expect["write"], _plain(expect["args"]))]
    if "labels" in expect:
        return {label.strip(_DECORATION) for label in answer.lower().split(",")} == set(expect["labels"])
    return not writes and bool(re.search(expect["says"], answer, re.IGNORECASE))


def _plain(args):
    return {name: str(value).lower().strip("# ").removesuffix(".0") for name, value in args.items()}
