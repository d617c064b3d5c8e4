import base64

import numpy as np
import pytest
import torch

PATH = "activations/evaluate"


def pack(array):
    return {"dtype": array.dtype.name, "shape": array.shape, "base64": base64.b64encode(array.tobytes()).decode()}


def unpack(packed):
    return np.frombuffer(base64.b64decode(packed["base64"]), packed["dtype"]).reshape(packed["shape"])


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int32", "int64", "uint8"])
@pytest.mark.parametrize("shape", [(), (2, 3), (2, 0, 3), (300, 300)])
def test_packed_tensors_round_trip(service, dtype, shape):
    array = np.asarray(np.random.default_rng(0).uniform(0, 200, shape)).astype(dtype)

    packed = service.ask(PATH, activation="identity", input=pack(array), encoding="base64")
    listed = service.ask(PATH, activation="identity", input=pack(array))

    np.testing.assert_array_equal(unpack(packed["output"]), array.astype(float), strict=True)
    assert listed["output"] == array.tolist()


def test_bfloat16_comes_in_packed_and_goes_out_as_float32(service):
    values = torch.tensor([1.7, -3e30], dtype=torch.bfloat16)
    packed = pack(values.view(torch.int16).numpy()) | {"dtype": "bfloat16"}

    reply = service.ask(PATH, activation="identity", input=packed, dtype="bfloat16", encoding="base64")

    np.testing.assert_array_equal(unpack(reply["output"]), values.float().numpy(), strict=True)


@pytest.mark.parametrize("repeats", [1, 30_000], ids=["on the loop", "in the pool"])
def test_non_finite_numbers_may_arrive_bare_and_leave_as_strings(service, repeats):
    row = '[NaN, 1, -Infinity], ["Infinity", "NaN", 2]'
    body = f'{{"activation": "identity", "input": [{", ".join([row] * repeats)}]}}'

    response = service.post(f"/v1/{PATH}", content=body)

    assert response.json()["output"] == [["NaN", 1, "-Infinity"], ["Infinity", "NaN", 2]] * repeats
    assert b"null" not in response.content


def test_a_non_finite_scalar_is_a_string(service):
    assert service.ask(PATH, activation="identity", input="-Infinity")["output"] == "-Infinity"
    assert service.ask("initializers/sample", initializer="normal", shape=[1])["expected"]["high"] == "Infinity"


@pytest.mark.parametrize(
    ("tensor", "pointer", "words"),
    [
        ([[1, 2], [3]], "/input", "[0] has length 2, but [1]"),
        ([[1], 2], "/input", "ragged"),
        ([1, [2]], "/input", "ragged"),
        ([[[1], [2]], [[3], []]], "/input", "[1][1]"),
        ([1, None], "/input", "[1] is null"),
        ([[1, True]], "/input", "[0][1] is true"),
        (["1_0"], "/input", "'1_0'"),
        (["nan"], "/input", '"NaN"'),
        ([{}], "/input", "only numbers"),
        ([10**400], "/input", "too large"),
        (np.zeros([1] * 17).tolist(), "/input", "at most 16 axes"),
        ({"start": 0, "stop": 1}, "/input/count", "required"),
        ({"start": 0, "stop": 1, "count": 10**9}, "/input", "MODELMATH_MAX_NUMBERS"),
        ({"dtype": "float32", "shape": [2], "base64": "AAAA"}, "/input/base64", "takes 8 bytes"),
        ({"dtype": "float32", "shape": [1], "base64": "é!"}, "/input/base64", "isn't base64"),
        ({"dtype": "float32", "shape": [10**9, 0], "base64": ""}, "/input", "MODELMATH_MAX_NUMBERS"),
        ({"dtype": "complex64", "shape": [], "base64": ""}, "/input/dtype", "float32"),
    ],
)
def test_a_bad_tensor_is_named_with_the_way_out(service, tensor, pointer, words):
    found, detail = service.refusal(PATH, activation="relu", input=tensor)

    assert found == pointer
    assert words in detail


def test_a_message_never_holds_a_whole_tensor(service):
    _, detail = service.refusal(PATH, activation="relu", input=[[1], list(range(100_000))])

    assert len(detail) < 300


def test_a_body_may_have_a_byte_order_mark_or_come_in_chunks(service):
    body = '\ufeff{"activation": "relu", "input": [-1, 1]}'.encode()

    assert service.post(f"/v1/{PATH}", content=iter([body[:9], body[9:]])).json()["output"] == [0, 1]


@pytest.mark.parametrize("shape", [[70_001], [3, 40_000], [9_000, 2, 5], [2, 1, 33_000]])
def test_a_large_tensor_comes_back_whole_in_both_encodings(service, shape):
    x = np.random.default_rng(0).normal(size=shape)
    x.flat[::30_000] = np.inf
    packed = {"dtype": "float64", "shape": shape, "base64": base64.b64encode(x).decode()}

    lists = service.ask("activations/evaluate", activation="identity", input=packed)["output"]

    np.testing.assert_array_equal(np.array(lists, float), x, strict=True)
    assert (
        service.ask("activations/evaluate", activation="identity", input=lists, encoding="base64")["output"] == packed
    )
