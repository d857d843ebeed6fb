"""Simulation: scripted agents that pass each case with a set chance. No model runs, and no figure here is of one."""

from dataclasses import dataclass
from functools import cache, cached_property
from types import SimpleNamespace

from burnish.agents.team import Team
from burnish.cases.case import Case
from burnish.cases.guards import needed_guards
from burnish.core.config import Config
from burnish.core.session import Session, Turn
from burnish.scoring.panel import Panel
from burnish.scoring.scorer import one_score
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import Score

SOLID, HARD = 0.97, 0.10
SOLID_SHARE, FLAKY_SHARE, HARD_SHARE = 0.52, 0.12, 0.36
CATEGORIES = 10
MOST_JUDGE_SLIPS = 0.05
LIVE = "the live prompt"
CONFIG = Config(app_name="simulation")
# What the mean gains if every case that is not solid becomes so.
_ROOM = FLAKY_SHARE * (SOLID - 0.5) + HARD_SHARE * (SOLID - HARD)


@dataclass(frozen=True)
class Change:
    """How a candidate differs from the live prompt, over the whole population."""

    gain: float = 0
    """Net of whatever it breaks."""
    breaks: float = 0
    """The share of solid cases that become hard."""
    collapses: bool = False
    """The first category is solid under the live prompt, and hard under the candidate."""
    shakes: float = 0
    """How much less often each solid case passes."""
    is_alike: bool = False
    """Each case has one verdict, whichever prompt runs it."""

    def chance(self, case, before, rng):
        if self.collapses and case.category == "0":
            return HARD
        if before == SOLID:
            return HARD if rng.random() < self.breaks else SOLID - self.shakes
        collapsed = self.collapses / CATEGORIES
        to_make_up = (self.gain + collapsed * (SOLID - HARD)) / (1 - collapsed)
        fixes = (to_make_up + self.breaks * SOLID_SHARE * (SOLID - HARD) + self.shakes * SOLID_SHARE) / _ROOM
        return SOLID if rng.random() < fixes else before


class _Case(Case):
    """The product's case. It remembers its families, which the gate would work out afresh in every trial."""

    family = cached_property(Case.family.fget)
    question_family = cached_property(Case.question_family.fget)


@cache
def case(number, category):
    return _Case(question=f"Question {number}", category=str(category), role="holdout")


@cache
def _trial(number, category, passed):
    asked = case(number, category)
    verdict = one_score("task", Score.of(passed, "Scripted.", "model"))
    return Trial(case=asked, session=Session(session_id="", turns=[Turn(user=asked.question)]), verdict=verdict)


class World:
    """One trial's cases, prompts and judge. It stands in for both the gate's Evaluator and its Teacher."""

    def __init__(self, rng, size, change, repeats_exactly, even_categories, logs=None):
        """`logs` is how many logged successes the collapsing category has. By default it is left to chance."""
        self._rng, self._change, self._repeats_exactly = rng, change, repeats_exactly
        self._slips = rng.uniform(0, MOST_JUDGE_SLIPS)
        # The development side is as large as the held-out one.
        places = [(n, n % CATEGORIES if even_categories else rng.randrange(CATEGORIES)) for n in range(2 * size)]
        if logs is not None:
            places[size:] = [place for place in places[size:] if place[1]] + [(2 * size + n, 0) for n in range(logs)]
        self._all = [case(*place) for place in places]
        self._places = {each.id: place for each, place in zip(self._all, places, strict=True)}
        self._chances = {LIVE: {each.id: self._live_chance(each) for each in self._all}}
        self._results = {}
        self.cases = self._all[:size]
        given = None if logs is None else "0"
        successes = [each for each in self._all[size:] if each.category == given or self.passes(LIVE, each)]
        self.guards = needed_guards(successes, self.cases)
        self.panel = Panel(None)
        self.runner = SimpleNamespace(
            config=CONFIG,
            source=SimpleNamespace(team=Team.of_one),
            repeats_exactly=lambda _: repeats_exactly,
            model_names=lambda _: ["scripted"],
        )

    def new_candidate(self):
        prompt, live = f"candidate {len(self._chances)}", self._chances[LIVE]
        self._chances[prompt] = {each.id: self._change.chance(each, live[each.id], self._rng) for each in self._all}
        return prompt

    def passes(self, prompt, asked):
        """As judged. A model that repeats itself gives each prompt one draw a case, the judge's slip included."""
        key = (LIVE if self._change.is_alike else prompt, asked.id)
        if not ((self._repeats_exactly or self._change.is_alike) and key in self._results):
            right = self._rng.random() < self._chances[key[0]][asked.id]
            self._results[key] = right != (self._rng.random() < self._slips)
        return self._results[key]

    async def evaluate(self, prompt, cases, label):
        return [_trial(*self._places[each.id], self.passes(prompt, each)) for each in cases]

    async def settle_refusals(self, *arms, answered=()):
        return arms

    def _live_chance(self, asked):
        if self._change.collapses and asked.category == "0":
            return SOLID
        kinds = [SOLID, self._rng.uniform(0.3, 0.7), HARD]
        return self._rng.choices(kinds, [SOLID_SHARE, FLAKY_SHARE, HARD_SHARE])[0]


class MemoryStore:
    def __init__(self):
        self._data = {}

    def read(self, key):
        return self._data.get(key)

    def swap(self, key, expected, data):
        if self._data.get(key) != expected:
            return False
        self._data[key] = data
        return True

    def names(self, folder):
        return [key.removeprefix(f"{folder}/") for key in self._data if key.startswith(f"{folder}/")]

    def locate(self, key):
        return key
