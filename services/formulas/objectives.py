"""Objectives and their gradients, in closed form: several times faster per step than autograd.

Points are [dims, ...], so `x, y = point` serves one start, many starts and a whole trajectory alike.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from schemas.errors import InvalidInput, at
from schemas.objectives import ExpressionObjective, ObjectiveSpec, QuadraticObjective
from schemas.tensors import Array
from services.formulas.expressions import Expression


class Surface(NamedTuple):
    value: Callable[[Array], Array]
    gradient: Callable[[Array], Array]


def _quadratic(matrix: Array | None) -> Surface:
    symmetric = None if matrix is None else (matrix + matrix.T) / 2

    def gradient(x: Array) -> Array:
        return x if symmetric is None else np.einsum("ij,j...->i...", symmetric, x)

    return Surface(lambda x: (x * gradient(x)).sum(0) / 2, gradient)


def _rosenbrock(x: Array) -> Array:
    return np.asarray((100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(0))


def _rosenbrock_gradient(x: Array) -> Array:
    head = x[:-1]
    valley = 200 * (x[1:] - head * head)
    gradient = np.zeros(x.shape)
    gradient[1:] = valley
    gradient[:-1] += 2 * (head - 1 - head * valley)
    return gradient


def _beale_terms(x: Array, y: Array) -> tuple[Array, Array, Array]:
    return 1.5 - x + x * y, 2.25 - x + x * y**2, 2.625 - x + x * y**3


def _beale_gradient(point: Array) -> Array:
    x, y = point
    a, b, c = _beale_terms(x, y)
    return np.array([2 * (a * (y - 1) + b * (y**2 - 1) + c * (y**3 - 1)), 2 * x * (a + 2 * b * y + 3 * c * y**2)])


def _himmelblau_terms(x: Array, y: Array) -> tuple[Array, Array]:
    return x**2 + y - 11, x + y**2 - 7


def _himmelblau_gradient(point: Array) -> Array:
    x, y = point
    a, b = _himmelblau_terms(x, y)
    return np.array([4 * x * a + 2 * b, 2 * a + 4 * y * b])


def _ackley_terms(x: Array) -> tuple[Array, Array, Array]:
    radius = np.sqrt((x * x).mean(0))
    return radius, np.exp(-0.2 * radius), np.exp(np.cos(2 * np.pi * x).mean(0))


def _ackley(x: Array) -> Array:
    _, funnel, ripples = _ackley_terms(x)
    return np.asarray(20 * (1 - funnel) + (np.e - ripples))


def _ackley_gradient(x: Array) -> Array:
    radius, funnel, ripples = _ackley_terms(x)
    direction = x / np.where(radius == 0, 1, radius)  # the funnel's tip has no slope
    return np.asarray((4 * funnel * direction + 2 * np.pi * ripples * np.sin(2 * np.pi * x)) / len(x))


def _sum_of_squares(terms: Callable[..., tuple[Array, ...]]) -> Callable[[Array], Array]:
    return lambda point: np.square(terms(*point)).sum(0)


_SURFACES = {
    "rosenbrock": Surface(_rosenbrock, _rosenbrock_gradient),
    "beale": Surface(_sum_of_squares(_beale_terms), _beale_gradient),
    "himmelblau": Surface(_sum_of_squares(_himmelblau_terms), _himmelblau_gradient),
    "rastrigin": Surface(
        lambda x: (10 + x * x - 10 * np.cos(2 * np.pi * x)).sum(0),
        lambda x: 2 * x + 20 * np.pi * np.sin(2 * np.pi * x),
    ),
    "ackley": Surface(_ackley, _ackley_gradient),
    "saddle": Surface(lambda x: x[0] ** 2 - x[1] ** 2, lambda x: np.array([2 * x[0], -2 * x[1]])),
}


def build_surface(spec: ObjectiveSpec, dims: int) -> Surface:
    """The objective over points with this many coordinates."""
    if dims not in spec.dimensions:
        needed = f"{'exactly' if len(spec.dimensions) == 1 else 'at least'} {spec.dimensions.start}"
        raise InvalidInput(f"{spec.type} takes {needed} coordinates, but a start has {dims}", "/start")
    if isinstance(spec, ExpressionObjective):
        with at("objective", "formula"):
            expression = Expression(spec.formula, dims)
        return Surface(expression.value, expression.gradient)
    if not isinstance(spec, QuadraticObjective):
        return _SURFACES[spec.type]
    if spec.matrix is None:
        return _quadratic(None)
    if len(spec.matrix) != dims or any(len(row) != dims for row in spec.matrix):
        raise InvalidInput(
            f"a start has {dims} coordinates, so the matrix must be {dims} × {dims}", "/objective/matrix"
        )
    return _quadratic(np.array(spec.matrix))
