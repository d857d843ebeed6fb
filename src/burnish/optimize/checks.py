"""What rules an optimizer's candidate out before it is ever run."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from burnish.cases.case import Case
from burnish.core.passages import locked_sections
from burnish.core.session import ToolCall
from burnish.core.text import leaves, numbers, sentences, spelled_numbers, stem, topic_stems, topic_words, words
from burnish.optimize.changes import Editor
from burnish.optimize.endings import stops_short
from burnish.optimize.form import faults_of_form
from burnish.optimize.links import invisible_characters, links
from burnish.optimize.provenance import CODE, NAME, Provenance, steers_the_agent
from burnish.privacy import placeholders
from burnish.scoring.standard import dropped_sentences
from burnish.template import variables

MIN_CHARACTERS = 50
_PHRASE_WORDS = 4
# Fewer of an ordinary question's words than this turn up in one sentence by chance.
_BORROWED_WORDS = 3


class CandidateChecks:
    def __init__(
        self,
        incumbent: Mapping[str, str],
        provenance: Provenance,
        calls: Sequence[ToolCall] = (),
        max_characters: int = 20_000,
    ) -> None:
        """`incumbent` has each agent's instruction and each tool's description."""
        self._incumbent = incumbent
        self._max_characters = max_characters
        self._provenance = provenance
        self._public = provenance.owners_text
        self._examples: set[str] = set()
        self._facts = [leaf for call in calls if call.is_evidence and not call.by_agent for leaf in leaves(call.result)]

    @classmethod
    def of(
        cls,
        editor: Editor,
        owners: Sequence[str | None],
        cases: Sequence[Case],
        calls: Sequence[ToolCall],
        longest: int,
    ) -> "CandidateChecks":
        """`owners` are the owner's texts beside the prompt."""
        text = "\n".join(filter(None, [*editor.team.parts.values(), *owners]))
        return cls(editor.texts, Provenance(text, editor.tools, cases, calls), calls, longest)

    def allow(self, sentences: Sequence[str], examples: str = "") -> None:
        """Exempts `sentences` from the checks for copying, and lets a candidate quote whole lines of `examples`."""
        self._public = "\n".join([self._public, *sentences])
        self._examples.update(examples.splitlines())

    def rejection(self, texts: Mapping[str, str], by_model: bool = True, read_logs: bool = False) -> str | None:
        """Why a candidate may not be used, or None. It quotes only the candidate and the incumbent.

        A writer that has `read_logs` may name what users ask about, since a person or trust_logs answers for its words.
        """
        if strays := {part for part, text in texts.items() if text.strip()} - self._incumbent.keys():
            return f"It has a section for {min(strays) or 'the main text'}, which no agent reads."
        changed = {part: text for part, text in texts.items() if text != self._incumbent.get(part, text)}
        faults = (self._fault(self._incumbent[part], text, by_model, read_logs) for part, text in changed.items())
        return next(filter(None, faults), None)

    def _fault(self, incumbent: str, candidate: str, by_model: bool, read_logs: bool) -> str | None:
        if fault := self._fault_of_form(incumbent, candidate, by_model):
            return fault
        if added := placeholders(candidate) - placeholders(incumbent):
            return f"It holds a placeholder for someone's personal details ({min(added)})."
        if hidden := invisible_characters(candidate) - invisible_characters(self._public):
            return f"It adds an invisible character (U+{ord(min(hidden)):04X})."
        if added := links(candidate) - links(self._public):
            return f"It adds a link or an address ({min(added)}). Only a person may add one."
        # Check only new sentences, since two old ones that become neighbours copy nothing.
        new = "\n".join(line for line in candidate.split("\n") if line not in self._examples)
        written = dropped_sentences(new, incumbent)
        new = "\n".join(written)
        # A small edit that only corrects a figure puts no more facts in the prompt than it had.
        corrected = set() if by_model else set(map(_without_figures, dropped_sentences(incumbent, candidate)))
        if fact := self._copied_fact("\n".join(each for each in written if _without_figures(each) not in corrected)):
            return f"It copies a fact from tool output ({fact}). Facts change, so they belong in the tools."
        if copied := self._copied_from_a_user(new) or self._borrowed_words(new, read_logs):
            return f"It copies a user's words ({copied})."
        return None

    def _fault_of_form(self, incumbent: str, candidate: str, by_model: bool) -> str | None:
        least = min(MIN_CHARACTERS, len(incumbent.strip())) if by_model else 1
        if len(candidate.strip()) < least:
            return f"It is under {least} characters." if by_model else "It is empty."
        if changed := variables(candidate) ^ variables(incumbent):
            return f"It drops or invents the template variable {{{min(changed)}}}."
        if faults := faults_of_form(incumbent, candidate, self._max_characters, ()):
            return faults[0]
        if len(locked_sections(candidate)) > len(locked_sections(incumbent)):
            return "It adds a locked section. Only a person may add one."
        return "It stops short, as if it was cut off." if by_model and stops_short(incumbent, candidate) else None

    def _copied_from_a_user(self, candidate: str) -> str | None:
        said = self._provenance.users_texts
        details = [detail for text in said for detail in (*NAME.findall(text), *CODE.findall(text))]
        return self._copied_word(candidate, details) or self._copied_phrase(candidate, said)

    def _borrowed_words(self, candidate: str, read_logs: bool) -> str | None:
        """Finds words that only a logged user has used, in any order. From a user's instruction, one is enough."""
        vouched = topic_stems(self._public) | self._provenance.common_stems | self._provenance.tools_stems
        novel = [{word for word in topic_words(line) if stem(word) not in vouched} for line in sentences(candidate)]
        for text in self._provenance.logged_texts:
            stems, too_many = (
                topic_stems(text),
                1 if steers_the_agent(text) else math.inf if read_logs else _BORROWED_WORDS,
            )
            for sentence in novel:
                borrowed = sorted(word for word in sentence if stem(word) in stems and not word.isdecimal())
                if _word_count(borrowed) >= too_many:
                    return ", ".join(borrowed)
        return None

    def _copied_fact(self, candidate: str) -> str | None:
        facts = "\n".join(self._facts)
        # A number that the live prompt already has still counts as copied if it gains the same unit as in a result.
        quantities = _quantities(candidate) - _quantities(self._public)
        if shared := quantities & _quantities(facts):
            return " ".join(map(str, min(shared)))
        if copied := (numbers(candidate) - numbers(self._public)) & numbers(facts):
            return str(min(copied))
        return self._copied_word(candidate, NAME.findall(facts)) or self._copied_phrase(candidate, self._facts)

    def _copied_word(self, candidate: str, names: Sequence[str]) -> str | None:
        # A user who writes "ALWAYS" must not put that word out of every optimizer's reach.
        for name in (name for name in names if name in candidate and topic_stems(name) - self._provenance.common_stems):
            whole = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
            if whole.search(candidate) and not re.search(whole.pattern, self._public, re.IGNORECASE):
                return name
        return None

    def _copied_phrase(self, candidate: str, sources: Sequence[str]) -> str | None:
        new = _phrases(candidate) - _phrases(self._public)
        return min(new & set().union(*map(_phrases, sources)), default=None)


