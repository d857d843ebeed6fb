"""Builds the optimizers that a config names."""

from burnish.core.errors import missing_extra
from burnish.local.edits import SmallModelEdits
from burnish.models.traits import traits_of
from burnish.optimize.analyst import Analyst
from burnish.optimize.edits import Edits
from burnish.optimize.repair import Repair
from burnish.optimize.rewrite import Rewrite
from burnish.optimize.search import Optimizer
from burnish.wiring.project import Project


def optimizers_of(project: Project) -> list[Optimizer]:
    match project.config.optimizer:
        case "edits":
            return [Edits(), SmallModelEdits()]
        case "rewrite":
            return [Rewrite(project.writer)]
        case "gepa":
            from burnish.optimize.gepa import Gepa

            return [Gepa(project.writer)]
        case "vertex":
            try:
                from burnish.cloud.vertex_optimizer import VertexOptimizer
            except ImportError as error:
                raise missing_extra("The vertex optimizer", "cloud") from error
            return [VertexOptimizer(*project.vertex_place(), project.meter, Rewrite(project.writer))]
        case "auto":
            is_small = project.runner.traits(project.registry.live().text).is_small
            writers = [Repair(analyst)] if (analyst := analyst_of(project)) else []
            return [Edits(), *([SmallModelEdits()] if is_small else []), *writers]


def analyst_of(project: Project) -> Analyst | None:
    """The analyst, or None if the writer is a small model, whose edits make a prompt worse."""
    writer = project.writer
    return None if traits_of(writer.model).is_small else Analyst(writer, project.policy, project.config.judge_rubric)
