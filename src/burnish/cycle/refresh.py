"""Updates the references of cases whose tool results have changed."""

from collections.abc import Sequence
from functools import partial

from burnish.cases.case import Case, redacted
from burnish.cases.staleness import find_stale, taught
from burnish.core.progress import log
from burnish.cycle.records import Questions
from burnish.optimize.teacher import Lesson
from burnish.wiring.project import Project
from burnish.wiring.stage_parts import teacher_of


async def stale_cases(project: Project, prompt: str, cases: Sequence[Case]) -> list[Case]:
    """Finds the stale cases, and returns them without their references. It runs tools and calls no model."""
    current = partial(project.runner.current_results, prompt)
    return await find_stale(cases, current, project.config.concurrency, project.redactor)


async def refresh(project: Project, prompt: str, cases: Sequence[Case]) -> Questions:
    if not (stale := await stale_cases(project, prompt, cases)):
        return Questions(cases=[])
    log.info("Teaching %d stale cases again.", len(stale))
    # This uses a separate teacher. Some of these cases are held out, and the cycle's teacher feeds the optimizer.
    lessons = await teacher_of(project, project.evaluator(await project.ready(prompt)), prompt).teach(stale)
    return Questions(cases=[redacted(updated(lesson), project.redactor) for lesson in lessons])


def updated(lesson: Lesson) -> Case:
    """The lesson's case, with the teacher's answer as its reference if that was verified."""
    is_proposal = any(call.withheld for call in lesson.tool_calls)
    if not lesson.good_answer or is_proposal:
        return lesson.case
    return taught(lesson.case, lesson.good_answer, lesson.tool_calls)
