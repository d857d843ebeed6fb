"""A DeBERTa-v3 classifier's checkpoint as an ONNX graph, so that it runs without torch."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime  # type: ignore[import-untyped]
from safetensors.numpy import load_file

MAX_TOKENS = 512
_LAYERS, _HEADS, _HEAD_SIZE = 12, 12, 64
# Distances below this have an embedding each. Longer ones share, on a logarithmic scale.
_EXACT = 128

_GRAPH = """
<ir_version: 10, opset_import: ["" : 20, "com.microsoft" : 1]>
deberta (float[T, 768] embedded, int64[12, T, T] distance) => (float[1, 3] logits) {{
    by_head = Constant<value_ints = [0, 12, 64]>()
    joined = Constant<value_ints = [0, 768]>()
    first = Constant<value_ints = [0]>()
    scale = Constant<value_float = {scale}>()
    distance_t = Transpose<perm = [0, 2, 1]>(distance)
    {body}
}}"""
# Attention adds three scores: content to content, content to distance, and distance to content.
_ATTENTION = """
    q_{n} = Reshape({q}, by_head)
    k_{n} = Reshape({k}, by_head)
    v_{n} = Reshape({v}, by_head)
    qh_{n} = Transpose<perm = [1, 0, 2]>(q_{n})
    kh_{n} = Transpose<perm = [1, 0, 2]>(k_{n})
    kt_{n} = Transpose<perm = [1, 2, 0]>(k_{n})
    vh_{n} = Transpose<perm = [1, 0, 2]>(v_{n})
    cc_{n} = MatMul(qh_{n}, kt_{n})
    cd_all_{n} = MatMul(qh_{n}, {distance_keys})
    cd_{n} = GatherElements<axis = 2>(cd_all_{n}, distance)
    dc_all_{n} = MatMul(kh_{n}, {distance_queries})
    dc_t_{n} = GatherElements<axis = 2>(dc_all_{n}, distance_t)
    dc_{n} = Transpose<perm = [0, 2, 1]>(dc_t_{n})
    scores_{n} = Sum(cc_{n}, cd_{n}, dc_{n})
    scaled_{n} = Mul(scores_{n}, scale)
    weights_{n} = Softmax(scaled_{n})
    mixed_{n} = MatMul(weights_{n}, vh_{n})
    mixed_t_{n} = Transpose<perm = [1, 0, 2]>(mixed_{n})
    attended_{n} = Reshape(mixed_t_{n}, joined)"""


class Deberta:
    """The base size, with three classes."""

    def __init__(self, checkpoint: Path) -> None:
        weights = {name.removeprefix("deberta."): values for name, values in load_file(checkpoint).items()}
        self._embeddings = weights["embeddings.word_embeddings.weight"]
        options = onnxruntime.SessionOptions()
        # Spinning starves llama.cpp, which shares these cores.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(_Builder(weights).model().SerializeToString(), options)

    def probabilities(self, tokens: list[int]) -> list[float]:
        inputs = {"embedded": self._embeddings[tokens].astype(np.float32), "distance": distances(len(tokens))}
        odds = np.exp(self._session.run(None, inputs)[0][0])
        return [float(share) for share in odds / odds.sum()]


def distances(length: int) -> np.ndarray:
    """For each head and pair of tokens, the row of the embedding of their distance."""
    apart = np.subtract.outer(np.arange(length), np.arange(length))
    far = np.log(np.maximum(abs(apart), _EXACT) / _EXACT) / np.log((MAX_TOKENS - 1) / _EXACT)
    bucket = np.where(abs(apart) <= _EXACT, apart, np.sign(apart) * (np.ceil(far * (_EXACT - 1)) + _EXACT))
    return np.tile(np.clip(bucket + 2 * _EXACT, 0, 4 * _EXACT - 1).astype(np.int64), (_HEADS, 1, 1))


class _Builder:
    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self._weights = weights
        self._lines: list[str] = []
        self._constants: list[onnx.TensorProto] = []

    def model(self) -> onnx.ModelProto:
        state = self._norm("embedded", "embeddings.LayerNorm")
        for number in range(_LAYERS):
            state = self._layer(state, number)
        pooled = self._node("Gelu", self._dense(self._node("Gather", state, "first"), "pooler.dense"))
        self._lines.append(f"logits = Identity({self._dense(pooled, 'classifier')})")
        model = onnx.parser.parse_model(_GRAPH.format(scale=(3 * _HEAD_SIZE) ** -0.5, body="\n".join(self._lines)))
        model.graph.initializer.extend(self._constants)
        return model

    def _layer(self, state: str, number: int) -> str:
        name = f"encoder.layer.{number}"
        query, key, value = (f"{name}.attention.self.{part}_proj" for part in ("query", "key", "value"))
        q, k, v = (self._dense(state, part) for part in (query, key, value))
        keys, queries = self._of_distances(key), self._of_distances(query)
        self._lines.append(_ATTENTION.format(n=number, q=q, k=k, v=v, distance_keys=keys, distance_queries=queries))
        state = self._residual(state, f"attended_{number}", f"{name}.attention.output")
        wide = self._node("Gelu", self._dense(state, f"{name}.intermediate.dense"))
        return self._residual(state, wide, f"{name}.output")

    def _of_distances(self, projection: str) -> str:
        """Projects the distance embeddings. The inputs are constants, so ONNX Runtime computes this once."""
        embedded = self._norm(self._constant(self._float("encoder.rel_embeddings.weight")), "encoder.LayerNorm")
        by_head = self._node("Reshape", self._dense(embedded, projection), "by_head")
        return self._node("Transpose<perm = [1, 2, 0]>", by_head)

    def _residual(self, state: str, update: str, name: str) -> str:
        return self._norm(self._node("Add", state, self._dense(update, f"{name}.dense")), f"{name}.LayerNorm")

    def _norm(self, state: str, name: str) -> str:
        scale, shift = (self._constant(self._float(f"{name}.{part}")) for part in ("weight", "bias"))
        return self._node("LayerNormalization<epsilon = 1e-7>", state, scale, shift)

    def _dense(self, state: str, name: str) -> str:
        product = self._node("MatMul", state, self._constant(self._float(f"{name}.weight").T))
        return self._node("Add", product, self._constant(self._float(f"{name}.bias")))

    def _float(self, name: str) -> np.ndarray:
        return self._weights[name].astype(np.float32)

    def _constant(self, values: np.ndarray) -> str:
        self._constants.append(onnx.numpy_helper.from_array(values, f"constant_{len(self._constants)}"))
        return self._constants[-1].name

    def _node(self, operator: str, *inputs: str) -> str:
        output = f"node_{len(self._lines)}"
        self._lines.append(f"{output} = {operator}({', '.join(inputs)})")
        return output
