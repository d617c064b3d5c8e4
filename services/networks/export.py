"""A network as a Python module that needs only torch."""

import ast
import inspect
import math
import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from textwrap import indent
from typing import Any

from schemas.layers.blocks import SequentialLayer
from schemas.limits import Limits
from schemas.networks import NetworkRequest
from services.networks import modules
from services.networks.analysis import plan_request
from services.networks.build import constructor_of, constructor_parameters
from services.networks.tree import Call, Plan

_LINE_LENGTH = 120  # as in the classes that are copied
_INDENT = "    "
_BY_POSITION = ("in_channels", "out_channels", "in_features", "out_features", "num_features", "normalized_shape")
_STANDARD_IMPORTS = {"Sequence": "from collections.abc import Sequence", "Any": "from typing import Any"}
_TORCH_IMPORTS = {
    "torch": "import torch",
    "nn": "from torch import nn",
    "functional": "from torch.nn import functional",
}


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return f'"{value}"'  # only ever one of a spec's fixed choices
    return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else repr(value)


def _arguments(call: Call) -> Iterator[str]:
    """The arguments as a person would write them: in torch's order, without defaults, and one number for all axes."""
    parameters = constructor_parameters(constructor_of(call))
    for name in (name for name in parameters if name in call.arguments):
        value = call.arguments[name]
        if (
            isinstance(value, tuple)
            and len(set(value)) == 1
            and value[0] is not None
            and name not in ("sides", "shape", "dims")
        ):
            value = value[0]
        if name in _BY_POSITION:
            yield _literal(value)
        elif value != parameters[name].default:
            yield f"{name}={_literal(value)}"


def _class_name(call: Call) -> str:
    return call.name if hasattr(modules, call.name) else f"nn.{call.name}"


def _one_line(call: Call) -> str:
    return f"{_class_name(call)}({', '.join([*map(_one_line, call.inside), *_arguments(call)])})"


def _spread_out(opening: str, items: list[str], closing: str) -> str:
    return "\n".join([opening, *(indent(item, _INDENT) for item in items), closing])


def _children(block: Plan, depth: int) -> Iterator[str]:
    """A block's modules. Repetitions that come out alike are written once, in a loop."""
    size = len(block.spec.layers) if isinstance(block.spec, SequentialLayer) else len(block.children)
    groups = (block.children[start : start + size] for start in range(0, len(block.children), size))
    for _, run in groupby(groups, key=lambda group: [(layer.call, layer.output_shape) for layer in group]):
        group, *again = run
        if not again:
            yield from (_expression(layer, depth, ",") for layer in group)
            continue
        layers = _spread_out("for layer in [", [_expression(layer, depth + 2, ",") for layer in group], "]")
        yield _spread_out("*(", ["layer", f"for _ in range({len(again) + 1})", layers], "),")


def _expression(layer: Plan, depth: int, ending: str) -> str:
    call = layer.call
    if layer.children:
        items = list(_children(layer, depth + 1))
    else:
        if layer.output_shape != layer.input_shape:
            ending += f"  # {list(layer.output_shape)}"
        if len(_INDENT * depth + _one_line(call) + ending) + len("return ") * (depth == 1) <= _LINE_LENGTH:
            return _one_line(call) + ending
        items = [f"{_one_line(inner)}," for inner in call.inside]
    return _spread_out(
        f"{_class_name(call)}(", [*items, *(f"{argument}," for argument in _arguments(call))], f"){ending}"
    )


def _names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


@cache
def _our_classes() -> dict[str, str]:
    """The source of each class in `modules`, in an order that defines each before its subclasses."""
    classes = (member for member in vars(modules).values() if getattr(member, "__module__", None) == modules.__name__)
    return {member.__name__: re.sub(r"  # type: .*", "", inspect.getsource(member)).rstrip() for member in classes}


def export(request: NetworkRequest, limits: Limits) -> str:
    return module_source(plan_request(request, limits))


def module_source(network: Plan) -> str:
    """Write a module whose `build()` gives the same network as ours, with the same `state_dict` names."""
    docstring = f'"""Takes {list(network.input_shape)}, and gives {list(network.output_shape)}."""'
    body = f"{docstring}\nreturn {_expression(network, 1, '')}"
    definitions = [f"def build() -> nn.Module:\n{indent(body, _INDENT)}"]

    used = _names_in(definitions[0])
    for name, source in reversed(_our_classes().items()):
        if name in used:
            definitions.insert(0, source)
            used |= _names_in(source)
    groups = ([line for name, line in lines.items() if name in used] for lines in (_STANDARD_IMPORTS, _TORCH_IMPORTS))
    title = f'"""A network with {network.parameter_count:,} parameters, exported by modelmath."""'
    header = "\n\n".join([title, *("\n".join(group) for group in groups if group)])
    return "\n\n\n".join([header, *definitions]) + "\n"
