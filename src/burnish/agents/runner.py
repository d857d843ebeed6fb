"""Runs an agent on cases, and turns each run into a Session."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar, cast

from burnish.agents.adk.agent import AdkAgent
from burnish.agents.agent import Agent, Conversation, Production
from burnish.agents.attached import attached, detached, opening, uncarried
from burnish.agents.callbacks import Consent
from burnish.agents.containment import contained, exits_as_errors
from burnish.agents.environment import Environment
from burnish.agents.playing import Play
from burnish.agents.recorder import Recorder
from burnish.agents.sandbox import Sandbox, StandIns
from burnish.agents.simulated_user import SimulatedUser
from burnish.agents.source import AgentSource
from burnish.agents.threads import thread_bound_tool
from burnish.cases.case import Case
from burnish.cases.steps import is_replayed
from burnish.core.candidate import Candidate
from burnish.core.concurrency import map_limited
from burnish.core.config import Config
from burnish.core.errors import InputError, ServiceError, describe
from burnish.core.outage import reports_an_outage
from burnish.core.progress import log
from burnish.core.records import FORMAT, Record, canonical_json, now
from burnish.core.session import NO_RESULT, Session, ToolCall, Turn
from burnish.core.tools import ToolSignature
from burnish.models.calls import Caller
from burnish.models.clock import RunClock
from burnish.models.meter import Meter, ModelFailure, RefusedRequest
from burnish.models.names import canonical_name
from burnish.models.traits import Traits, traits_of
from burnish.privacy import Redactor
from burnish.scoring.expectations import check_case
from burnish.scoring.scorer import steps_under_test
from burnish.scoring.verdict import Score
from burnish.telemetry.sampling import tracing

MAX_SECONDS_PER_RUN = 900
_MAX_STATES_LISTED = 20

Value = TypeVar("Value")
Hints = Mapping[str, str | ToolCall]
"""By case id: words that follow the question, or the call to start with."""


class Run(Record):
    session: Session
    checked: Score | None
    """The case's own checks, applied before the run was redacted."""


class _Outage(Exception):
    """Carries a run whose model or tool was down past `Meter.once`, so that it is not saved as a result."""

    def __init__(self, run: Run, of_model: bool) -> None:
        self.run = run
        self.of_model = of_model


