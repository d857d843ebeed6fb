"""Whether one text follows from another, according to a small English encoder."""

import functools
from collections.abc import Callable
from pathlib import Path

from burnish.core.errors import ServiceError, describe, missing_extra
from burnish.core.records import Stored
from burnish.local.cache import cached

MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
# The judge's weights were fitted to this revision's probabilities.
REVISION = "6f5cf0a2b59cabb106aca4c287eed12e357e90eb"


class Entailment(Stored):
    follows: float
    contradicts: float


def entailment(premise: str, claim: str, cache: Path | None) -> Entailment:
    def compute() -> Entailment:
        follows, _, contradicts = load_encoder()(premise, claim)
        return Entailment(follows=follows, contradicts=contradicts)

    return cached(cache, [REVISION, premise, claim], Entailment, compute)


@functools.cache
def load_encoder() -> Callable[[str, str], list[float]]:
    try:
        from tokenizers import Tokenizer

        from burnish.local.deberta import MAX_TOKENS, Deberta
    except ModuleNotFoundError as error:
        raise missing_extra("A local judge", "local") from error
    tokenizer = Tokenizer.from_file(_download("tokenizer.json"))
    # Logged text that spells a separator stays text.
    tokenizer.encode_special_tokens = True
    tokenizer.enable_truncation(MAX_TOKENS)
    model = Deberta(Path(_download("model.safetensors")))
    return lambda premise, claim: model.probabilities(tokenizer.encode(premise, claim).ids)


def _download(file: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(MODEL, file, revision=REVISION)
    except Exception as error:
        raise ServiceError(f"Could not download {MODEL}, which a local judge needs: {describe(error)}") from error
