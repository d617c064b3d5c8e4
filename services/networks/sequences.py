"""Plans for embeddings, recurrent layers and attention."""

from schemas.base import Notice
from schemas.errors import InvalidInput
from schemas.layers.sequences import EmbeddingLayer, MultiheadAttentionLayer, PositionalEmbeddingLayer, RecurrentSpec
from schemas.specs import Spec
from services.networks.tree import Call, Plan, Shape, check_axes, infer, torch_call


def _sequence(spec: Spec, shape: Shape) -> Shape:
    check_axes(spec, shape, "batch", "steps", "features")
    if not shape[1]:
        raise InvalidInput(f"the input {list(shape)} has no steps; give at least one")
    return shape


def plan_embedding(spec: EmbeddingLayer, shape: Shape) -> Plan:
    if (rows := spec.num_embeddings) is None:
        raise InvalidInput("give `num_embeddings`; only a job may leave it out", "/num_embeddings")
    if spec.padding_idx is not None and not -rows <= spec.padding_idx < rows:
        raise InvalidInput(f"there is no row {spec.padding_idx}; use one from 0 to {rows - 1}", "/padding_idx")
    return Plan(spec, shape, (*shape, spec.embedding_dim), torch_call(spec), parameter_count=rows * spec.embedding_dim)


def plan_positional_embedding(spec: PositionalEmbeddingLayer, shape: Shape) -> Plan:
    _, steps, features = _sequence(spec, shape)
    spec = infer(spec, "embedding_dim", features, shape)
    if steps > spec.max_length:
        raise InvalidInput(f"the input has {steps} steps, more than {spec.max_length}; raise it to that", "/max_length")
    call = Call("PositionalEmbedding", spec.arguments())
    return Plan(spec, shape, shape, call, parameter_count=spec.max_length * features)


def state_shapes(spec: RecurrentSpec, batch: int) -> dict[str, Shape]:
    """The shape of `h` and, for an LSTM, of `c`."""
    stacked = spec.num_layers * (1 + spec.bidirectional)
    shapes: dict[str, Shape] = {"h": (stacked, batch, getattr(spec, "proj_size", 0) or spec.hidden_size)}
    return shapes | {"c": (stacked, batch, spec.hidden_size)} if spec.type == "lstm" else shapes


def plan_recurrent(spec: RecurrentSpec, shape: Shape) -> Plan:
    batch, steps, features = _sequence(spec, shape)
    spec = infer(spec, "input_size", features, shape)
    directions, gate_units = 1 + spec.bidirectional, spec.gates * spec.hidden_size
    stacked, _, state = state_shapes(spec, batch)["h"]
    width = directions * state
    inputs = features + (spec.num_layers - 1) * width  # summed over the layers
    projection = getattr(spec, "proj_size", 0) * spec.hidden_size
    weights = directions * gate_units * inputs + stacked * (gate_units * state + projection)

    # torch warns about a dropout that has no second layer to act before.
    arguments = spec.arguments("output") | {
        "dropout": spec.dropout * (spec.num_layers > 1),
        "last": spec.output == "last",
    }
    return Plan(
        spec,
        shape,
        (batch, width) if spec.output == "last" else (batch, steps, width),
        Call(spec.torch_name, arguments),
        parameter_count=weights + 2 * spec.bias * stacked * gate_units,
        macs=batch * steps * weights,
    )


def plan_attention(spec: MultiheadAttentionLayer, shape: Shape) -> Plan:
    batch, steps, features = _sequence(spec, shape)
    spec = infer(spec, "embed_dim", features, shape)
    if features % spec.num_heads:
        raise InvalidInput(f"{spec.num_heads} heads don't divide {features} features; use a divisor", "/num_heads")
    keys = steps + spec.add_bias_kv + spec.add_zero_attn
    return Plan(
        spec,
        shape,
        shape,
        Call("SelfAttention", spec.arguments()),
        parameter_count=4 * features * (features + spec.bias) + 2 * features * spec.add_bias_kv,
        macs=batch * steps * features * (4 * features + 2 * keys),  # four projections, the scores, the weighted sum
    )


def marks_padding(spec: Spec) -> bool:
    return isinstance(spec, EmbeddingLayer) and spec.padding_idx is not None


def gives_last_state(spec: Spec) -> bool:
    return isinstance(spec, RecurrentSpec) and spec.output == "last"


def padding_warnings(network: Plan) -> list[Notice]:
    padded = {layer.input_shape for layer in network.leaves() if marks_padding(layer.spec)}
    if not padded or all(layer.input_shape[:2] in padded for layer in network.leaves() if gives_last_state(layer.spec)):
        return []
    detail = "the length changes after the embedding, so the last state depends on how much padding there is"
    return [Notice(code="padding_not_skipped", detail=detail)]
