"""Plans for the layers that slide no window."""

import math

from schemas.activations import ActivationSpec, PreluActivation
from schemas.errors import InvalidInput
from schemas.layers import (
    BatchNormLayer,
    DropoutLayer,
    EmbeddingLayer,
    FlattenLayer,
    LinearLayer,
    PermuteLayer,
    ReshapeLayer,
    RnnLayer,
)
from schemas.specs import Spec
from services.formulas.activations import check_activation
from services.formulas.tensors import resolve_axis
from services.networks.tree import Call, Plan, Shape, check_axes, infer

_BATCH_NORM_BY_RANK = {2: "BatchNorm1d", 3: "BatchNorm1d", 4: "BatchNorm2d", 5: "BatchNorm3d"}


def _torch_call(spec: Spec) -> Call:
    return Call(spec.torch_name, spec.arguments())


def plan_activation(spec: ActivationSpec, shape: Shape) -> Plan:
    check_activation(spec, shape)
    slopes = spec.num_parameters if isinstance(spec, PreluActivation) else 0
    return Plan(spec, shape, shape, _torch_call(spec), parameter_count=slopes)


def plan_dropout(spec: DropoutLayer, shape: Shape) -> Plan:
    return Plan(spec, shape, shape, _torch_call(spec))


def plan_linear(spec: LinearLayer, shape: Shape) -> Plan:
    if not shape:
        raise InvalidInput("linear takes [..., features], but its input is a single number; put it in a list")
    if (outputs := spec.out_features) is None:
        raise InvalidInput("give `out_features`; only the last linear of a job may leave it out", "/out_features")
    spec = infer(spec, "in_features", shape[-1], shape)
    return Plan(
        spec,
        shape,
        (*shape[:-1], outputs),
        _torch_call(spec),
        parameter_count=(shape[-1] + spec.bias) * outputs,
        macs=math.prod(shape) * outputs,
    )


def plan_flatten(spec: FlattenLayer, shape: Shape) -> Plan:
    start = resolve_axis(spec.start_dim, len(shape), "/start_dim")
    end = resolve_axis(spec.end_dim, len(shape), "/end_dim")
    if start > end:
        raise InvalidInput(f"`start_dim` is axis {start}, after `end_dim` at {end}; swap them", "/start_dim")
    return Plan(spec, shape, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]), _torch_call(spec))


def plan_reshape(spec: ReshapeLayer, shape: Shape) -> Plan:
    if not shape:
        raise InvalidInput("reshape takes [batch, ...], but its input is a single number; put it in a list")
    values, known = math.prod(shape[1:]), math.prod(size for size in spec.shape if size != -1)
    sizes = tuple(values // known if size == -1 and known else size for size in spec.shape)
    if spec.shape.count(-1) > 1 or any(size < 1 for size in sizes) or math.prod(sizes) != values:
        raise InvalidInput(
            f"a sample of shape {list(shape[1:])} has {values} values, which don't make {spec.shape}; "
            "leave the batch out, and use -1 for at most one size",
            "/shape",
        )
    return Plan(spec, shape, (shape[0], *sizes), Call("Reshape", {"shape": sizes}))


def plan_permute(spec: PermuteLayer, shape: Shape) -> Plan:
    axes = [resolve_axis(axis, len(shape), "/dims") for axis in spec.dims]
    if sorted(axes) != list(range(len(shape))):
        raise InvalidInput(f"{spec.dims} must name each axis of {list(shape)} once, the batch included", "/dims")
    return Plan(spec, shape, tuple(shape[axis] for axis in axes), Call("Permute", {"dims": tuple(axes)}))


def plan_batch_norm(spec: BatchNormLayer, shape: Shape) -> Plan:
    if len(shape) not in _BATCH_NORM_BY_RANK:
        raise InvalidInput(
            f"batch_norm takes [batch, channels] and up to three more axes, not {list(shape)}; reshape it"
        )
    spec = infer(spec, "num_features", shape[1], shape)
    name = _BATCH_NORM_BY_RANK[len(shape)] if spec.eps_placement == "inside" else "TextbookBatchNorm"
    return Plan(
        spec, shape, shape, Call(name, spec.arguments("eps_placement")), parameter_count=2 * shape[1] * spec.affine
    )


def check_batch_statistics(layer: Plan, training: bool) -> None:
    """Refuse a batch norm that can't take the statistics of its batch."""
    spec, shape = layer.spec, layer.input_shape
    if not isinstance(spec, BatchNormLayer) or (spec.track_running_stats and not training):
        return
    if math.prod(shape) == shape[1]:
        detail = f"batch_norm needs more than one value per channel for a variance, but gets {list(shape)}"
        raise InvalidInput(f"{detail}; use a larger batch", layer.path)
    if spec.eps == 0 and spec.eps_placement == "inside":
        raise InvalidInput("torch needs an `eps` above 0 to normalize a batch; try 1e-30", f"{layer.path}/eps")


def plan_embedding(spec: EmbeddingLayer, shape: Shape) -> Plan:
    if (rows := spec.num_embeddings) is None:
        raise InvalidInput("give `num_embeddings`; only a job may leave it out", "/num_embeddings")
    if spec.padding_idx is not None and not -rows <= spec.padding_idx < rows:
        raise InvalidInput(f"there is no row {spec.padding_idx}; use one from 0 to {rows - 1}", "/padding_idx")
    return Plan(spec, shape, (*shape, spec.embedding_dim), _torch_call(spec), parameter_count=rows * spec.embedding_dim)


def plan_rnn(spec: RnnLayer, shape: Shape) -> Plan:
    check_axes(spec, shape, "batch", "steps", "features")
    batch, steps, features = shape
    if not steps:
        raise InvalidInput(f"the input {list(shape)} has no steps; give at least one")
    spec = infer(spec, "input_size", features, shape)
    directions = 1 + spec.bidirectional
    width = directions * spec.hidden_size
    inputs = features + (spec.num_layers - 1) * width  # summed over the layers
    weights = width * (inputs + spec.num_layers * spec.hidden_size)

    arguments = spec.arguments("output") | {"batch_first": True, "dropout": spec.dropout * (spec.num_layers > 1)}
    return Plan(
        spec,
        shape,
        (batch, width) if spec.output == "last" else (batch, steps, width),
        Call("Recurrent", {"last": spec.output == "last"}, (Call(spec.torch_name, arguments),)),
        parameter_count=weights + 2 * spec.bias * width * spec.num_layers,
        macs=batch * steps * weights,
    )
