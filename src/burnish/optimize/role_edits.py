"""Small edits for an agent that routes questions, or that only words the answer. `edits` knows only about tools."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from burnish.agents.team import Member
from burnish.core.text import stem, topic_stems, topic_words
from burnish.optimize.blame import Blamer
from burnish.optimize.passages import passages, without
from burnish.optimize.prompt_rules import PromptRules
from burnish.optimize.provenance import Provenance
from burnish.optimize.roles import HAND_OVER, RELAY, how_to_reach, working_tools
from burnish.optimize.search import Arena, Brief
from burnish.optimize.teacher import Lesson

_TRIES_PER_ROUND = 6
_CUES_PER_AGENT = 8
_HEADING = "Who answers what:"


@dataclass(frozen=True)
class RoleEdits:
    blamer: Blamer
    member: Member
    lessons: Sequence[Lesson]
    """All that were taught, whoever is to blame for them."""

    async def optimize(self, brief: Brief, arena: Arena) -> None:
        for _ in range(brief.rounds):
            tried = {attempt.text for attempt in arena.attempts}
            fresh = (edit for edit in self._edits(brief, arena) if edit[0] not in tried | {arena.leader})
            for text, change in list(islice(fresh, _TRIES_PER_ROUND)):
                if (await arena.challenge(text, change)).accepted:
                    break
            if not arena.failures:
                return

    def _edits(self, brief: Brief, arena: Arena) -> Iterator[tuple[str, str]]:
        own = {lesson.case.id for lesson in brief.taught}
        taught = {lesson.case.id: lesson for lesson in self.lessons if lesson.case.id in own}
        failures = [trial for trial in arena.failures if trial.case.id in taught]
        has_tools = bool(working_tools(self.blamer.team, self.member, brief.tools))
        misrouted = any(self._delegates(taught[trial.case.id]) for trial in failures)
        if not failures or (has_tools and not misrouted):
            return
        prompt = arena.leader
        anatomy = PromptRules(prompt, brief.tools)
        cleared = without(prompt, anatomy.fallbacks)
        if misrouted:
            lines = "" if _HEADING in prompt else self._routing(brief)
            for number, wording in enumerate(HAND_OVER, 1):
                added = [text for text in (wording, lines) if text and text not in prompt]
                yield _append(cleared, *added), f"Add hand-over directive {number}{' and routing lines' * bool(lines)}"
        if RELAY not in prompt:
            yield _append(cleared, RELAY), "Say to answer from what was found"
        # What the failed answers echo, or what names the agent that wrongly got the question, goes first.
        said = [topic_stems(f"{trial.turn.answer or ''} {trial.case.question}") for trial in failures]
        removable = [passage for passage in passages(prompt) if not passage.overlaps(anatomy.protected)]
        echoes = {passage: sum(len(stems & topic_stems(passage.text)) for stems in said) for passage in removable}
        for passage in sorted(filter(echoes.__getitem__, removable), key=lambda each: -echoes[each] / len(each.text)):
            yield without(prompt, [passage]), f"Remove {passage.text[:40]!r}"

    def _delegates(self, lesson: Lesson) -> set[str]:
        """Those that the teacher passed this question to."""
        steps = (step for path in self.blamer.route(lesson) for step in pairwise(path))
        return {after for before, after in steps if before == self.member.name}

    def _routing(self, brief: Brief) -> str:
        """For each agent, the words that led the teacher to it alone. A user's word counts only if a tool uses it."""
        provenance = Provenance("", brief.tools, brief.lessons)
        vouched = (topic_stems(provenance.owners_text) | provenance.tools_stems) - provenance.common_stems
        cues: dict[str, Counter[str]] = defaultdict(Counter)
        for lesson in self.lessons:
            asked = [word for word in topic_words(lesson.case.question) if word.isalpha() and stem(word) in vouched]
            for name in sorted(self._delegates(lesson)) or [self.member.name]:
                cues[name].update(asked)
        lines = []
        for name in filter(cues.__contains__, self.member.delegates):
            others = {stem(word) for other in cues if other != name for word in cues[other]}
            telling = {stem(word): word for word, _ in cues[name].most_common() if stem(word) not in others}
            if shown := sorted(islice(telling.values(), _CUES_PER_AGENT)):
                lines.append(f"- For {', '.join(shown)}: {how_to_reach(self.member, name)}.")
        return "\n".join([_HEADING, *lines]) if lines else ""


def _append(prompt: str, *paragraphs: str) -> str:
    return "\n\n".join([prompt.rstrip(), *paragraphs]).lstrip("\n") + "\n"
