"""Calling a calculator in this process, through the wire but without HTTP, so that property tests are quick."""

import csv
import io
import json

import numpy as np
import torch
from hypothesis import strategies as st
from pydantic import TypeAdapter

from app.routers import calculators
from app.routes import calculate as calculate_bytes
from app.runtime import Context
from schemas.layers.blocks import Network
from schemas.limits import Limits

ENDPOINTS = {
    route.path[1:]: route.endpoint for router in (calculators.light, calculators.heavy) for route in router.routes
}

read_network = TypeAdapter(Network).validate_python
seeds = st.integers(0, 2**32 - 1)


def calculate(path, **body):
    content = json.dumps(body, default=lambda tensor: tensor.tolist()).encode()
    reply = calculate_bytes(ENDPOINTS[path], content, Context(None, Limits()), {}).content
    return reply.decode() if path == "networks/export" else json.loads(reply)


def randn(*shape, seed):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def assert_close(actual, expected, rtol=1e-9, atol=1e-12):
    """Compare a reply's tensor, whose non-finite numbers are strings, with an oracle's."""
    expected = expected.detach().double().numpy() if torch.is_tensor(expected) else np.asarray(expected, dtype=float)
    np.testing.assert_allclose(np.array(actual, dtype=float), expected, rtol=rtol, atol=atol, strict=True)


def specs(type_name, **parameters):
    """A strategy for specs of one type. A parameter may be left out, unless its name here ends in `_`."""
    required = {name.removesuffix("_"): values for name, values in parameters.items() if name.endswith("_")}
    optional = {name: values for name, values in parameters.items() if not name.endswith("_")}
    return st.fixed_dictionaries({"type": st.just(type_name), **required}, optional=optional)


def without_type(spec, *more):
    return {name: value for name, value in spec.items() if name not in ("type", *more)}


def warning_codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


def write_csv(rows):
    csv.writer(file := io.StringIO()).writerows(rows)
    return file.getvalue().encode()


def read_csv(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))
