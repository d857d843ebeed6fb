"""A sentence model on this machine, through ONNX Runtime."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import regex

from burnish.cases.clustering.embedder import Embedder, Vectors, unit
from burnish.core.progress import log
from burnish.models.names import LOCAL_PREFIX

if TYPE_CHECKING:
    from tokenizers import Tokenizer

DEFAULT = f"{LOCAL_PREFIX}Xenova/all-MiniLM-L6-v2"
LIBRARIES = ("huggingface_hub", "onnxruntime", "tokenizers")
_MAX_TOKENS = 128
_LATIN = regex.compile(r"\p{Latin}")
_OTHER_LETTER = regex.compile(r"(?V1)[\p{L}--\p{Latin}]")


class LocalEmbedder(Embedder):
    """`name` is local/ and then a hub repository, or a folder, that holds tokenizer.json and onnx/model.onnx."""

    def __init__(self, name: str, folder: Path = Path()) -> None:
        self.name = name
        self._folder = folder

    def reads(self, text: str) -> bool:
        """The default model reads only Latin script. It gives all texts in another script similar vectors."""
        # Three to one, because a product's Latin name can have more letters than the Chinese question around it.
        return self.name != DEFAULT or len(_LATIN.findall(text)) >= 3 * len(_OTHER_LETTER.findall(text))

    def embed(self, texts: Sequence[str]) -> Vectors:
        # One at a time, so that a text's vector never depends on the padding that its neighbours need.
        return unit(np.array([self._mean_of_tokens(text) for text in texts]))

    def _mean_of_tokens(self, text: str) -> Any:
        tokens = self._tokenizer.encode(text)
        known = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        inputs = {each.name: np.array([known[each.name]], dtype=np.int64) for each in self._model.get_inputs()}
        return self._model.run(None, inputs)[0][0].mean(axis=0)

    @cached_property
    def _tokenizer(self) -> "Tokenizer":
        from tokenizers import Tokenizer

        tokenizer: Tokenizer = Tokenizer.from_file(self._file("tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MAX_TOKENS)
        return tokenizer

    @cached_property
    def _model(self) -> Any:
        import onnxruntime  # type: ignore[import-untyped]

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(self._file("onnx/model.onnx"), options, ["CPUExecutionProvider"])

    def _file(self, name: str) -> str:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        source = self.name.removeprefix(LOCAL_PREFIX)
        if (folder := self._folder / Path(source).expanduser()).is_dir():
            return str(folder / name)
        if isinstance(cached := try_to_load_from_cache(source, name), str):
            return cached
        log.info("Downloading %s of %s. This happens once.", name, source)
        return hf_hub_download(source, name)
