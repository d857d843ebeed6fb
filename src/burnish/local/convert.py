"""Converts a Hugging Face safetensors checkpoint to GGUF, one tensor at a time and without torch."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  Registers bfloat16 with numpy, which safetensors needs.
import numpy as np
from safetensors import safe_open

from burnish.core.errors import InputError
from burnish.core.progress import track

Quantization = gguf.GGMLQuantizationType

_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "granite": gguf.MODEL_ARCH.GRANITE}
_PRE_TOKENIZERS = {("llama", ("Digits", "ByteLevel")): "smollm", ("granite", ("ByteLevel",)): "refact"}
# Four bits wreck a model below about a billion weights, and save it little.
_FOUR_BIT_MIN_WEIGHTS = 1_000_000_000
_ROWS_PER_CHUNK = 256


def convert(checkpoint: Path, target: Path) -> None:
    config = _read_json(checkpoint / "config.json")
    tokenizer = _read_json(checkpoint / "tokenizer.json")
    splitter = _pre_tokenizer(config, tokenizer)
    if splitter is None or config.get("rope_scaling"):
        raise InputError(
            f"{checkpoint}: Burnish converts only Granite 3 and SmolLM2 checkpoints. "
            "Name a GGUF file or repository of this model instead."
        )
    writer = gguf.GGUFWriter(target, config["model_type"])
    _add_dimensions(writer, config)
    _add_vocabulary(writer, config, tokenizer, splitter)
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer, quiet=True)

    tensors = list(_list_tensors(checkpoint))
    large = sum(math.prod(shape) for _, _, shape in tensors) >= _FOUR_BIT_MIN_WEIGHTS
    names = gguf.get_tensor_name_map(_ARCHITECTURES[config["model_type"]], config["num_hidden_layers"])
    for _, name, shape in tensors:
        kind = _quantization(name, shape, large)
        block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        gguf_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if gguf_name is None:
            raise InputError(f"{checkpoint}: cannot convert the tensor {name}.")
        size = math.prod(shape) // block * block_bytes
        writer.add_tensor_info(gguf_name, shape, np.dtype(np.float32), size, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for file, name, shape in track(tensors, "Converting the model"):
        # Opened per tensor, so that the pages of the whole checkpoint are never resident at once.
        with safe_open(file, "np") as weights:
            values = _interleave_rotary_pairs(name, weights.get_tensor(name), config)
        writer.write_tensor_data(_quantize(values, _quantization(name, shape, large)))
    writer.close()


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: not a usable model checkpoint ({error}).") from error


def _pre_tokenizer(config: dict[str, Any], tokenizer: dict[str, Any]) -> str | None:
    """llama.cpp's name for the way this tokenizer splits text, if it is one that we know."""
    splitter = tokenizer.get("pre_tokenizer") or {}
    steps = tuple(step.get("type") for step in splitter.get("pretokenizers", [splitter]))
    return _PRE_TOKENIZERS.get((config.get("model_type", ""), steps))


def _add_dimensions(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(float(config["rope_theta"]))
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_vocabulary(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any], splitter: str) -> None:
    entries = {index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
    for token in tokenizer["added_tokens"]:
        # Control tokens are dropped from the output, and the tool-call marker has to be read there.
        hidden = token["special"] and "tool_call" not in token["content"]
        entries[token["id"]] = (token["content"], gguf.TokenType.CONTROL if hidden else gguf.TokenType.USER_DEFINED)
    vocabulary = [entries.get(i, (f"[PAD{i}]", gguf.TokenType.UNUSED)) for i in range(config["vocab_size"])]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list([text for text, _ in vocabulary])
    writer.add_token_types([kind for _, kind in vocabulary])


def _list_tensors(checkpoint: Path) -> Iterator[tuple[Path, str, list[int]]]:
    for file in sorted(checkpoint.glob("*.safetensors")):
        with safe_open(file, "np") as weights:
            for name in weights.keys():  # noqa: SIM118  Not a dict.
                yield file, name, weights.get_slice(name).get_shape()


def _quantization(name: str, shape: list[int], large: bool) -> Quantization:
    if len(shape) == 1:
        return Quantization.F32
    return Quantization.Q4_0 if large and "embed_tokens" not in name else Quantization.Q8_0


def _interleave_rotary_pairs(name: str, values: np.ndarray, config: dict[str, Any]) -> np.ndarray:
    """transformers stores each head's rotary halves one after the other; llama.cpp alternates them."""
    if "q_proj" in name:
        heads = config["num_attention_heads"]
    elif "k_proj" in name:
        heads = config["num_key_value_heads"]
    else:
        return values
    halves = values.reshape(heads, 2, len(values) // heads // 2, *values.shape[1:])
    return halves.swapaxes(1, 2).reshape(values.shape)


def _quantize(values: np.ndarray, kind: Quantization) -> np.ndarray:
    chunks = (values[row : row + _ROWS_PER_CHUNK] for row in range(0, len(values), _ROWS_PER_CHUNK))
    return np.concatenate([gguf.quants.quantize(chunk.astype(np.float32), kind) for chunk in chunks])
