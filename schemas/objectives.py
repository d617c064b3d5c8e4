"""Objectives: the surfaces that simulated optimizers descend."""

from typing import Annotated, ClassVar, Literal

from typing_extensions import TypeAliasType

from schemas.base import MAX_SIZE
from schemas.specs import Spec, spec_union


class ObjectiveSpec(Spec):
    dimensions: ClassVar[range] = range(1, MAX_SIZE)


class QuadraticObjective(ObjectiveSpec):
    """½·xᵀ·`matrix`·x."""

    type: Literal["quadratic"] = "quadratic"
    matrix: list[list[float]] | None = None
    """The identity by default."""


class RosenbrockObjective(ObjectiveSpec):
    """Σ 100·(x[i+1] − x[i]²)² + (1 − x[i])²: a curved valley with its minimum at (1, 1, ...)."""

    dimensions = range(2, MAX_SIZE)
    type: Literal["rosenbrock"] = "rosenbrock"


class BealeObjective(ObjectiveSpec):
    """(1.5 − x + xy)² + (2.25 − x + xy²)² + (2.625 − x + xy³)²: a plain between steep walls, lowest at (3, 0.5)."""

    dimensions = range(2, 3)
    type: Literal["beale"] = "beale"


class HimmelblauObjective(ObjectiveSpec):
    """(x² + y − 11)² + (x + y² − 7)²: four equal minima, one at (3, 2)."""

    dimensions = range(2, 3)
    type: Literal["himmelblau"] = "himmelblau"


class RastriginObjective(ObjectiveSpec):
    """Σ 10 + x² − 10·cos(2πx): a grid of local minima around the true one at 0."""

    type: Literal["rastrigin"] = "rastrigin"


class AckleyObjective(ObjectiveSpec):
    """20 + e − 20·exp(−0.2·√mean(x²)) − exp(mean(cos 2πx)): a rippled plain with a funnel at 0."""

    type: Literal["ackley"] = "ackley"


class SaddleObjective(ObjectiveSpec):
    """x² − y²."""

    dimensions = range(2, 3)
    type: Literal["saddle"] = "saddle"


Objective = TypeAliasType("Objective", Annotated[ObjectiveSpec, spec_union("objective", ObjectiveSpec)])
