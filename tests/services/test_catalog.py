import inspect
import pydoc

import pytest
import torch

from services.catalog import whole_catalog

ENTRIES = [entry for entries in whole_catalog().values() for entry in entries]

# torch's parameters that change no result, or that the service supplies.
NO_EFFECT = {"args", "tensor", "params", "optimizer", "generator", "device", "dtype", "inplace", "last_epoch"}
NO_EFFECT |= {"foreach", "fused", "capturable", "differentiable", "size_average", "reduce", "return_indices"}
MOMENTUM = {"cycle_momentum", "base_momentum", "max_momentum"}
LEFT_OUT = {
    "hardtanh": {"min_value", "max_value"},  # older names
    "embedding": {"sparse", "_weight", "_freeze"},
    "multihead_attention": {"kdim", "vdim", "batch_first"},
    "lstm": {"mode", "batch_first"},
    **{name: {"mode", "batch_first", "proj_size"} for name in ("rnn", "gru")},
    **{f"conv_transpose{axes}d": {"padding_mode"} for axes in (1, 2, 3)},  # torch has only zeros
    "one_cycle": {"epochs", "steps_per_epoch", *MOMENTUM},
    "cyclic": {"scale_fn", "scale_mode", *MOMENTUM},
    "sequential": {"schedulers"},
}
OTHER_DEFAULT = {
    **{name: {"dim"} for name in ("softmax", "log_softmax", "softmin")},
    "kl_div": {"reduction"},
    "constant": {"factor", "total_iters"},
    "linear": {"start_factor", "end_factor", "total_iters"},
    "polynomial": {"total_iters"},
}


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: f"{entry.kind}/{entry.type}")
def test_every_entry_is_complete_and_its_example_works(service, entry):
    served = service.get(f"/v1/catalog/{entry.kind}/{entry.type}").json()

    response = service.post(served["example"]["path"], json=served["example"]["body"])

    assert response.status_code == 200, response.text
    assert all(served[part] for part in ("summary", "formula", "when_to_use", "pitfalls"))
    if entry.kind in ("activations", "losses"):
        assert served["derivative"]
        assert served["range"]
    for latex in (entry.formula, entry.derivative or ""):
        assert (latex.count("{"), latex.count(r"\left(")) == (latex.count("}"), latex.count(r"\right)"))
    if entry.torch:
        assert callable(pydoc.locate(entry.torch))


@pytest.mark.parametrize(
    "entry", [entry for entry in ENTRIES if entry.torch], ids=lambda entry: f"{entry.kind}/{entry.type}"
)
def test_parameters_are_torchs_but_for_the_stated_differences(entry):
    theirs = inspect.signature(pydoc.locate(entry.torch)).parameters
    if "kwargs" in theirs:  # the recurrent layers hand theirs on
        theirs = inspect.signature(torch.nn.RNNBase).parameters if "hidden_size" in str(entry.parameters) else {}
    ours = {parameter.name: parameter for parameter in entry.parameters}

    assert theirs.keys() - ours.keys() - NO_EFFECT <= LEFT_OUT.get(entry.type, set())
    for name in theirs.keys() & ours.keys() - OTHER_DEFAULT.get(entry.type, set()):
        default = theirs[name].default
        if default is not inspect.Parameter.empty:
            assert ours[name].default == (list(default) if isinstance(default, tuple) else default), name


def test_the_catalog_is_listed_by_kind_and_in_pages(service):
    whole = service.get("/v1/catalog").json()
    first = service.get("/v1/catalog/optimizers", params={"limit": 5}).json()
    rest = service.get("/v1/catalog/optimizers", params={"after": first["next"]}).json()

    assert (first["items"] + rest["items"], rest["next"]) == (whole["optimizers"], None)
    assert service.get("/v1/catalog/losses/MAE").json()["type"] == "l1"


@pytest.mark.parametrize(("path", "meant"), [("optimizer", "optimizers"), ("schedules/StepLR", "step")])
def test_a_wrong_name_is_a_404_with_a_suggestion(service, path, meant):
    response = service.get(f"/v1/catalog/{path}")

    assert response.status_code == 404
    assert f"Did you mean '{meant}'" in response.json()["detail"]


@pytest.mark.parametrize(
    ("task", "dataset", "output", "loss"),
    [
        ("binary", "moons", "sigmoid", "bce_with_logits"),
        ("multiclass", "iris", "softmax", "cross_entropy"),
        ("regression", "diabetes", "identity", "mse"),
    ],
)
def test_advice_is_what_training_does(service, task, dataset, output, loss):
    advice = service.get("/v1/advice", params={"task": task}).json()
    spec = service.train(dataset=dataset, epochs=1)["spec"]

    pairs = [(hidden["activation"], hidden["initializer"].partition("_")[0]) for hidden in advice["hidden_activations"]]
    assert pairs == [(name, "kaiming") for name in ("relu", "leaky_relu", "prelu")] + [
        ("tanh", "xavier"),
        ("sigmoid", "xavier"),
    ]
    assert (advice["output_activation"], advice["loss"], spec["loss"]["type"]) == (output, loss, loss)
    assert (spec["network"][1]["type"], spec["initializer"]["type"]) == ("relu", "kaiming_normal")


def test_a_parameter_says_what_it_accepts(service):
    def accepts(path):
        return {each["name"]: each["accepts"] for each in service.get(f"/v1/catalog/{path}").json()["parameters"]}

    assert accepts("averages/ema") == {
        "decay": {"type": "number", "minimum": 0, "exclusiveMaximum": 1},
        "start": {"type": "string", "enum": ["corrected", "zero", "first"]},
    }
    assert accepts("schedules/sequential")["schedules"] == {"type": "array"}
