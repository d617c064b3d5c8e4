import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from schemas.errors import InvalidInput
from schemas.limits import Limits
from services.networks.build import build, vocabulary_size
from services.networks.plan import plan
from tests.helpers import calculate, read_network, specs
from tests.services.networks.examples import NETWORKS, PRESETS


def built(network, input_shape, dtype=torch.float32):
    planned = plan(read_network(network), input_shape, Limits())
    vocabulary = vocabulary_size(planned)
    torch.manual_seed(0)
    x = torch.randint(1, vocabulary, input_shape) if vocabulary else torch.randn(input_shape, dtype=dtype)
    return build(planned, dtype), x


VARIANTS = {
    "projected lstm": {
        "network": {"type": "lstm", "hidden_size": 9, "proj_size": 4, "num_layers": 3, "bidirectional": True},
        "input_shape": [2, 5, 3],
    },
    "gru and rnn": {
        "network": [{"type": "gru", "hidden_size": 7, "num_layers": 2}, {"type": "rnn", "hidden_size": 3}],
        "input_shape": [2, 5, 3],
    },
    "grouped": {
        "network": [
            {"type": "conv3d", "out_channels": 6, "kernel_size": 2, "groups": 2, "dilation": 2},
            {"type": "conv_transpose3d", "out_channels": 9, "kernel_size": 3, "groups": 3, "stride": 2},
        ],
        "input_shape": [2, 4, 5, 4, 3],
    },
    "extra keys": {
        "network": {"type": "multihead_attention", "num_heads": 2, "add_bias_kv": True, "add_zero_attn": True},
        "input_shape": [2, 5, 6],
    },
}


