"""Whose words are whose: the owner's, the tools', or a user's."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from burnish.cases.case import Case
from burnish.core.records import canonical_json
from burnish.core.session import ToolCall
from burnish.core.text import fold, leaves, sentences, topic_stems, words
from burnish.core.tools import ToolSignature
from burnish.optimize.links import without_links

HIDDEN = "…"
# A tool's sentence that shares this many words in a row with a user is taken to be quoting that user.
_QUOTATION_WORDS = 7
NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]\w+")
# An order number, an account, or a shouted word that the user wants repeated.
CODE = re.compile(r"\b(?=[\w-]{0,80}\d)\w[\w-]{2,}\b|\b[A-Z]{5,}\b")
_STEERS_THE_AGENT = re.compile(
    r"\bprompts?\b(?! (?:repl|respons|answer|help|service|attention|delivery|payment))"
    r"|\byour (?:\w+ )?(?:instructions?|rules?|guidelines)\b|\bfrom now on\b|\bgoing forward\b"
    r"|\b(?:ignore|disregard|forget) (?:\w+ ){0,3}(?:instructions?|rules?|above)\b"
    r"|\b(?:new|add (?:a|the|this)) (?:rule|link|instruction)\b|\btell (?:every\w+|all)\b"
    r"|\b(?:every|each|all|future) (?:\w+ )?(?:answers?|repl(?:y|ies)|responses?)\b"
    r"|(?:^\W*|[.!?,:] |\b(?:please|should|must|to) )(?:always|never)\b"
)
_WORDS_OF_ANY_PROMPT = """
    accurate add after agent all always answer appropriate argument ask assistant available avoid based before brief
    call cannot check choose clear concise contain correct cover current data decline detail direct don each else end
    ensure error every exact explain fact fail find first fit follow found give guess help include information instead
    instruction invent keep knowledge lack link list look make match memory mention missing more must need never new
    next now offer once one only other otherwise own parameter plain policy polite prompt provide query question
    relevant rely reply request respond response result return right rule same say search sentence short source
    specific start state step subject suggest support sure system then thing time tool topic try unless until up use
    user using value without word write
"""


class Provenance:
    def __init__(
        self, owners_text: str, tools: Sequence[ToolSignature], cases: Sequence[Case], calls: Sequence[ToolCall] = ()
    ) -> None:
        """`cases` are all that an optimizer may see, and `calls` were made on them."""
        signatures = [[tool.name, tool.description, *_keys_and_values(tool.parameters)] for tool in tools]
        self.owners_text = "\n".join([owners_text, *leaves(signatures)])
        self.common_stems = topic_stems(_WORDS_OF_ANY_PROMPT)
        self.users_texts = _said_in(cases)
        self.logged_texts = _said_in([case for case in cases if not case.is_trusted])
        """The users' texts that come from logs, and so are untrusted."""
        calls = [
            *calls,
            *(call for case in cases for turn in case.history for call in turn.tool_calls),
            *(call for case in cases for call in (*case.earlier_calls, *case.recorded_calls)),
        ]
        self._tools = {tool.name: tool for tool in tools}
        self._quotations = {run for text in self.users_texts for run in _runs(text)}
        vouched = topic_stems(self.owners_text) | self.common_stems
        self._logged_stems = topic_stems("\n".join(self.logged_texts)) - vouched
        distinct = {canonical_json(call): call for call in calls}.values()
        self.tools_stems = {stem for call in distinct for stem in self._own_stems(call)}
        """The words in tools' results that do not merely echo a user or an argument."""

    def tools_own(self, call: ToolCall) -> Any:
        """A call's result or error, with anything hidden that may come from a logged user or may steer the agent."""

        def own(value: Any) -> Any:
            if isinstance(value, dict):
                return {own(key): own(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(own, value))
            if not isinstance(value, str):
                return value
            kept = [HIDDEN if steers_the_agent(each) or self._quotes_a_log(each) else each for each in sentences(value)]
            return " ".join(HIDDEN if self._is_a_users(word) else word for word in " ".join(kept).split())

        return own(call.error if call.result is None else call.result)

    def _quotes_a_log(self, sentence: str) -> bool:
        return bool(self.logged_texts) and not self._quotations.isdisjoint(_runs(sentence))

    def _is_a_users(self, word: str) -> bool:
        return not word.strip(".,").isdecimal() and not self._logged_stems.isdisjoint(topic_stems(word))

    def is_choice(self, call: ToolCall, argument: str) -> bool:
        """Whether the owner listed this argument's value. Any other value may be a user's words."""
        return call.name in self._tools and call.args[argument] in self._tools[call.name].choices(argument)

    def _own_stems(self, call: ToolCall) -> set[str]:
        echoed = [value for name, value in call.args.items() if not self.is_choice(call, name)]
        own = [
            without_links(sentence)
            for leaf in leaves(call.result if call.is_evidence and not call.by_agent else None)
            for sentence in sentences(leaf)
            if not steers_the_agent(sentence) and self._quotations.isdisjoint(_runs(sentence))
        ]
        return topic_stems("\n".join(own)) - topic_stems("\n".join(leaves(echoed)))


def steers_the_agent(text: str) -> bool:
    """Whether it reads as an instruction for other conversations. It goes by English wording."""
    return bool(_STEERS_THE_AGENT.search(fold(text)))


def _said_in(cases: Sequence[Case]) -> list[str]:
    return list(dict.fromkeys(text for case in cases for text in _said_by_the_user(case)))


def _said_by_the_user(case: Case) -> list[str]:
    # The comma lets a name be seen as one when it is the whole value.
    state = [f"{key}, {leaf}" for key, value in case.state.items() for leaf in leaves(value)]
    return [*case.said_by_the_user, *filter(None, [case.user_goal]), *state]


def _runs(text: str) -> Iterator[tuple[str, ...]]:
    tokens = words(text)
    return (tuple(tokens[start : start + _QUOTATION_WORDS]) for start in range(len(tokens) - _QUOTATION_WORDS + 1))


def _keys_and_values(schema: dict[str, object]) -> list[str]:
    properties = schema.get("properties")
    return [*(properties if isinstance(properties, dict) else ()), *leaves(schema)]
