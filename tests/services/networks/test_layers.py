import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from schemas.errors import InvalidInput
from schemas.layers.blocks import LayerSpec
from schemas.layers.presets import PresetSpec
from schemas.layers.resizing import AdaptivePoolSpec, UpsampleLayer
from schemas.limits import Limits
from schemas.specs import types_of
from services.networks.plan import plan
from tests.helpers import assert_close, calculate, randn, read_network, seeds, specs, warning_codes, without_type

SHAPE = [4, 6, 2]
DOUBLE = {"dtype": torch.float64}
flags, sizes = st.booleans(), st.integers(1, 4)


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def recurrent(torch_class):
    class Oracle(torch_class):
        def __init__(self, output="all", **arguments):
            arguments["dropout"] = arguments.get("dropout", 0) * (arguments.get("num_layers", 1) > 1)
            super().__init__(2, batch_first=True, **arguments, **DOUBLE)
            self.output = output

        def forward(self, x):
            steps = super().forward(x)[0]
            if self.output == "all":
                return steps
            size = self.proj_size or self.hidden_size
            return torch.cat([steps[:, -1, :size], steps[:, 0, size:]], dim=1)

    return Oracle


class Attention(nn.MultiheadAttention):
    def __init__(self, is_causal=False, **arguments):
        super().__init__(2, batch_first=True, **arguments, **DOUBLE)
        self.mask = torch.ones(6, 6, dtype=torch.bool).triu(1) if is_causal else None

    def forward(self, x):
        return super().forward(x, x, x, attn_mask=self.mask, need_weights=False)[0]


class Positions(nn.Embedding):
    def forward(self, x):
        return x + super().forward(torch.arange(6))


class Joined(nn.ModuleList):
    def __init__(self, join, *branches):
        super().__init__(branches)
        self.forward = lambda x: join(x, [branch(x) for branch in self])


def residual(layers, shortcut=None):
    branches = [nn.Sequential(nn.Linear(2, 2, **DOUBLE), nn.Tanh()), *([nn.PReLU(**DOUBLE)] if shortcut else [])]
    return Joined(lambda x, outputs: sum(outputs) if shortcut else x + outputs[0], *branches)


def concat(branches, dim=1):
    return Joined(lambda _, outputs: torch.cat(outputs, dim), nn.Identity(), nn.Sequential(nn.Linear(2, 2, **DOUBLE)))


LINEAR = {"type": "linear", "out_features": 2}
trailing = {"normalized_shape": st.sampled_from([2, [2], [6, 2]]), "eps": st.floats(0, 1), "elementwise_affine": flags}
recurrence = {
    "hidden_size_": st.integers(2, 4),
    "num_layers": st.integers(1, 3),
    "bias": flags,
    "dropout": st.floats(0, 0.5),
    "bidirectional": flags,
    "output": st.sampled_from(["all", "last"]),
}

# Each type's parameters, and torch's module for an input of SHAPE.
ORACLES = {
    "linear": ({"out_features_": sizes, "bias": flags}, lambda **given: nn.Linear(2, **given, **DOUBLE)),
    "flatten": ({"start_dim": st.integers(0, 1), "end_dim": st.sampled_from([1, 2, -1])}, nn.Flatten),
    "reshape": (
        {"shape_": st.sampled_from([[12], [-1, 3], [2, 2, 3]])},
        lambda shape: Lambda(lambda x: x.reshape(4, *shape)),
    ),
    "permute": ({"dims_": st.permutations([0, 1, -1])}, lambda dims: Lambda(lambda x: x.permute(dims))),
    "dropout": ({"p": st.floats(0, 1)}, nn.Dropout),
    "batch_norm": (
        {
            "eps": st.floats(1e-6, 1),
            "bias": flags,
            "momentum": st.none() | st.floats(0, 1),
            "affine": flags,
            "track_running_stats": flags,
        },
        lambda **given: nn.BatchNorm1d(6, **given, **DOUBLE),
    ),
    "embedding": (
        {
            "num_embeddings_": st.integers(5, 7),
            "embedding_dim_": sizes,
            "padding_idx": st.integers(-2, 2),
            "max_norm": st.floats(0.5, 2),
            "norm_type": st.floats(1, 3),
            "scale_grad_by_freq": flags,
        },
        lambda **given: nn.Embedding(**given, **DOUBLE),
    ),
    "rnn": ({"nonlinearity": st.sampled_from(["tanh", "relu"]), **recurrence}, recurrent(nn.RNN)),
    "lstm": ({"proj_size": st.integers(0, 1), **recurrence}, recurrent(nn.LSTM)),
    "gru": (recurrence, recurrent(nn.GRU)),
    "layer_norm": (
        {"bias": flags, **trailing},
        lambda normalized_shape=2, **given: nn.LayerNorm(normalized_shape, **given, **DOUBLE),
    ),
    "rms_norm": (trailing, lambda normalized_shape=2, **given: nn.RMSNorm(normalized_shape, **given, **DOUBLE)),
    "group_norm": (
        {"num_groups_": st.integers(1, 3), "eps": st.floats(1e-6, 1), "affine": flags, "bias": flags},
        lambda **given: nn.GroupNorm(num_channels=6, **given, **DOUBLE),
    ),
    "multihead_attention": (
        {"num_heads_": st.integers(1, 2), "dropout": st.floats(0, 0.5)}
        | dict.fromkeys(["bias", "add_bias_kv", "add_zero_attn", "is_causal"], flags),
        Attention,
    ),
    "positional_embedding": ({"max_length_": st.integers(6, 9)}, lambda max_length: Positions(max_length, 2, **DOUBLE)),
    "residual": ({"layers_": st.just([LINEAR, "tanh"]), "shortcut": st.just("prelu")}, residual),
    "concat": ({"branches_": st.just(["identity", [LINEAR]]), "dim": st.integers(-3, 2)}, concat),
    "sequential": (
        {"layers_": st.just([{"type": "linear", "out_features": 3}, "prelu"]), "repeat": sizes},
        lambda layers, repeat=1: nn.Sequential(
            *(layer for i in range(repeat) for layer in (nn.Linear(3 if i else 2, 3, **DOUBLE), nn.PReLU(**DOUBLE)))
        ),
    ),
}


