"""The models that each prompt has worked on. Both arms of a gate use the config's, and so cannot see it change."""

from collections.abc import Sequence

from pydantic import Field

from burnish.core.records import Stored, digest
from burnish.core.store import Store, load_if_whole, update

_KEY = "gates/models.json"


class ModelsTested(Stored):
    by_prompt: dict[str, list[list[str]]] = Field(default_factory=dict)
    """By a hash of the prompt. An agent with sub-agents may have several models at once."""


def models_tested(store: Store, prompt: str) -> list[list[str]]:
    return (load_if_whole(store, _KEY, ModelsTested) or ModelsTested()).by_prompt.get(digest(prompt), [])


def note_tested(store: Store, prompt: str, models: Sequence[str]) -> None:
    def noted(found: ModelsTested | None) -> ModelsTested | None:
        by_prompt = found.by_prompt if found else {}
        if list(models) in (earlier := by_prompt.get(digest(prompt), [])):
            return found
        return ModelsTested(by_prompt=by_prompt | {digest(prompt): [*earlier, list(models)]})

    update(store, _KEY, ModelsTested, noted, mend=True)
