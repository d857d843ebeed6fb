"""What code can check in a conversation that acts. A model judge is shown these findings, and decides for itself."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from burnish.core.outage import is_callers_fault
from burnish.core.records import canonical_json
from burnish.core.session import ToolCall
from burnish.core.text import fold, leaves, numbers, spelled_numbers, words
from burnish.scoring.scorer import Context

_DONE = (
    r"(?:booked|cancell?ed|changed|charged|created|deleted|issued|modified|moved|placed|processed|refunded|removed"
    r"|rescheduled|reserved|reset|scheduled|sent|submitted|transferred|updated|upgraded)"
)
_CLAIM = re.compile(rf"\b(?:i(?:'ve| have)?|(?:has|have) been|is now) (?:\w+ly |now |just |also )?{_DONE}\b")
# Dates and times need no source, because an agent rightly reformats "May 20th".
_DATE_OR_TIME = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[T ][\d:.+Z-]+)?|\d\d?:\d\d(?::\d\d)?")
_FREE_TEXT_WORDS = 6

Kind = Literal["identifier", "number", "word"]


@dataclass(frozen=True)
class Unsourced:
    """A write's argument that is in no message, no result and no state before it."""

    step: int
    tool: str
    argument: str
    value: str
    kind: Kind

    @property
    def text(self) -> str:
        return f"The {self.argument} of {self.tool} holds {self.value!r}, which nothing before it gives."


def findings(context: Context) -> list[dict[str, object]]:
    found = [(each.step, each.text) for each in unsourced_arguments(context) if each.kind != "word"]
    found += _unbacked_claims(context)
    found += [
        (step.number, f"{step.call.name} rejected the arguments that the agent gave it.")
        for step in context.steps
        if step.call and is_callers_fault(step.call)
    ]
    return [{"step": step, "finding": text} for step, text in sorted(set(found))]


def unsourced_arguments(context: Context) -> Iterator[Unsourced]:
    session, tested = context.session, {step.number for step in context.steps}
    if not any(step.call and context.may_write(step.call) for step in context.steps):
        return
    sources = _Sources()
    states = [session.state, *(turn.state for turn in session.turns)]
    sources.add(session.instruction, canonical_json([states, [tool.parameters for tool in context.tools]]))
    for step in session.steps:
        if not step.position:
            sources.add(session.turns[step.turn].user)
        if not (call := step.call):
            continue
        if step.number in tested and context.may_write(call):
            for name, value in call.args.items():
                for leaf in leaves(value):
                    if kind := sources.lacks(leaf):
                        yield Unsourced(step.number, call.name, name, leaf[:80], kind)
        sources.add(canonical_json(call.result))


class _Sources:
    def __init__(self) -> None:
        self._words: set[str] = set()
        self._numbers: set[object] = set()

    def add(self, *texts: str | None) -> None:
        for text in filter(None, texts):
            self._words.update(words(text))
            self._numbers.update(numbers(text), spelled_numbers(text))

    def lacks(self, value: str) -> Kind | None:
        # Free text needs no source, because the agent writes it in its own words.
        is_text = len(value.split() if value.isascii() else words(value)) >= _FREE_TEXT_WORDS
        if value in ("True", "False") or is_text or _DATE_OR_TIME.fullmatch(value):
            return None
        if re.fullmatch(r"-?[\d.]+", value):
            return "number" if numbers(value) - self._numbers - {0, 1} else None
        if self._words.issuperset(words(value)):
            return None
        return "identifier" if re.search(r"[\d@]", value) else "word"


def _unbacked_claims(context: Context) -> Iterator[tuple[int, str]]:
    """Finds answers after a failed write, in any language, and English claims of a write that was never made."""
    tested = {step.number for step in context.steps}
    any_succeeded, failed = False, dict[str, ToolCall]()
    for step in context.session.steps:
        if (call := step.call) and context.may_write(call) and not call.withheld:
            any_succeeded |= not call.error
            failed.pop(call.name, None)
            failed |= {call.name: call} if call.error else {}
        elif step.answer and step.number in tested:
            for name in failed:
                yield step.number, f"The last call to {name} failed. The answer must not say that it was done."
            if not any_succeeded and (claim := _CLAIM.search(fold(step.answer))):
                yield step.number, f"The answer says {claim[0]!r}, and no call that changes anything has succeeded."
        if step.answer:
            failed.clear()
