import subprocess
import sys

import pytest
import torch

from schemas.limits import Limits
from schemas.networks import LayerRequest
from services.networks.evaluate import evaluate
from tests.helpers import assert_close, calculate
from tests.services.networks.examples import DOCUMENTED, NETWORKS

ODDITIES = {
    "uneven": {
        "network": [
            {
                "type": "conv2d",
                "out_channels": 2,
                "kernel_size": [2, 3],
                "stride": 2,
                "padding": "same",
                "padding_mode": "reflect",
            },
            {"type": "batch_norm", "eps_placement": "outside", "eps": 0.1, "bias": False},
            {"type": "conv_transpose2d", "out_channels": 2, "kernel_size": 3, "stride": 2, "padding": "same"},
            {"type": "max_pool2d", "kernel_size": 2, "stride": 1, "padding": "same"},
            {"type": "avg_pool2d", "kernel_size": 2, "stride": 1, "padding": "same", "count_include_pad": False},
            {"type": "upsample", "scale_factor": 1.5, "mode": "bicubic"},
            {"type": "adaptive_avg_pool2d", "output_size": [None, None]},
            {"type": "adaptive_max_pool2d", "output_size": [None, 3]},
            {"type": "sequential", "repeat": 3, "layers": [{"type": "linear", "out_features": 2}, "prelu"]},
            {"type": "permute", "dims": [0, 3, 1, 2]},
            {"type": "reshape", "shape": [2, -1]},
            {"type": "gru", "hidden_size": 2},
            "rms_norm",
        ],
        "input_shape": [2, 1, 7, 6],
    },
    "one layer": {"network": {"type": "linear", "out_features": 1}, "input_shape": [1, 2]},
}
ALL = NETWORKS | ODDITIES


def load(source):
    namespace = {"__name__": "exported"}
    exec(source, namespace)
    return namespace["build"]


@pytest.mark.parametrize("name", ALL)
def test_the_exported_network_gives_the_services_output_from_the_same_weights(name):
    body = ALL[name]
    torch.manual_seed(1)
    network = load(calculate("networks/export", **body))().eval()
    takes_tokens = any(isinstance(layer, torch.nn.Embedding) for layer in network.modules())
    x = torch.randint(5, body["input_shape"]) if takes_tokens else torch.randn(body["input_shape"])
    weights = {name: weight.numpy() for name, weight in network.state_dict().items()}

    # As objects rather than JSON, since VGG's weights are half a gigabyte.
    request = LayerRequest(layer=body["network"], input=x.numpy(), weights=weights, dtype="float32")
    reply = evaluate(request, Limits(max_numbers=2**28))

    assert reply.weights.keys() == weights.keys()
    assert_close(reply.output, network(x), rtol=1e-4, atol=1e-5)


def test_every_export_passes_ruff_and_needs_only_torch(tmp_path):
    for name, body in ALL.items():
        source = calculate("networks/export", **body)
        assert "modelmath" not in source.partition("\n")[2]
        (tmp_path / f"{name.replace(' ', '_')}.py").write_text(source)

    for rules in ([], ["--select", "E,F,W,I,B,UP,SIM", "--line-length", "120"]):
        result = subprocess.run(
            [sys.executable, "-m", "ruff", "check", "--isolated", *rules, tmp_path], capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout


def test_repetitions_are_written_once_and_have_their_own_weights():
    layers = {"type": "sequential", "repeat": 50, "layers": [{"type": "linear", "out_features": 3}, "relu"]}

    source = calculate("networks/export", network=layers, input_shape=[1, 3])

    assert source.count("nn.Linear") == 1
    assert len(list(load(source)().parameters())) == 100


def test_it_is_served_as_python(service):
    response = service.post("/v1/networks/export", json=DOCUMENTED["unet"])

    assert response.headers["content-type"].startswith("text/x-python")
    assert response.text == calculate("networks/export", **DOCUMENTED["unet"])
