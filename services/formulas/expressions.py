"""A user's formula. Python's parser reads it, and only arithmetic is taken from the tree: nothing is executed."""

import ast
import math
import operator
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch

from schemas.base import brief, suggest
from schemas.errors import InvalidInput
from schemas.tensors import Array

Term = Callable[[torch.Tensor], torch.Tensor]  # from a point, [dims, ...], to a value

_DEEPEST = 200
_CONSTANTS = {"pi": math.pi, "e": math.e}
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_UNARY = (
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "exp",
    "log",
    "sqrt",
    "abs",
    "sigmoid",
    "relu",
)
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(torch, name), 1) for name in _UNARY},
    "min": (torch.minimum, 2),
    "max": (torch.maximum, 2),
}


def _number(value: float) -> Term:
    # A tensor, so that 9^9^9 overflows at once and 1/0 is infinite.
    constant = torch.tensor(float(value) if value <= sys.float_info.max else math.inf, dtype=torch.float64)
    return lambda _point: constant


def _name(name: str, dims: int) -> Term:
    if name in _CONSTANTS:
        return _number(_CONSTANTS[name])
    if not re.fullmatch(r"y|x[0-9]{0,9}", name):
        raise InvalidInput(f"unknown name {brief(name)}; use x and y, or x0, x1, ..., and the constants pi and e")
    index = 1 if name == "y" else int(name[1:] or 0)
    if index >= dims:
        raise InvalidInput(f"{name} is coordinate number {index + 1}, but a start has only {dims}; lengthen `start`")
    return operator.itemgetter(index)


def _compile(node: ast.expr, dims: int, depth: int = 0) -> Term:
    if depth > _DEEPEST:
        raise InvalidInput(f"the formula nests more than {_DEEPEST} operations; group its terms in parentheses")
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return _number(value)
        case ast.Name(id=name):
            return _name(name, dims)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            function, operands = _OPERATORS[type(op)], [operand]
        case ast.BinOp(op=op, left=left, right=right) if type(op) in _OPERATORS:
            function, operands = _OPERATORS[type(op)], [left, right]
        case ast.Call(func=ast.Name(id=name), args=operands, keywords=[]):
            if name not in _FUNCTIONS:
                raise InvalidInput(f"unknown function {brief(name)}. {suggest(name, _FUNCTIONS, {'ln': 'log'})}")
            function, count = _FUNCTIONS[name]
            if len(operands) != count:
                raise InvalidInput(f"{name} takes {count} value{'s' * (count > 1)}, not {len(operands)}")
        case _:
            detail = f"the formula isn't plain arithmetic at column {node.col_offset + 1}"
            raise InvalidInput(f"{detail}; use numbers, x and y, + - * / ^, and functions such as sin")
    terms = [_compile(operand, dims, depth + 1) for operand in operands]
    return lambda point: function(*(term(point) for term in terms))


class Expression:
    """A formula over points with `dims` coordinates, differentiated by autograd."""

    def __init__(self, formula: str, dims: int) -> None:
        source = " ".join(formula.replace("^", "**").replace("−", "-").split())
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source, mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            detail = f"{brief(formula)} isn't a formula; close every parenthesis, and write products out, as in 2*x"
            raise InvalidInput(detail) from None
        self._term = _compile(tree.body, dims)

    def value(self, points: Array) -> Array:
        return self._term(torch.from_numpy(points)).expand(points.shape[1:]).clone().numpy()

    @torch.enable_grad()
    def gradient(self, points: Array) -> Array:
        variables = torch.from_numpy(points).requires_grad_()
        value = self._term(variables).sum()
        return (
            torch.autograd.grad(value, variables)[0] if value.requires_grad else torch.zeros_like(variables)
        ).numpy()
