"""Builds a config's scorers, and the standard that they apply."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from burnish.core.candidate import join, split, without_descriptions
from burnish.core.config import NO_JUDGE, Config
from burnish.core.errors import InputError
from burnish.core.files import read_text
from burnish.core.importing import owners_function
from burnish.core.records import digest
from burnish.models.traits import traits_of
from burnish.release.registry import Registry
from burnish.scoring.contracts.contract import Contract
from burnish.scoring.declining import RequiredRefusal
from burnish.scoring.expectations import CaseExpectations, Contracts
from burnish.scoring.functions import OwnersFunction
from burnish.scoring.judge import ModelJudge
from burnish.scoring.panel import Panel
from burnish.scoring.rubric import Rubric
from burnish.scoring.rules import RulesJudge
from burnish.scoring.scorer import Judge, Scorer
from burnish.scoring.standard import Standard, dropped_sentences

if TYPE_CHECKING:
    # It loads ADK, which a report with no model does not need.
    from burnish.models.calls import Caller

_BUILT_IN_SCORES = frozenset(
    {"task", "policy", "grounding", "usefulness", "judge", "rubric", "label", "expectations", "contract"}
    | {"complete", "as_logged", "progress", "evidence", "refusal"}
)
_RECENT_VERSIONS = 10


def panel_of(
    caller: "Caller | None",
    judge_name: str | None = None,
    rubric: str | None = None,
    concurrency: int = 8,
    functions: Sequence[OwnersFunction] = (),
    contracts: Sequence[Contract] = (),
) -> Panel:
    """`caller` is the judge's model. With none, `judge_name` chooses between the rules and no judge."""
    if (rubric := (rubric or "").strip()) and caller is None:
        raise InputError("A rubric needs a model as the judge. Name one with --judge-model or judge_model_id.")
    judge = _judge(caller) if caller else None if judge_name == NO_JUDGE else RulesJudge()
    is_hosted = isinstance(judge, ModelJudge)
    expectations: list[Scorer] = [CaseExpectations(not is_hosted), *([] if is_hosted else [RequiredRefusal()])]
    return Panel(
        judge,
        Rubric(caller, rubric),
        [*expectations, *([Contracts(contracts)] if contracts else []), *functions],
        concurrency=1 if caller and traits_of(caller.model).is_serial else concurrency,
        code=digest([contracts, [[each.name, each.code] for each in functions]]),
    )


def _judge(caller: "Caller") -> Judge:
    if not traits_of(caller.model).is_small:
        return ModelJudge(caller)
    from burnish.local.judge import LocalJudge

    return LocalJudge(caller)


def owners_functions(config: Config, folder: Path) -> list[OwnersFunction]:
    functions: dict[str, OwnersFunction] = {}
    for entry in dict.fromkeys(config.scorers):
        name, function, code = owners_function(entry, folder, "scorers", "the scorer module")
        name = entry if name in (*functions, *_BUILT_IN_SCORES, config.outcome_signal) else name
        functions[name] = OwnersFunction(name, function, code)
    return list(functions.values())


def read_policy(path: Path | None) -> str | None:
    if path and not path.exists():
        raise InputError(
            f"policy_path {path}: no such file. Write the policy there, or take the key out of the config."
        )
    return read_text(path) if path else None


def standard_of(policy: str | None, registry: Registry, in_code: Mapping[str, str]) -> Standard:
    """`policy` is from policy_path. `in_code` has the instructions of the sub-agents that a version leaves alone."""
    history = registry.history()
    state, written = history.state, whole(registry.last_written().text, in_code)
    serving = [state.live, *([state.candidate.version] if state.candidate and state.candidate.canary else [])]
    recent = {*serving, *sorted({entry.version for entry in history.entries})[-_RECENT_VERSIONS:]}
    texts = {each.version: whole(each.text, in_code) for each in map(registry.readable, recent) if each}
    # Sentences that a release removed are struck from the standard, or the repair would count as breaking them.
    repaired = [
        sentence for number in serving if number in texts for sentence in dropped_sentences(written, texts[number])
    ]
    prompts = {part for text in (written, *texts.values()) for part in split(text).values()}
    return Standard(policy or written, policy is not None, sorted(prompts)).without(repaired)


def whole(prompt: str, in_code: Mapping[str, str]) -> str:
    """The prompt with every agent's instruction, including those in code, and without tool descriptions."""
    return without_descriptions(join({**in_code, **split(prompt)}) if in_code else prompt)
