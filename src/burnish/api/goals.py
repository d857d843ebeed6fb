"""Turning logged conversations into held-out goals."""

from collections.abc import Sequence

from burnish.agents.goals import goals_of, last_steps
from burnish.cases.case import Case
from burnish.cases.split import Split
from burnish.cases.steps import Cutter
from burnish.core.concurrency import wait_for
from burnish.core.errors import InputError
from burnish.cycle.input import read_input
from burnish.cycle.journal import new_cycle_id
from burnish.cycle.records import CycleOptions
from burnish.wiring.project import Project


def add_goals(project: Project, sources: Sequence[str], count: int) -> list[Case]:
    """Adds goals from held-out conversations only, because a cycle on the same logs learns from the others."""
    logged = read_input(project, CycleOptions(sources=list(sources))).logged
    golden, origin = project.golden.cases(), {"role": "holdout", "cycle_id": new_cycle_id()}
    sessions = [session for session in (logged.sessions if logged else ()) if session.steps]
    cutters = [Cutter(session, project.config.read_only_tools) for session in sessions]
    ends = [each.case(each.session.steps[-1]) for each in cutters if each.can_cut(len(each.session.turns) - 1)]
    split, known = Split(golden), [case for case in golden if case.is_conversation]
    steps = last_steps(
        [*known, *(end.model_copy(update=origin) for end in ends if split.is_held_out(end.split_key))], count
    )
    if not steps:
        raise InputError(f"None of the {len(cutters)} conversations is both held out and without a goal already.")
    goals = wait_for(goals_of(steps, project.writer, project.config.concurrency))
    return project.golden.add(goals, "goals drawn from logs")
