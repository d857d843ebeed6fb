"""Choosing the embedder from the config."""

from importlib.util import find_spec
from pathlib import Path

from burnish.cases.clustering import local
from burnish.cases.clustering.embedder import Embedder
from burnish.cases.clustering.words import Words
from burnish.core.errors import InputError, missing_extra
from burnish.models.names import LOCAL_PREFIX

DEFAULT_GEMINI = "gemini-embedding-001"


def choose_embedder(
    name: str | None, judge_model: str | None, folder: Path = Path(), deployed: bool = False
) -> Embedder:
    """`name` is embedding_model_id. `judge_model` is None for the rules. Nothing is downloaded or called yet."""
    name = name or _default(judge_model, deployed)
    if name == Words.name:
        return Words()
    if name.startswith(LOCAL_PREFIX):
        if not _has_local_extra():
            raise missing_extra(f"The embedding model {name}", "local")
        return local.LocalEmbedder(name, folder)
    if "/" not in name and not name.startswith("gemini-embedding"):
        raise InputError(
            f"embedding_model_id: unknown model {name!r}. "
            "Use words, gemini-embedding-…, local/<hub id or folder>, or LiteLLM's provider/model."
        )
    return _hosted(name)


def _default(judge_model: str | None, deployed: bool) -> str:
    """Picks a default that sends questions to no service other than the judge's."""
    judge_model = judge_model or ""
    if judge_model.startswith("gemini-"):
        return DEFAULT_GEMINI
    # A Cloud Function may have the libraries installed, but it has no room to download a model.
    if deployed and not judge_model.startswith(LOCAL_PREFIX):
        return Words.name
    names_a_provider = "/" in judge_model or ":" in judge_model
    return local.DEFAULT if names_a_provider and _has_local_extra() else Words.name


def _has_local_extra() -> bool:
    return all(find_spec(library) for library in local.LIBRARIES)


def _hosted(name: str) -> Embedder:
    from google.adk.models.google_llm import Gemini

    from burnish.cases.clustering.hosted import GeminiEmbedder, LiteLlmEmbedder
    from burnish.models.resolve import resolve_model

    model = resolve_model(name)
    return GeminiEmbedder(model) if isinstance(model, Gemini) else LiteLlmEmbedder(model.model)
