"""Runs prompts through Burnish's runner and scorer, and saves each result, so that a step that stopped can go on."""

import asyncio

from google.adk.models.llm_request import LlmRequest
from google.genai import types
from pydantic import TypeAdapter
from tasks import runnable

from burnish.core.errors import ServiceError
from burnish.core.files import write_atomically
from burnish.core.records import digest
from burnish.models.calls import visible_text
from burnish.models.meter import Meter
from burnish.wiring.project import Project


class _SavingMeter(Meter):
    def __init__(self, folder):
        super().__init__()
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder

    async def once(self, key, kind, run):
        file, adapter = self._folder / digest(key), TypeAdapter(kind)
        if not file.exists():
            write_atomically(file, adapter.dump_json(await run()))
        return adapter.validate_json(file.read_bytes())


class Runner:
    """`calls` counts a saved result as it did when it was paid for."""

    def __init__(self, task, folder, sides, data):
        config = task.write_project(folder / "project", sides, data)
        saved = folder / "saved" / digest([task.text("agent.py"), task.text("config.json")])[:12]
        self._project = Project.open(config).with_meter(_SavingMeter(saved))
        # One loop for all the calls, because a model's client keeps its connections.
        self._wait_for = asyncio.Runner().run
        self._evaluator = self._project.evaluator(self._wait_for(self._project.ready(task.text())))
        self.calls = 0
        self.failure = None
        """Why a call to the writer failed, if one did."""

    def run(self, prompt, cases):
        trials = self._wait_for(self._evaluator.evaluate(prompt, list(map(runnable, cases)), "Running"))
        if unscored := [trial for trial in trials if trial.passed is None]:
            raise ServiceError(f"{len(unscored)} runs are unscored, so run it again. {unscored[0].verdict.reason}")
        self.calls += sum(trial.session.model_requests for trial in trials)
        return trials

    def score(self, sessions):
        return self._wait_for(self._evaluator.panel.score_logged(sessions))

    def write(self, message):
        """One call to the writer, in plain text."""
        model = self._project.writer.model

        async def ask():
            config = types.GenerateContentConfig()
            request = LlmRequest(model=model.model, contents=[types.UserContent(message)], config=config)
            text = "".join([visible_text(reply.content) async for reply in model.generate_content_async(request)])
            if not text.strip():
                raise ServiceError(f"{model.model} gave an empty reply.")
            return text

        self.calls += 1
        try:
            return self._wait_for(self._project.meter.once([model.model, message], str, ask))
        except Exception as error:
            self.failure = self._project.meter.failed(model.model, error)
            raise self.failure from error
