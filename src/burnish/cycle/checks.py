"""The checks that both drivers make before a cycle's first model call, so that it does not spend in vain."""

from collections.abc import Sequence

from burnish.agents.source import FunctionSource
from burnish.cases.case import Case
from burnish.core.session import Session
from burnish.cycle.estimate import estimate
from burnish.cycle.rates import Rates
from burnish.cycle.records import Start
from burnish.models.calls import Caller
from burnish.models.names import LOCAL_PREFIX
from burnish.wiring.project import Project


def require_worth_starting(
    project: Project,
    start: Start,
    size: int,
    logged: Sequence[Session] = (),
    questions: Sequence[Case] = (),
    is_under_way: bool = False,
) -> None:
    """Checks the settings and the budget, and loads no model. `size` is how many sessions will be scored."""
    _ = project.golden.cases(), project.policy, project.scorers, project.sandbox
    if signal := project.outcome_signal:
        signal.require_readable(logged)
    if not start.options.eval_only:
        project.require_releasable()
    prompt = project.registry.get(start.version).text
    rates = Rates(project, prompt, start.options.model, logged)
    estimate(rates, start.options, size, questions).require_affordable(is_under_way)


async def require_answering_models(project: Project, start: Start) -> None:
    """One short call to each hosted model finds a wrong id or a missing right before any work is paid for."""
    config, callers = project.config, [project.judges_model()]
    models = []
    if not start.options.eval_only:
        callers += [project.writer, project.caller(config.user_model_id) if config.user_model_id else None]
        # A run_agent function calls its model with a client and a key of its own.
        if not isinstance(project.source, FunctionSource):
            models = project.runner.build(project.registry.get(start.version).text).models
    named = {model.model: model for model in [*models, *(caller.model for caller in callers if caller)]}
    for name, model in named.items():
        if not name.startswith(LOCAL_PREFIX):
            await Caller(model, project.meter).greet()
