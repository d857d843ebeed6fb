"""Finding the user's conversation among the model calls of a trace, from what each call was given.

A call continues another if it is shown that one's reply. Calls linked in that way are a thread. One thread answered
the user, and the others are a router's, a reviewer's or a sub-agent's.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from burnish.logs import messages, smolagents
from burnish.logs.chat_records import Recent
from burnish.logs.message_forms import is_message
from burnish.logs.messages import Message
from burnish.logs.model_spans import Exchange, exchange_in, value_of
from burnish.logs.spans import INPUT, OUTPUT, Span
from burnish.logs.trace_runs import ModelRequest
from burnish.logs.values import MALFORMED

_QUESTIONS = ("input", "question", "query", "task", "message", "user_input", "user_message", "prompt", "args")
_ANSWERS = ("answer", "output", "response", "result", "generation", "final_answer", "text")
_CLEARED: tuple[object, ...] = ({}, "{}", None)
# A status such as "ok", an id, or JSON that was cut.
_NO_WORDS = re.compile(r"[\w-]*$|[\[{]", re.ASCII)


@dataclass(slots=True)
class Link:
    request: ModelRequest
    exchange: Exchange
    place: int
    """The index of the request's reply in the thread's messages."""


@dataclass(slots=True)
class Thread:
    said: list[Message]
    links: list[Link]
    """Oldest first."""


def threads_of(requests: list[ModelRequest], recent: Recent) -> list[Thread]:
    """The threads, in the order in which they end. Empty if the user's conversation was not recorded."""
    threads: list[Thread] = []
    shown: dict[object, list[tuple[Thread, int]]] = defaultdict(list)
    for request, exchange in reversed(list(_exchanges(requests, recent))):
        asked = next((each.text for each in reversed(exchange.given) if each.role == "user" and each.texts), "")
        reply = next((each for each in reversed(exchange.reply) if each.role == "assistant"), None)
        places = reply and (shown.get(_mark(asked, reply)) or shown.get(_mark(asked, reply, is_cleared=True)))
        if reply and places and places[-1][0].links[0].request.inner == request.inner:
            thread, place = places.pop()
            thread.links.append(Link(request, exchange, place))
            thread.said[place] = _with_arguments(thread.said[place], reply)
            _restore_results(thread.said, place, exchange.given)
        # A request that failed and was made again adds nothing.
        elif exchange.given and (exchange.reply or not threads or not request.spans[0].error):
            thread = Thread([*exchange.given, *exchange.reply], [Link(request, exchange, len(exchange.given))])
            threads.append(thread)
            for place, message in enumerate(exchange.given if len(requests) > 1 else ()):
                if message.role == "assistant":
                    shown[_mark(asked, message)].append((thread, place))
                elif message.role == "user" and message.texts:
                    asked = message.text
    for thread in threads:
        thread.links.reverse()
    return [] if all(thread.links[0].request.inner for thread in threads) else threads[::-1]


def _with_arguments(repeated: Message, reply: Message) -> Message:
    """Restores the arguments of an old call, which a later request may have cleared."""
    if len(repeated.calls) != len(reply.calls) or all(call.value not in _CLEARED for call in repeated.calls):
        return repeated
    pairs = zip(repeated.calls, reply.calls, strict=True)
    return replace(
        repeated, calls=[replace(now, value=made.value) if now.value in _CLEARED else now for now, made in pairs]
    )


def _restore_results(said: list[Message], end: int, given: list[Message]) -> None:
    """Restores the results that the model was given, which a later request may have replaced with placeholders."""
    newest = takewhile(lambda each: each.results, reversed(given))
    for place, first_seen in zip(reversed(range(end)), newest, strict=False):
        if [each.id for each in said[place].results] == [each.id for each in first_seen.results]:
            said[place] = first_seen


def _exchanges(requests: list[ModelRequest], recent: Recent) -> Iterator[tuple[ModelRequest, Exchange]]:
    before: dict[bool, Exchange] = {}
    for request in requests:
        for span in request.spans:
            if (exchange := exchange_in(span, recent)).given and exchange.reply:
                break
        given, last = exchange.given, before.get(request.inner)
        # Where the provider keeps the conversation, a request holds only the results of the last one's calls.
        if given and given[-1].results and last and not any(each.role in ("user", "assistant") for each in given):
            exchange.given = [*last.given, *last.reply, *given]
        before[request.inner] = exchange = smolagents.in_plain_messages(exchange)
        yield request, exchange


def _mark(asked: str, reply: Message, is_cleared: bool = False) -> object:
    if not reply.calls:
        return asked, reply.text.strip()
    call = reply.calls[-1]
    return call.id or asked, call.name, repr({} if is_cleared and call.id else messages.arguments(call.value))


def answering(threads: list[Thread], stated: list[Message]) -> tuple[Thread, bool]:
    """The thread that answered the user, and whether that is sure. `stated` is the output of the run as a whole."""
    own = [thread for thread in threads if not thread.links[-1].request.inner]
    if len(own) == 1:
        return own[0], True
    for thread in reversed(own):
        if stated and thread.said[-1].text.strip() == stated[-1].text.strip() != "":
            return thread, True
    # A lone call with no tools may as well be a check of the answer, or a title for it.
    agents = [each for each in own if each.links[-1].exchange.tools or any(said.calls for said in each.said)]
    return (agents or own)[-1], bool(agents) and agents[-1] is own[-1]


def stated_question(spans: list[Span]) -> list[Message]:
    return _stated(spans, INPUT, "user", _QUESTIONS)


def stated_answer(spans: list[Span]) -> list[Message]:
    """The run's overall output as messages. They end with the answer, and may be the whole conversation."""
    return _stated(spans, OUTPUT, "assistant", _ANSWERS)


def as_received(said: list[Message], spans: list[Span]) -> list[Message]:
    """Ends the conversation with the run's actual output, since a guardrail may have changed the model's answer."""
    reply = said[-1].text.strip()
    for span in spans:
        value = _within(value_of(span, OUTPUT), _ANSWERS)
        if isinstance(value, str) and _NO_WORDS.match(value):
            continue
        if not (ending := _said_in(value[-2:] if isinstance(value, list) else value, "assistant")):
            continue
        last, text = ending[-1], ending[-1].text.strip()
        # Plain text may be the reply cut short, a field of its JSON, or an object that holds it as Python prints it.
        is_copy = isinstance(value, str) and (reply.startswith((text, "{")) or reply.partition("\n")[0][:40] in text)
        if last.role != "assistant" or last.calls or not text or is_copy:
            return said
        if any(each.role == "assistant" and each.text.strip() == text for each in reversed(said)):
            return said
        return [*(said if ending[0].text.strip() == reply else said[:-1]), Message("assistant", [last.text])]
    return said


def _stated(spans: list[Span], key: str, role: str, names: tuple[str, ...]) -> list[Message]:
    """The messages of the first span whose value is in a known form. An app may log anything there."""
    for span in spans:
        if said := _said_in(_within(value_of(span, key), names), role):
            return said
    return []


def _within(value: Any, names: tuple[str, ...]) -> Any:
    if isinstance(value, dict) and not is_message(value):
        value = next((value[name] for name in ("messages", *names) if value.get(name)), None)
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _said_in(value: Any, role: str) -> list[Message]:
    try:
        said = [Message(role, [value])] if isinstance(value, str) else messages.read(value or [])
    except MALFORMED:
        return []
    return said if said and value and (said[-1].role == "user") == (role == "user") else []
