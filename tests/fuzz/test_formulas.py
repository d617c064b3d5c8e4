"""Any text is either computed as arithmetic, or refused."""

import math
import operator
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from schemas.errors import InvalidInput
from services.formulas.expressions import Expression

X, Y = 0.75, -1.25
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": math.pow}
FUNCTIONS = {"atan": math.atan, "tanh": math.tanh, "exp": math.exp, "sqrt": math.sqrt, "abs": abs, "-": operator.neg}
PIECES = [
    *OPERATORS, *FUNCTIONS, *"()[]{},.:=@%~<'\"\\#\n\0 xye01j−²×\U0001d431", "**", "//", "x0", "x1", "x2",
    "x" + "9" * 12, "pi", "min(", "max(x,", "sin(", "(" * 150, ")" * 150, "-" * 500, "+x" * 500, "^9" * 50,
    "1e999", "9" * 400, "9" * 5000,
    "0x" + "f" * 5000, "1_0", "True", "None", "...", "lambda", " if ", " else ", " for ", " in ", "__class__", "f'{x}'",
]  # fmt: skip


def applied(function, *values):
    """NaN where Python raises, and where the last bit of a value could decide the result."""
    with suppress(ArithmeticError, ValueError):
        if all(1e-3 < abs(value) < 1e3 for value in values):
            return function(*values)
    return math.nan


def grow(terms):
    """Each term is its text and its value."""
    return st.builds(
        lambda a, sign, b: (f"({a[0]}){sign}({b[0]})", applied(OPERATORS[sign], a[1], b[1])),
        terms,
        st.sampled_from(list(OPERATORS)),
        terms,
    ) | st.builds(
        lambda name, a: (f"{name}({a[0]})", applied(FUNCTIONS[name], a[1])), st.sampled_from(list(FUNCTIONS)), terms
    )


leaves = st.sampled_from([("x", X), ("x0", X), ("y", Y), ("x1", Y), ("pi", math.pi), ("0.3", 0.3), ("7e-1", 0.7)])


@given(st.recursive(leaves, grow, max_leaves=8))
def test_arithmetic_gives_what_pythons_math_does(term):
    formula, expected = term
    assume(math.isfinite(expected))

    assert Expression(formula, 2).value(np.array([[X], [Y]])) == pytest.approx([expected], rel=1e-6, abs=1e-9)


@given(st.lists(st.sampled_from(PIECES) | leaves.map(lambda leaf: leaf[0]), max_size=8).map("".join) | st.text())
def test_whatever_is_accepted_has_a_value_and_a_gradient_at_every_point(formula):
    points = np.array([[X, 0, math.inf], [Y, 0, math.nan]])

    with suppress(InvalidInput):
        expression = Expression(formula, 2)

        assert expression.value(points).shape == (3,)
        assert expression.gradient(points).shape == (2, 3)
