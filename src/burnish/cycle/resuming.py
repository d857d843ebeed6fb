"""Whether `--resume` goes on with the last cycle, or starts afresh."""

from dataclasses import dataclass

from burnish.core.progress import log
from burnish.cycle.journal import START, Journal, unfinished_cycle
from burnish.cycle.records import CycleOptions, Start
from burnish.wiring.project import Project


@dataclass(frozen=True)
class Resumption:
    options: CycleOptions
    cycle_id: str | None = None
    """None to start afresh."""
    has_proposed: bool = False
    """Whether the cycle has already put its candidate in the registry."""


def resumption(project: Project, options: CycleOptions) -> Resumption:
    if not (cycle_id := unfinished_cycle(project.store)):
        return Resumption(options)
    journal = Journal(project.store, cycle_id)
    if not (start := journal.read(START, Start)):
        return Resumption(options, cycle_id)
    # A cycle that has proposed its candidate always resumes, because a fresh start would lose its mined cases.
    if any(entry.author == journal.author for entry in project.registry.history().entries):
        return Resumption(start.options, cycle_id, has_proposed=True)
    # With no options given, even a fresh start keeps the cycle's traffic and its --eval-only.
    options = start.options if options == CycleOptions() else options
    changes = {
        "The live prompt has": start.version != project.registry.live().version,
        "The agent's code or settings have": start.agent not in (None, project.agent_digest),
        "The options have": options != start.options,
    }
    if what := next((what for what, changed in changes.items() if changed), None):
        log.info("%s changed since the unfinished cycle, so this one starts afresh.", what)
        return Resumption(options)
    return Resumption(options, cycle_id)
