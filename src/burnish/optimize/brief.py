"""What an optimizer is given, and the development cases on which its candidates compete."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from burnish.cases.case import Case
from burnish.cases.selection import select_across_categories
from burnish.core.records import digest
from burnish.core.tools import ToolSignature
from burnish.optimize.changes import Editor
from burnish.optimize.diagnosis import Diagnosis
from burnish.optimize.teacher import Lesson
from burnish.scoring.trial import Trial

MAX_TAUGHT_CASES = 24
MAX_GUARD_CASES = 8
# If fewer cases are chosen, labelled ones are added up to this number.
_FEWEST_CASES = 20
# If a cure fixed every failure that it was run on, only this many more of its failures are run.
_FRESH_CASES_PER_CURE = 2


@dataclass(frozen=True)
class Brief:
    """Everything here is from the development side. `lessons` hold users' text: show a model `Arena.symptoms`."""

    editor: Editor
    lessons: Sequence[Lesson]
    rounds: int
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    policy: str | None = None
    """From policy_path."""
    rubric: str | None = None
    successes: Sequence[Trial] = ()
    """Logged runs that went well."""

    @property
    def prompt(self) -> str:
        return self.editor.team.prompt

    @property
    def tools(self) -> Sequence[ToolSignature]:
        return self.editor.tools

    @property
    def mendable(self) -> list[Lesson]:
        return [lesson for lesson in self.lessons if lesson.is_mendable]


@dataclass(frozen=True)
class ChosenCases:
    cases: list[Case]
    spare: list[Case]
    """Labelled cases that no candidate is scored on, so a prompt may quote them."""
    mendable: set[str]
    always_run: set[str]
    """Like `mendable`, the ids of cases."""


def choose_cases(brief: Brief, guards: Sequence[Case]) -> ChosenCases:
    diagnosis, settled = brief.diagnosis, _settled(brief)
    open_cases = [lesson.case for lesson in brief.mendable if lesson.case.id not in settled]
    mendable = select_across_categories([case for case in open_cases if case.id in diagnosis.explained], None)
    mendable += select_across_categories([case for case in open_cases if case not in mendable], None)
    del mendable[MAX_TAUGHT_CASES:]
    gaps = [lesson.case for lesson in brief.lessons if lesson.outcome == "gap"]
    pinned = [case for case in guards if case.role == "pinned"]
    earlier = select_across_categories([case for case in guards if case.role == "dev"], None)
    # Gaps are included so that a candidate loses points for making up an answer.
    cases = [*mendable, *gaps[:MAX_GUARD_CASES], *earlier[:MAX_GUARD_CASES], *pinned]
    cases += [trial.case for trial in brief.successes]
    chosen = list({case.id: case for case in cases}.values())
    used = {case.content_hash for case in chosen}
    labelled = [case for case in earlier if case.content_hash not in used and case.is_labelled]
    lacking = max(_FEWEST_CASES - len(chosen), 0)
    return ChosenCases(
        cases=[*chosen, *labelled[:lacking]],
        spare=labelled[lacking:],
        mendable={case.id for case in mendable},
        always_run={case.id for case in [*gaps, *pinned]},
    )


def _settled(brief: Brief) -> set[str]:
    """The ids of failures that need no more runs, because a cure has mended every one like them."""
    diagnosis, settled = brief.diagnosis, set[str]()
    merged = brief.editor.apply([change for lead in [*diagnosis.cures, *diagnosis.leads] for change in lead.changes])
    for cure in (cure for cure in diagnosis.cures if cure.fixed_share == 1):
        tried = [trial.case.id for trial in cure.trials]
        fresh = [each for each in cure.case_ids if each not in tried]
        # The cure's own runs are reused for free, unless other edits are merged with it.
        settled.update((fresh if cure.prompt_hash == digest(merged) else fresh + tried)[_FRESH_CASES_PER_CURE:])
    return settled
