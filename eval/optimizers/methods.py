"""The methods compared. Each takes a project, a task, a budget and a seed, and returns a prompt.

All see the same development cases with their labels, and none sees a test case. The project's meter counts their calls.
"""

import asyncio
import random
from contextlib import suppress

import gepa
from google.adk.models.llm_request import LlmRequest
from google.genai import types
from pydantic import BaseModel

from burnish.cases.selection import select_across_categories
from burnish.core.errors import BudgetError
from burnish.core.records import canonical_json
from burnish.models.calls import UnusableReply, visible_text
from burnish.optimize.experiment import Experiment
from burnish.optimize.search import Arena, Brief, search

FIRST_LOOK = 12
_WRITTEN_TOKENS = 1024
_REWRITE = (
    "You improve the system prompt of an AI agent. You get the current prompt, the agent's tools, and runs that "
    'failed. Write a whole new prompt that would avoid such failures. Reply with JSON: {"prompt": "..."}'
)


class Rewritten(BaseModel):
    prompt: str


def evaluator_of(project, task):
    return project.evaluator(asyncio.run(project.ready(task.first_prompt)))


def no_change(project, task, budget, seed):
    return task.first_prompt


def teachers_prompt(project, task, budget, seed):
    """The first prompt less what the experiment blames, and told to look before it answers. No budget stops it."""
    evaluator = evaluator_of(project, task)
    diagnosis = asyncio.run(_diagnose(project, evaluator, task, seed))
    return project.teacher(evaluator, task.first_prompt, diagnosis.blamed).prompts[0]


def one_rewrite(project, task, budget, seed):
    evaluator = evaluator_of(project, task)

    async def rewrite():
        message = {
            "prompt": task.first_prompt,
            "tools": {tool.name: tool.description for tool in evaluator.panel.tools},
            "failures": [_feedback(trial) for trial in await _first_failures(evaluator, task, seed)],
        }
        return (await project.writer.ask(_REWRITE, canonical_json(message), Rewritten, _WRITTEN_TOKENS)).prompt

    try:
        return asyncio.run(rewrite())
    except UnusableReply:
        return task.first_prompt


def stock_gepa(project, task, budget, seed):
    """The library's defaults, with the full text of each run as feedback and none of Burnish's checks."""

    async def reflect(message):
        project.meter.charge()
        config = types.GenerateContentConfig(max_output_tokens=_WRITTEN_TOKENS)
        model = project.writer.model
        request = LlmRequest(model=model.model, contents=[types.UserContent(message)], config=config)
        return "".join([visible_text(reply.content) async for reply in model.generate_content_async(request)])

    cases = _spread(task.dev, seed)
    half = len(cases) // 2
    result = gepa.optimize(
        {"prompt": task.first_prompt},
        trainset=cases[:half],
        valset=cases[half:],
        adapter=_Adapter(evaluator_of(project, task)),
        reflection_lm=lambda message: asyncio.run(reflect(message)),
        # It finishes the step that it is in, so it may go over. The table gives what it spent.
        stop_callbacks=lambda state: project.meter.model_calls >= budget,
        seed=seed,
    )
    return result.best_candidate["prompt"]


def auto(project, task, budget, seed):
    """A cycle's stages up to the gate. The development cases are its golden set, and a few of them its traffic."""
    prompt, rounds = task.first_prompt, project.config.optimizer_max_iterations
    evaluator = evaluator_of(project, task)

    async def optimize():
        with project.meter.holding_back(project.config.budget.max_model_calls - budget, 0, when=lambda: True):
            diagnosis = await _diagnose(project, evaluator, task, seed)
            teacher = project.teacher(evaluator, prompt, diagnosis.blamed)
            teacher.take_as_taught(diagnosis.reruns)
            lessons = await teacher.teach([trial.case for trial in diagnosis.reruns])
            brief = Brief(project.editor(prompt, evaluator.panel.tools), lessons, rounds, diagnosis)
            arena = Arena(brief, _spread(task.dev, seed), evaluator, teacher)
            return (await search(project.optimizers(), brief, arena)).finalist or prompt

    with suppress(BudgetError):
        return asyncio.run(optimize())
    return task.first_prompt


def _spread(cases, seed):
    """Shuffled, and then dealt so that every stretch covers the categories."""
    return select_across_categories(random.Random(seed).sample(cases, len(cases)), None)


async def _first_failures(evaluator, task, seed):
    trials = await evaluator.evaluate(task.first_prompt, _spread(task.dev, seed)[:FIRST_LOOK], "First look")
    return [trial for trial in trials if trial.passed is False]


async def _diagnose(project, evaluator, task, seed):
    failures = [trial.case for trial in await _first_failures(evaluator, task, seed)]
    experiment = Experiment(evaluator, project.editor(task.first_prompt, evaluator.panel.tools))
    return await experiment.diagnose(failures, project.config.optimizer_max_iterations)


def _feedback(trial):
    calls = [f"{call.as_code} returned {canonical_json(call.result)}" for call in trial.turn.tool_calls]
    return {
        "Inputs": trial.case.question,
        "Generated Outputs": "\n".join([*calls, trial.turn.answer or ""]),
        "Feedback": "The response is correct." if trial.passed else f"The response is wrong. {trial.verdict.reason}",
    }


class _Adapter:
    propose_new_texts = None

    def __init__(self, evaluator):
        self._evaluator = evaluator

    def evaluate(self, batch, candidate, capture_traces=False):
        trials = asyncio.run(self._evaluator.evaluate(candidate["prompt"], batch, "GEPA"))
        scores = [float(bool(trial.passed)) for trial in trials]
        return gepa.EvaluationBatch([trial.turn.answer for trial in trials], scores, trials if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"prompt": [_feedback(trial) for trial in eval_batch.trajectories]}