def _without_figures(sentence: str) -> str:
    return re.sub(r"\d+(?:[.,]\d+)*", "0", sentence)


def _word_count(found: Sequence[str]) -> int:
    """Counts words. A script without spaces comes as overlapping pairs of characters, about three to a word."""
    pairs = sum(len(word) == 2 and not word.isascii() for word in found)
    return len(found) - pairs + math.ceil(pairs / 3)


def _quantities(text: str) -> set[tuple[str, str]]:
    """Each number, in digits or spelled out, with the word after it."""
    tokens = words(re.sub(r"(?m)^\W*\d{1,2}[.)]\s", "", text))
    return {
        (str(number), unit)
        for token, unit in pairwise(tokens)
        for number in numbers(token) | spelled_numbers(token)
        if topic_words(unit) and token != "one"
    }


def _phrases(text: str) -> set[str]:
    """The runs of words that are too specific to recur by chance. Punctuation ends a run."""
    found = set()
    for clause in re.split(r"[,;:.!?\n](?!\d)", text):
        tokens = words(clause)
        for start in range(len(tokens) - _PHRASE_WORDS + 1):
            phrase = " ".join(tokens[start : start + _PHRASE_WORDS])
            if len(topic_words(phrase)) >= _PHRASE_WORDS - 1:
                found.add(phrase)
    return found
