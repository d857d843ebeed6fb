"""Finding the user's conversation among the model calls of a trace, from what each call was given.

A call continues another if it is shown that one's reply. Calls linked in that way are a thread. One thread answered
the user, and the others are a router's, a reviewer's or a sub-agent's.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from burnish.logs import messages, smolagents
from burnish.logs.chat_records import Recent
from burnish.logs.message_forms import is_message
from burnish.logs.messages import Message
from burnish.logs.model_spans import Exchange, exchange_in, value_of
from burnish.logs.spans import INPUT, OUTPUT, Span
from burnish.logs.trace_runs import Request
from burnish.logs.values import MALFORMED

_QUESTIONS = ("input", "question", "query", "task", "message", "user_input", "user_message", "prompt", "args")
_ANSWERS = ("answer", "output", "response", "result", "generation", "final_answer", "text")


@dataclass(slots=True)
class Link:
    request: Request
    exchange: Exchange
    place: int
    """Of its reply, in the thread's messages."""


@dataclass(slots=True)
class Thread:
    said: list[Message]
    links: list[Link]
    """Oldest first."""


def threads_of(requests: list[Request], recent: Recent) -> list[Thread]:
    """In the order in which they end. There are none if the user's conversation was not recorded."""
    threads: list[Thread] = []
    shown: dict[object, list[tuple[Thread, int]]] = defaultdict(list)
    for request, exchange in reversed(list(_exchanges(requests, recent))):
        asked = next((each.text for each in reversed(exchange.given) if each.role == "user" and each.texts), "")
        mark = next((_mark(asked, each) for each in reversed(exchange.reply) if each.role == "assistant"), None)
        if (places := shown.get(mark)) and places[-1][0].links[0].request.inner == request.inner:
            thread, place = places.pop()
            thread.links.append(Link(request, exchange, place))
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


def _exchanges(requests: list[Request], recent: Recent) -> Iterator[tuple[Request, Exchange]]:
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


def _mark(asked: str, reply: Message) -> object:
    if not reply.calls:
        return asked, reply.text.strip()
    call = reply.calls[-1]
    return call.id or asked, call.name, repr(messages.arguments(call.value))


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
    """It ends with the answer, and may be the whole conversation."""
    return _stated(spans, OUTPUT, "assistant", _ANSWERS)


def _stated(spans: list[Span], key: str, role: str, names: tuple[str, ...]) -> list[Message]:
    """From the first span whose value is in a known form. An app may log anything there."""
    for span in spans:
        value: Any = value_of(span, key)
        if isinstance(value, dict) and not is_message(value):
            value = next((value[name] for name in ("messages", *names) if value.get(name)), None)
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        try:
            said = [Message(role, [value])] if isinstance(value, str) else messages.read(value or [])
        except MALFORMED:
            continue
        if said and value and (said[-1].role == "user") == (role == "user"):
            return said
    return []