TESTED_ELSEWHERE = {*types_of(PresetSpec, AdaptivePoolSpec), UpsampleLayer(size=1).type}


@pytest.mark.parametrize("name", [name for name in types_of(LayerSpec) if name not in TESTED_ELSEWHERE])
@given(data=st.data(), training=flags, seed=seeds)
def test_values_weights_and_gradients_match_torch(name, data, training, seed):
    parameters, make_module = ORACLES[name]
    spec, x = data.draw(specs(name, **parameters)), randn(*SHAPE, seed=seed)
    x = (x * 100).long() % 5 if name == "embedding" else x.requires_grad_()
    torch.manual_seed(seed)
    module = make_module(**without_type(spec)).train(training)
    expected = module(x)
    expected.backward(upstream := randn(*expected.shape, seed=1))

    reply = calculate("layers/evaluate", layer=spec, input=x, training=training, grad_output=upstream, seed=seed)

    planned = plan(read_network(spec), SHAPE, Limits())
    assert planned.output_shape == expected.shape
    assert planned.parameter_count == sum(parameter.numel() for parameter in module.parameters())
    assert_close(reply["output"], expected)
    assert reply["weights"].keys() == module.state_dict().keys()
    for weight, value in module.state_dict().items():
        assert_close(reply["weights"][weight], value)
    for weight, parameter in module.named_parameters():
        assert_close(reply["grad_weights"][weight], parameter.grad)
    if x.requires_grad:
        assert_close(reply["grad_input"], x.grad)


@pytest.mark.parametrize("shape", [[5, 3], [4, 3, 2], [2, 3, 2, 2], [2, 3, 2, 1, 2]])
@pytest.mark.parametrize("training", [True, False])
def test_the_textbook_batch_norm_adds_eps_after_the_root(shape, training):
    x, upstream = randn(*shape, seed=0).requires_grad_(), randn(*shape, seed=1)
    weights = {"weight": [1, 2, 3], "bias": [4, 5, 6], "running_mean": [1, 0, -1], "running_var": [4, 1, 9]}
    body = {"input": x, "weights": weights, "training": training, "grad_output": upstream}

    reply = calculate("layers/evaluate", layer={"type": "batch_norm", "eps": 0.3, "eps_placement": "outside"}, **body)

    scale, shift, mean, variance = torch.tensor(list(weights.values()), **DOUBLE)
    channels = x.movedim(1, -1)
    if training:
        variance, mean = torch.var_mean(channels.flatten(0, -2), 0, correction=0)
    expected = ((channels - mean) / (variance.sqrt() + 0.3) * scale + shift).movedim(-1, 1)
    assert_close(reply["output"], expected)
    assert_close(reply["grad_input"], torch.autograd.grad(expected, x, upstream)[0])
    assert reply["weights"] == calculate("layers/evaluate", layer="batch_norm", **body)["weights"]


@pytest.mark.parametrize("name", ["rnn", "lstm", "gru"])
def test_a_recurrence_continues_from_its_hidden_state(name):
    layer, x = {"type": name, "hidden_size": 3, "num_layers": 2}, randn(2, 5, 4, seed=0)

    first = calculate("layers/evaluate", layer=layer, input=x[:, :2])
    rest = calculate("layers/evaluate", layer=layer, input=x[:, 2:], hidden=first["hidden"])

    assert_close(rest["hidden"]["h"], calculate("layers/evaluate", layer=layer, input=x)["hidden"]["h"])


