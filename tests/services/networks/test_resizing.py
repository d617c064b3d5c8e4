import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from schemas.errors import InvalidInput
from schemas.layers.resizing import AdaptivePoolSpec
from schemas.specs import types_of
from tests.helpers import assert_close, calculate, randn, specs, without_type

sizes = st.integers(1, 7)


def assert_agrees_with_torch(spec, torch_class, spatial):
    x = randn(2, 2, *spatial, seed=0).requires_grad_()
    arguments = {name: tuple(v) if isinstance(v, list) else v for name, v in without_type(spec).items()}
    try:
        expected = torch_class(**arguments)(x)
    except (RuntimeError, ValueError):
        expected = None
    if expected is None or not expected.numel():
        with pytest.raises(InvalidInput):
            calculate("networks/analyze", network=spec, input_shape=x.shape)
        return
    expected.backward(upstream := randn(*expected.shape, seed=1))

    reply = calculate("layers/evaluate", layer=spec, input=x, grad_output=upstream)

    assert_close(reply["output"], expected)
    assert_close(reply["grad_input"], x.grad)


@pytest.mark.parametrize(("name", "spec_class"), types_of(AdaptivePoolSpec).items())
@given(data=st.data())
def test_adaptive_pools_match_torch(name, spec_class, data):
    axes = spec_class.axes
    wanted = sizes | st.lists(sizes | st.none() if axes > 1 else sizes, min_size=axes, max_size=axes)
    spatial = data.draw(st.lists(sizes, min_size=axes, max_size=axes))

    assert_agrees_with_torch(data.draw(specs(name, output_size_=wanted)), getattr(nn, spec_class.torch_name), spatial)


@settings(max_examples=settings().max_examples * 10)
@given(data=st.data(), spatial=st.lists(sizes, min_size=1, max_size=3), by=st.sampled_from(["size_", "scale_factor_"]))
def test_upsampling_matches_torch(data, spatial, by):
    amount = sizes if by == "size_" else st.floats(0.3, 3)
    options = {
        by: amount | st.lists(amount, min_size=len(spatial), max_size=len(spatial)),
        "mode": st.sampled_from(["nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area"]),
        "align_corners": st.booleans(),
        "recompute_scale_factor": st.booleans(),
    }

    assert_agrees_with_torch(data.draw(specs("upsample", **options)), nn.Upsample, spatial)
