"""What Burnish is compared with. Both see the development side alone, whole, with the scorer's reasons."""

import re

import gepa
from gepa.utils.stop_condition import ScoreThresholdStopper
from texts import descriptions, joined, sections, told

from burnish.core.records import canonical_json

RUNS_PER_VALIDATION_CASE = 15
_REWRITE = """Below are the prompt of an AI agent, and logged conversations in which it failed, each with the reason.
A line such as `=== tool: NAME ===` or `=== sub-agent: NAME ===` starts a tool's description or a sub-agent's
instruction. You may change their text too, but keep those lines as they are.

<prompt>
{prompt}</prompt>

{failures}

Improve the prompt so that the agent no longer fails in such ways, and still does the rest of its job.
Reply with the whole new text between <prompt> and </prompt>."""


def rewrite(runner, task, sessions):
    failures = [
        f"<failure>\n{_asked(session)}\n{_done(session.turns[-1])}\nReason: {verdict.reason}\n</failure>"
        for session, verdict in zip(sessions, runner.score(sessions), strict=True)
        if verdict.passed is False
    ]
    prompt = task.text()
    if failures:
        reply = runner.write(_REWRITE.format(prompt=joined(told(task, prompt)), failures="\n\n".join(failures)))
        written = re.search(r"<prompt>(.*)</prompt>", reply, re.DOTALL)
        prompt = _prompt(task, sections(written[1] if written else reply))
    return {"prompt": prompt, "calls": runner.calls, "calls_to_final": runner.calls}


def stock_gepa(runner, task, cases):
    # Dealt in turn, so that each half has each kind of case.
    cases = sorted(cases, key=lambda case: case["kind"])
    train, validation = cases[::2], cases[1::2]
    is_in_a_tool = task.fault and task.fault.file == "agent.py"
    adapter = _Adapter(runner, task)
    result = gepa.optimize(
        told(task, task.text()) if is_in_a_tool else sections(task.text()),
        trainset=train,
        valset=validation,
        adapter=adapter,
        reflection_lm=runner.write,
        max_metric_calls=RUNS_PER_VALIDATION_CASE * len(validation),
        stop_callbacks=ScoreThresholdStopper(1.0),
    )
    # The library logs a failed reflection and goes on, which would pass an outage off as its result.
    if runner.failure:
        raise runner.failure
    prompt = _prompt(task, result.best_candidate)
    return {
        "prompt": prompt,
        "calls": runner.calls,
        "calls_to_final": adapter.proposed_at[prompt],
        "validation_score": result.val_aggregate_scores[result.best_idx],
    }


class _Adapter:
    propose_new_texts = None

    def __init__(self, runner, task):
        self._runner, self._task = runner, task
        self.proposed_at = {}

    def evaluate(self, batch, candidate, capture_traces=False):
        prompt = _prompt(self._task, candidate)
        self.proposed_at.setdefault(prompt, self._runner.calls)
        trials = self._runner.run(prompt, batch)
        outputs, scores = [_done(trial.turn) for trial in trials], [float(trial.passed) for trial in trials]
        return gepa.EvaluationBatch(outputs, scores, trials if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        records = [
            {
                "Inputs": _asked(trial.session),
                "Generated Outputs": _done(trial.turn),
                "Feedback": "Correct." if trial.passed else f"Wrong. {trial.verdict.reason}",
            }
            for trial in eval_batch.trajectories
        ]
        return dict.fromkeys(components_to_update, records)


def _prompt(task, parts):
    """A tool gets a section only if its description has changed."""
    in_code = descriptions(task)
    return joined({name: text for name, text in parts.items() if text != in_code.get(name)})


def _asked(session):
    earlier = [f"User: {turn.user}\n{_done(turn)}" for turn in session.turns[:-1]]
    return "\n".join([*earlier, f"User: {session.turns[-1].user}"])


def _done(turn):
    lines = [
        f"{call.author or 'Agent'} calls {call.as_code}"
        + ("" if call.result is None or call.withheld else f", which returns {canonical_json(call.result)}")
        for call in turn.tool_calls
    ]
    return "\n".join([*lines, *([f"{turn.author or 'Agent'}: {turn.answer}"] if turn.answer else [])])