def test_the_last_state_skips_padding_wherever_it_is():
    network = [
        {"type": "embedding", "num_embeddings": 5, "embedding_dim": 3, "padding_idx": 0},
        {"type": "linear", "out_features": 2},
        {"type": "gru", "hidden_size": 2, "bidirectional": True},
        {"type": "concat", "branches": [{"type": "lstm", "hidden_size": 2, "bidirectional": True, "output": "last"}]},
    ]

    padded = calculate("layers/evaluate", layer=network, input=[[3, 1, 0, 0], [0, 3, 0, 1], [0, 0, 0, 0]])

    (bare,) = calculate("layers/evaluate", layer=network, input=[[3, 1]])["output"]
    assert_close(padded["output"], [bare, bare, [0] * 4])


def test_padding_that_cannot_be_skipped_is_explained():
    swap = {"type": "permute", "dims": [0, 2, 1]}
    shorten = [swap, {"type": "max_pool1d", "kernel_size": 2}, swap]
    network = [EMBEDDING | {"padding_idx": 0}, *shorten, {"type": "rnn", "hidden_size": 1, "output": "last"}]

    assert warning_codes(calculate("layers/evaluate", layer=network, input=[[1, 0]])) == ["padding_not_skipped"]


def test_what_training_would_change_is_explained():
    reply = calculate("layers/evaluate", layer=["dropout", "batch_norm", "dropout"], input=[[1.0]])

    assert warning_codes(reply) == ["dropout_inactive", "running_statistics"]


def nested(depth):
    return {"type": "sequential", "layers": [nested(depth - 1)]} if depth else "relu"


EMBEDDING = {"type": "embedding", "num_embeddings": 2, "embedding_dim": 1}


@pytest.mark.parametrize(
    ("body", "pointer", "words"),
    [
        ({"layer": ["relu", LINEAR | {"in_features": 9}]}, "/layer/1/in_features", "use 3"),
        ({"layer": {"type": "sequential", "layers": ["relu", "linear"]}}, "/layer/layers/1/out_features", "give"),
        ({"layer": LINEAR, "weights": {"wieght": 1}}, "/weights/wieght", "Did you mean 'weight'"),
        ({"layer": LINEAR, "weights": {"bias": [1]}}, "/weights/bias", r"\[2\]"),
        ({"layer": LINEAR, "hidden": {"h": 1}}, "/hidden/h", "recurrent"),
        ({"layer": LINEAR, "grad_output": [1]}, "/grad_output", r"\[1, 2\]"),
        ({"layer": ["relu", "batch_norm"], "training": True}, "/layer/1", "larger batch"),
        ({"layer": EMBEDDING}, "/input", "from 0 to 1"),
        ({"layer": ["relu", EMBEDDING]}, "/layer/1", "put it first"),
        ({"layer": {"type": "reshape", "shape": [2, -1]}}, "/layer/shape", "3 values"),
        ({"layer": {"type": "rnn", "hidden_size": 1, "num_layers": 10_001}}, "/layer", "MAX_LAYERS"),
        ({"layer": {"type": "sequential", "layers": ["relu"], "repeat": 2 * 10**9}}, "/layer", "MAX_LAYERS"),
        ({"layer": {"type": "residual", "layers": [LINEAR]}}, "/layer", "add a `shortcut`"),
        (
            {"layer": {"type": "residual", "layers": ["relu"], "shortcut": ["linear"]}},
            "/layer/shortcut/0/out_features",
            "give",
        ),
        ({"layer": {"type": "concat", "branches": ["relu", LINEAR], "dim": 0}}, "/layer/branches/1", "all but axis 0"),
        (
            {"layer": {"type": "concat", "branches": [EMBEDDING, [{"type": "reshape", "shape": [3, 1]}, "relu"]]}},
            "/layer/branches/1/1",
            "indices",
        ),
        ({"layer": {"type": "layer_norm", "normalized_shape": 4}}, "/layer/normalized_shape", r"\[3\]"),
        ({"layer": {"type": "group_norm", "num_groups": 2}}, "/layer/num_groups", "divisor"),
        ({"layer": {"type": "group_norm", "num_groups": 3}}, "/layer/num_groups", "one value"),
        ({"layer": ["relu", "resnet18"]}, "/layer/1", "resnet18 can't take"),
        ({"layer": nested(33)}, "/layer", "MAX_NESTING"),
        ({"layer": {"type": "linear", "out_features": 10**9}}, "/layer", "MAX_NUMBERS"),
    ],
)
def test_refusals_name_the_field_and_the_way_out(body, pointer, words):
    with pytest.raises(InvalidInput, match=words) as refusal:
        calculate("layers/evaluate", input=[[1, 2, 3]], **body)
    assert refusal.value.pointer == pointer