@dataclass(frozen=True)
class AgentRunner:
    source: AgentSource
    config: Config
    meter: Meter
    model: str | None = None
    """Replaces the agent's own model."""
    redactor: Redactor | None = field(default_factory=Redactor)
    """With None, sessions are not redacted, and so are never saved."""
    production: Production | None = None
    thread_bound_tools: set[str] = field(default_factory=set)
    """Tools that have failed in a worker thread. Once there is one, no tool runs in a worker thread."""
    sandbox: Sandbox | None = None
    users_model: Callable[[], Caller] | None = None
    """Gives the model that plays the user, for a case with a user_goal."""

    def build(self, prompt: str) -> Agent:
        agent = self.source.build(Candidate.of(prompt, self.model))
        agent.require_guardable(self.config.read_only_tools)
        agent.keep_callbacks(Consent(self.config.safe_callbacks, self.config.skip_callbacks))
        return agent

    def model_names(self, prompt: str) -> list[str]:
        return _model_names(self.build(prompt))

    def repeats_exactly(self, prompt: str) -> bool:
        return self.traits(prompt).repeats_exactly

    def traits(self, prompt: str) -> Traits:
        return _traits(self.build(prompt))

    def would_run(self, case: Case, call: ToolCall) -> bool:
        """Whether the call would really run. False for a sandbox case, whose records end with its run."""
        return self.source.has_code and not self._sandbox(case) and self._environment(case).may_run(call)

    async def tools(self, agent: Agent, cases: Sequence[Case] = ()) -> list[ToolSignature]:
        """A toolset may choose its tools by the session's state, so the states of `cases` are tried too."""
        states = {canonical_json(state): state for state in [self.config.session_state, *map(self._state, cases)]}
        found: dict[str, ToolSignature] = {}
        async with _connected(agent):
            for state in list(states.values())[:_MAX_STATES_LISTED]:
                for tool in await agent.tools(self.config.read_only_tools, state):
                    found.setdefault(tool.name, tool)
        return list(found.values())

    async def run(self, prompt: str, cases: Sequence[Case], label: str, hints: Hints | None = None) -> list[Session]:
        return [run.session for run in await self.runs(prompt, cases, label, hints)]

    async def runs(self, prompt: str, cases: Sequence[Case], label: str, hints: Hints | None = None) -> list[Run]:
        if not cases:
            return []
        agent = self.build(prompt)
        outages: list[Run] = []
        is_small = _traits(agent).is_small
        is_screened = self.redactor is not None and not self._on_own_model(agent)

        async def run_case(case: Case) -> Run:
            if reason := uncarried(case, is_small, is_screened):
                unrun = Session(session_id=uuid.uuid4().hex, turns=opening(case), complete=False, failure=reason)
                return Run(session=self._shown(unrun), checked=None)
            run = await saved_run(case)
            if not any(turn.attachments or turn.answer_attachments for turn in opening(case)):
                return run
            return run.model_copy(update={"session": attached(run.session, self._shown(opening(case)))})

        async def saved_run(case: Case) -> Run:
            hint = (hints or {}).get(case.id)
            if isinstance(hint, ToolCall) and hint.built_in:
                hint = None
            # A small model has the call made for it, since it only pretends when told to. A large one is told, because
            # Gemini refuses a call that it did not sign.
            if isinstance(hint, ToolCall) and not is_small:
                hint = f"(Call {hint.as_code} to answer this.)"
            try:
                if self.redactor is None:
                    return await self._run_case(agent, case, hint)
                key = [FORMAT, _model_names(agent), prompt, case, hint, *([self.sandbox.code] if self.sandbox else [])]
                run = partial(self._run_case, agent, case, hint)
                if _traits(agent).repeats_exactly:
                    return await self.meter.remembered(key, Run, run, _is_lasting)
                return await self.meter.once(key, Run, run)
            except _Outage as outage:
                outages.extend([outage.run] if outage.of_model else [])
                return outage.run

        async with _connected(agent):
            runs = await map_limited(run_case, cases, self._concurrency(agent), label)
        if len(outages) == len(cases):
            raise ServiceError(outages[0].session.failure)
        return runs

    async def current_results(self, prompt: str, case: Case) -> list[ToolCall]:
        """The case's recorded calls, run again with no model call. One that may not run, or fails, is left out."""
        if not (wanted := [call for call in case.recorded_calls if self.would_run(case, call)]):
            return []
        agent, results = self.build(prompt), []
        async with _connected(agent):
            for call in wanted:
                # The recordings are removed, so that a call which may not run is withheld and does not look current.
                environment = self._environment(case.model_copy(update={"recorded_calls": []}))
                record = partial(Recorder, self.meter, environment, opening=call, uses_model=False)
                session, _ = await self._in_a_thread_that_works(agent, case, case.question, record)
                made = session.turns[-1].tool_calls[:1]
                results += [new for new in made if new.name == call.name and new.is_evidence]
        return await asyncio.to_thread(self.redactor.value, results) if self.redactor else results

    def _shown(self, value: Value) -> Value:
        return cast(Value, self.redactor.value(value)) if self.redactor else value

    def _concurrency(self, agent: Agent) -> int:
        # The local model serves one request at a time, and interleaved runs would evict each other's prefix.
        return 1 if _traits(agent).is_serial else self.config.concurrency

    def _state(self, case: Case) -> dict[str, object]:
        later = {key: value for turn in case.history for key, value in turn.state.items() if is_replayed(key)}
        return self.config.session_state | case.state | later

    def _sandbox(self, case: Case) -> Sandbox | None:
        return self.sandbox if case.is_conversation and not self.production else None

    def _environment(self, case: Case, stand_ins: StandIns | None = None) -> Environment:
        environment = Environment(
            self.config.read_only_tools, case.recorded_calls, self.redactor, self._state(case), case.logged, stand_ins
        )
        environment.note(case.model_dump(mode="json"))
        return environment

    def _on_own_model(self, agent: Agent) -> bool:
        """Whether this is the model that the agent has in production: `model_id`, or the one in its code."""
        if self.model is None:
            return True
        name = canonical_name(self.model)
        in_code = set(map(canonical_name, agent.own_models))
        return name == canonical_name(self.config.model_id or "") or in_code == {name}

    async def _run_case(self, agent: Agent, case: Case, hint: str | ToolCall | None) -> Run:
        self.meter.agent_runs += 1
        screen = None if self._on_own_model(agent) else self.redactor
        user = SimulatedUser(self.users_model(), case.user_goal) if self.users_model and case.user_goal else None
        play = Play(case, partial(self._run_turn, agent, hint, screen), user, self.redactor)
        raw = await play.run(self._sandbox(case))
        run = await asyncio.to_thread(self._redacted, detached(raw, case), case, screen)
        if play.cut_short and not (run.checked and run.checked.passed is False):
            run = run.model_copy(update={"checked": Score.of(None, play.cut_short, "case")})
        if play.error and not isinstance(play.error, RefusedRequest):
            raise _Outage(run, of_model=True)
        if any(step.call and reports_an_outage(step.call) for step in steps_under_test(raw, case)):
            raise _Outage(run, of_model=False)
        return run

    async def _run_turn(
        self,
        agent: Agent,
        hint: str | ToolCall | None,
        screen: Redactor | None,
        case: Case,
        stand_ins: StandIns | None,
        is_first: bool,
    ) -> tuple[Session, Recorder]:
        hint = hint if is_first else None
        message = f"{case.question}\n{hint}" if isinstance(hint, str) else case.question
        environment = self._environment(case, stand_ins)
        environment.note(message)
        first_call = hint if isinstance(hint, ToolCall) else None
        # A run that goes into the production log has a user, who must get an answer.
        ends = self.production is None
        record = partial(
            Recorder, self.meter, environment, first_call, screen, given=case.earlier_calls, ends_at_a_proposal=ends
        )
        return await self._in_a_thread_that_works(agent, case, message, record)

    def _redacted(self, raw: Session, case: Case, screen: Redactor | None) -> Run:
        session = self.redactor.session(raw) if self.redactor else raw
        return Run(session=session, checked=check_case(case, raw, session, self.redactor, screen is not None))

    async def _in_a_thread_that_works(
        self, agent: Agent, case: Case, message: str, record: Callable[..., Recorder]
    ) -> tuple[Session, Recorder]:
        """Runs a turn, and again without threads if a tool fails in one. In production ADK uses no such threads."""
        # A turn that has changed the sandbox cannot be taken again.
        alone = self._concurrency(agent) == 1 or bool(self._sandbox(case))
        recorder = record(alone=alone or bool(self.thread_bound_tools))
        session = await self._converse(agent, case, message, recorder)
        if alone or not isinstance(agent, AdkAgent) or not (tool := thread_bound_tool(recorder.tool_calls)):
            return session, recorder
        if not recorder.alone:
            if not self.thread_bound_tools:
                log.info("  The tool %s fails in a worker thread, so tools now run one at a time.", tool)
            self.thread_bound_tools.add(tool)
            return await self._in_a_thread_that_works(agent, case, message, record)
        # The tool may have kept a connection from a worker thread. Only errors count here: a result may quote one.
        if thread_bound_tool(call for call in recorder.tool_calls if call.error):
            raise InputError(f'The tool {tool} works in one thread only. Put "concurrency": 1 in the config.')
        return session, recorder

    async def _converse(self, agent: Agent, case: Case, message: str, recorder: Recorder) -> Session:
        production, failure = self.production, None
        stateful = [*(call for turn in case.history if not turn.state for call in turn.tool_calls), *case.earlier_calls]
        conversation = Conversation(
            uuid.uuid4().hex, case.history, message, self._state(case), production, case.attachments, stateful
        )
        started_at, clock = now(), RunClock()
        try:
            with recorder.current(), tracing(production is not None), exits_as_errors():
                async with clock.limited_to(MAX_SECONDS_PER_RUN):
                    await agent.answer(conversation, recorder)
        except Exception as error:
            is_late = isinstance(error, TimeoutError) and clock.seconds >= MAX_SECONDS_PER_RUN
            failure = _timed_out(recorder.tool_calls) if is_late else describe(error)
        except asyncio.CancelledError as error:
            # A cancellation from one of the agent's own tasks fails this run. One from outside is raised again.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            failure = describe(error)
        if isinstance(recorder.error, ModelFailure):
            failure = str(recorder.error)
        elif recorder.error:
            raise recorder.error
        calls, answer = recorder.tool_calls, "\n".join(recorder.answers) or None
        failed_calls = sum(call.error is not None and not call.withheld for call in calls[len(case.earlier_calls) :])
        turn = Turn(
            user=case.question,
            attachments=case.attachments,
            answer=answer,
            answer_attachments=recorder.files,
            tool_calls=calls,
            stopped=recorder.stopped,
            author=recorder.author,
            state=recorder.state,
        )
        return Session(
            session_id=conversation.session_id,
            agent=agent.name,
            app_name=self.config.app_name,
            agent_id=production.agent_id if production else None,
            prompt_version=production.prompt_version if production else None,
            trace_id=recorder.trace_id if production else None,
            model=next(iter(recorder.models), agent.models[0].model),
            model_versions=sorted(recorder.model_versions),
            started_at=started_at,
            complete=failure is None,
            failure=failure,
            errors=max(failed_calls, bool(failure or recorder.stopped)),
            tokens=recorder.tokens,
            model_requests=len(recorder.models),
            latency_ms=round((clock.seconds + recorder.clock_correction) * 1000),
            turns=[*case.history, turn],
            instruction="\n\n".join(recorder.instructions) or None,
            state=self.config.session_state | case.state,
        )


@asynccontextmanager
async def _connected(agent: Agent) -> AsyncIterator[None]:
    with tracing(False), contained(MAX_SECONDS_PER_RUN):
        async with agent.connected():
            yield


def _timed_out(calls: Sequence[ToolCall]) -> str:
    waiting = ", ".join(call.name for call in calls if call.error == NO_RESULT)
    return f"The run timed out after {MAX_SECONDS_PER_RUN} seconds{waiting and f', waiting for {waiting}'}."


def _model_names(agent: Agent) -> list[str]:
    return sorted({model.model for model in agent.models})


def _is_lasting(run: Run) -> bool:
    """Whether the run may be reused. One with a failed call is not, because the tool may work next time."""
    return run.session.complete and not any(call.has_failed for call in run.session.tool_calls)


def _traits(agent: Agent) -> Traits:
    """The traits of the agent's models, or the defaults if they differ."""
    first, *others = map(traits_of, agent.models)
    return first if all(each == first for each in others) else Traits()