@pytest.mark.parametrize("name", NETWORKS | VARIANTS)
@pytest.mark.filterwarnings("ignore:.*TF32")
def test_shapes_parameters_and_macs_match_a_real_run(name):
    body = (NETWORKS | VARIANTS)[name]
    network, x = built(**body)
    reply, shapes = calculate("networks/analyze", **body), {}
    for layer in reply["layers"]:
        hook = lambda _module, _inputs, output, name=layer["name"]: shapes.update({name: list(output.shape)})  # noqa: E731
        network.get_submodule(layer["name"]).register_forward_hook(hook)

    # With the fused kernels off, every product passes through an operator that torch's counter knows.
    with (
        torch.backends.mkldnn.flags(enabled=False),
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        output = network(x)

    assert reply["flops"] == 2 * reply["macs"] == counter.get_total_flops()
    assert reply["output_shape"] == list(output.shape)
    assert {layer["name"]: layer["output_shape"] for layer in reply["layers"]} == shapes
    assert reply["parameter_count"] == sum(parameter.numel() for parameter in network.parameters())
    for total in ("parameter_count", "macs"):
        assert sum(layer[total] for layer in reply["layers"]) == reply[total]


def saved_bytes(network, x):
    own, saved = {tensor.untyped_storage().data_ptr() for tensor in network.state_dict().values()}, {}

    def pack(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        network(x)
    return sum(storage.nbytes() for address, storage in saved.items() if address not in own)


@pytest.mark.parametrize("name", [*PRESETS, "unet", "dcgan_generator", "small_gpt"])
def test_the_memory_estimate_is_near_what_autograd_saves(name):
    estimate = calculate("networks/analyze", **NETWORKS[name])["memory"]["activations"]

    assert estimate == pytest.approx(saved_bytes(*built(**NETWORKS[name])), rel=0.05)


@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_the_memory_estimate_of_a_gated_recurrence_is_within_a_fifth(name):
    body = {"network": {"type": name, "hidden_size": 128, "num_layers": 2}, "input_shape": [8, 50, 64]}

    estimate = calculate("networks/analyze", **body)["memory"]["activations"]

    assert estimate == pytest.approx(saved_bytes(*built(**body)), rel=0.2)


@pytest.mark.parametrize(
    ("optimizer", "copies"),
    [
        (None, 0),
        ("sgd", 0),
        ({"type": "sgd", "momentum": 0.9}, 1),
        ("adam", 2),
        ({"type": "adamw", "amsgrad": True}, 3),
    ],
)
def test_memory_follows_the_dtype_and_the_optimizer(optimizer, copies):
    body = {"network": "lenet5", "input_shape": [1, 1, 32, 32], "dtype": "bfloat16", "optimizer": optimizer}

    memory = calculate("networks/analyze", **body)["memory"]

    assert (memory["weights"], memory["gradients"], memory["optimizer"]) == (
        2 * 61_706,
        2 * 61_706,
        copies * 2 * 61_706,
    )


def test_counts_past_64_bits_are_exact():
    reply = calculate(
        "networks/analyze", network={"type": "linear", "out_features": 10**9}, input_shape=[10**9, 10**9 + 1]
    )

    assert reply["macs"] == 10**18 * (10**9 + 1)


def test_paths_point_into_the_request():
    network = [
        "relu",
        {"type": "residual", "layers": ["tanh"], "shortcut": "relu"},
        {"type": "mlp", "hidden_sizes": []},
    ]

    layers = calculate("networks/analyze", network=network, input_shape=[1, 4])["layers"]

    paths = ["/network/0", "/network/1/layers/0", "/network/1/shortcut", "/network/2", "/network/2"]
    assert [layer["path"] for layer in layers] == paths


# Random networks whose every tap passes a positive gradient on.
small = st.integers(1, 3)
window = {"kernel_size_": st.integers(1, 4), "stride": small, "padding": st.integers(0, 2) | st.just("same")}
filters = {"out_channels_": st.just(1), "dilation": small, **window}
resizers = (
    specs("conv1d", **filters)
    | specs("conv_transpose1d", **filters)
    | specs("avg_pool1d", kernel_size_=st.integers(2, 3), stride=small)
    | specs(
        "upsample",
        scale_factor_=st.sampled_from([2, 4, 1.5, 0.5]),
        mode=st.sampled_from(["nearest", "nearest-exact", "area"]),
    )
    | specs("upsample", scale_factor_=st.sampled_from([2, 4, 0.5]), mode_=st.just("linear"))
)
keeps_size = specs(
    "conv1d", out_channels_=st.just(1), kernel_size_=st.integers(1, 4), dilation=small, padding_=st.just("same")
)
down_and_up = st.tuples(
    specs("conv1d", out_channels_=st.just(1), kernel_size_=small, stride_=st.just(2), padding_=st.just("same")),
    specs(
        "conv_transpose1d", out_channels_=st.just(1), kernel_size_=small, stride_=st.just(2), padding_=st.just("same")
    ),
).map(list)
branch = st.lists(keeps_size, min_size=1, max_size=2) | down_and_up
blocks = specs("residual", layers_=branch, shortcut=branch) | specs(
    "concat", branches_=st.lists(branch, min_size=2, max_size=3)
)


@settings(max_examples=settings().max_examples * 5)
@given(layers=st.lists(resizers | blocks, min_size=1, max_size=4))
def test_receptive_fields_match_the_support_of_the_gradient(layers):
    size = 1296
    try:
        reply = calculate("networks/analyze", network=layers, input_shape=[1, 1, size])
    except InvalidInput:
        assume(False)
    field, outputs = reply["receptive_field"], reply["output_shape"][2]
    (stride,), rows = field["stride"], 2 * 324
    assume(field["size"][0] < 200)
    network, x = built(layers, [1, 1, size], torch.float64)
    for parameter in network.parameters():
        nn.init.ones_(parameter)

    # One sample for each output in the middle, away from the borders.
    middle = torch.arange(outputs // 3, min(outputs // 3 + rows, outputs * 2 // 3))
    x = x.expand(len(middle), 1, size).clone().requires_grad_()
    network(x)[torch.arange(len(middle)), :, middle].sum().backward()
    spans = {int(i): row.nonzero()[:, 0] for i, row in zip(middle, x.grad[:, 0], strict=True) if row.any()}

    assert field["size"] == [max((int(cells[-1] - cells[0]) + 1 for cells in spans.values()), default=0)]
    if not any("transpose" in str(layer) or "upsample" in str(layer) for layer in layers):
        assert {int(cells[0]) - i * stride for i, cells in spans.items()} == {-field["padding"][0]}
    elif len(spans) > 1:
        first, last = min(spans), max(spans)
        assert spans[last][0] - spans[first][0] == pytest.approx(
            (last - first) * stride, abs=field["size"][0] + 2 * stride + 12
        )


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("align_corners", [True, False])
def test_interpolation_widens_the_field_on_each_axis(mode, align_corners):
    upsample = {"type": "upsample", "scale_factor": [2, 3], "mode": mode, "align_corners": align_corners}
    layers = [
        {"type": "avg_pool2d", "kernel_size": [2, 3]},
        upsample,
        {"type": "avg_pool2d", "kernel_size": 3, "stride": 1},
    ]
    network, x = built(layers, [1, 1, 24, 30], torch.float64)

    field = calculate("networks/analyze", network=layers, input_shape=[1, 1, 24, 30])["receptive_field"]

    reads = torch.autograd.functional.jacobian(network, x).view(-1, 24, 30).abs() > 1e-12
    assert field["size"] == [int(reads.any(2).sum(1).max()), int(reads.any(1).sum(1).max())]


def test_the_fields_of_well_known_networks():
    fields = [
        calculate("networks/analyze", network=name, input_shape=[1, 3, 224, 224])["receptive_field"]
        for name in ("alexnet", "resnet18")
    ]

    assert [(field["size"], field["stride"]) for field in fields] == [([195, 195], [32, 32]), ([435, 435], [32, 32])]


def test_the_field_follows_tokens_through_a_permute_and_ends_where_positions_mix():
    layers = [
        {"type": "embedding", "num_embeddings": 9, "embedding_dim": 4},
        {"type": "permute", "dims": [0, 2, 1]},
        {"type": "conv1d", "out_channels": 4, "kernel_size": 5},
        {"type": "upsample", "scale_factor": 2},
        {"type": "group_norm", "num_groups": 2},
        "relu",
    ]

    reply = calculate("networks/analyze", network=layers, input_shape=[1, 20])

    assert [(layer["receptive_field"] or {}).get("size") for layer in reply["layers"]] == [
        [1],
        [1],
        [5],
        [5],
        None,
        None,
    ]
    assert reply["receptive_field"] == {"size": [5], "stride": [0.5], "padding": [0]}


def test_the_positions_are_found_through_branches():
    embedding = {"type": "embedding", "num_embeddings": 9, "embedding_dim": 4}
    swap, conv = (
        {"type": "permute", "dims": [0, 2, 1]},
        {"type": "conv1d", "out_channels": 4, "kernel_size": 3, "padding": 1},
    )
    layers = [
        {"type": "concat", "dim": 2, "branches": [embedding] * 2},
        {"type": "concat", "branches": [swap, [swap, conv]]},
    ]

    assert calculate("networks/analyze", network=layers, input_shape=[2, 20])["receptive_field"]["size"] == [3]


def test_a_pattern_too_long_to_follow_is_null_and_explained():
    upsample = {"type": "upsample", "scale_factor": 2, "mode": "linear", "align_corners": True}

    reply = calculate("networks/analyze", network=["relu", upsample], input_shape=[1, 1, 10**6])

    assert (reply["receptive_field"], reply["warnings"][0]["code"]) == (None, "field_too_irregular")
