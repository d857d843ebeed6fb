"""An index of what the tools have returned, for suggesting the call that may answer a question."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product

from burnish.agents.team import TRANSFER
from burnish.cases.case import Case
from burnish.core.session import ToolCall
from burnish.core.text import leaves, topic_stems
from burnish.core.tools import ToolSignature

_MAX_UNSEEN = 32


class ToolResultIndex:
    def __init__(self, tools: Sequence[ToolSignature]) -> None:
        self._tools = {tool.name: tool for tool in tools if tool.may_run and tool.on_root}
        self._calls: dict[str, ToolCall] = {}
        self._stems: dict[str, set[str]] = {}

    def unseen(self) -> list[ToolCall]:
        """Calls not yet made, of the tools that need only enumerated arguments and have few combinations of them."""
        calls = []
        for tool in self._tools.values():
            choices = {name: tool.choices(name) for name in tool.parameters.get("required", [])}
            if choices and tool.name != TRANSFER and math.prod(map(len, choices.values())) <= _MAX_UNSEEN:
                combinations = product(*choices.values())
                calls += [ToolCall(name=tool.name, args=dict(zip(choices, each, strict=True))) for each in combinations]
        return [call for call in calls if call.as_code not in self._calls][:_MAX_UNSEEN]

    def note(self, case: Case, calls: Iterable[ToolCall]) -> None:
        """Indexes only results that cannot be personal: those of enumerated arguments, in a session with no state."""
        for call in calls if not case.state else ():
            tool = self._tools.get(call.name)
            if tool and call.is_evidence and all(value in tool.choices(name) for name, value in call.args.items()):
                self._calls[call.as_code] = call
                self._stems[call.as_code] = topic_stems(" ".join(leaves([call.args, call.result])))

    def best(self, question: str, tried: Sequence[ToolCall]) -> ToolCall | None:
        """The untried call whose result shares the rarest words with the question, if no tried one does better."""
        asked = topic_stems(question)
        spread = Counter(each for stems in self._stems.values() for each in stems & asked)
        scores = {code: sum(1 / spread[each] for each in sorted(stems & asked)) for code, stems in self._stems.items()}
        floor = max((scores.pop(call.as_code, 0) for call in tried), default=0)
        leads = [code for code in sorted(scores) if scores[code] and scores[code] >= floor]
        return self._calls[max(leads, key=scores.__getitem__)] if leads else None
