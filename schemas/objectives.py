"""Objectives: the surfaces that simulated optimizers descend."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field
from typing_extensions import TypeAliasType

from schemas.base import MAX_SIZE
from schemas.specs import Guide, Spec, spec_union


class ObjectiveSpec(Spec):
    dimensions: ClassVar[range] = range(1, MAX_SIZE)
    minima: ClassVar[tuple[tuple[float, float], ...]] = ()  # the first two coordinates of the known lowest points


class QuadraticObjective(ObjectiveSpec):
    """½·xᵀ·`matrix`·x."""

    guide = Guide(
        formula=r"\tfrac{1}{2}\,x^\top A\,x",
        derivative=r"\tfrac{1}{2} (A + A^\top)\,x",
        use="To see what conditioning does: every smooth minimum looks like this from close by.",
        pitfalls=[
            "Plain descent diverges above a rate of 2 over the largest eigenvalue, while the smallest sets its pace."
        ],
        example={"matrix": [[10, 0], [0, 1]]},
    )
    type: Literal["quadratic"] = "quadratic"
    matrix: list[list[float]] | None = None
    """The identity by default."""


class RosenbrockObjective(ObjectiveSpec):
    """Σ 100·(x[i+1] − x[i]²)² + (1 − x[i])²: a curved valley with its minimum at (1, 1, ...)."""

    guide = Guide(
        formula=r"\sum_i 100\,(x_{i+1} - x_i^2)^2 + (1 - x_i)^2",
        derivative=r"-400\,x_i (x_{i+1} - x_i^2) - 2\,(1 - x_i) + 200\,(x_i - x_{i-1}^2)",
        range=r"[0, \infty)",
        use="To see how an optimizer follows a narrow, curved valley.",
        pitfalls=["Its walls are so steep that plain descent diverges above a rate of about 0.002."],
    )
    dimensions = range(2, MAX_SIZE)
    minima = ((1, 1),)
    type: Literal["rosenbrock"] = "rosenbrock"


class BealeObjective(ObjectiveSpec):
    """(1.5 − x + xy)² + (2.25 − x + xy²)² + (2.625 − x + xy³)²: a plain between steep walls, lowest at (3, 0.5)."""

    guide = Guide(
        formula=r"\sum_{k=1}^3 (c_k - x + x y^k)^2,\quad c = (1.5,\ 2.25,\ 2.625)",
        derivative=r"2 \sum_k (c_k - x + x y^k) \left(y^k - 1,\ k x y^{k-1}\right)",
        range=r"[0, \infty)",
        use="To compare adaptive methods, since its gradients span many orders of magnitude.",
        pitfalls=["From negative x and y above 1, runs follow a valley that leads away from the minimum."],
    )
    dimensions = range(2, 3)
    minima = ((3, 0.5),)
    type: Literal["beale"] = "beale"


class HimmelblauObjective(ObjectiveSpec):
    """(x² + y − 11)² + (x + y² − 7)²: four equal minima, one at (3, 2)."""

    guide = Guide(
        formula="(x^2 + y - 11)^2 + (x + y^2 - 7)^2",
        derivative=r"(4 x a + 2 b,\ 2 a + 4 y b),\quad a = x^2 + y - 11,\ b = x + y^2 - 7",
        range=r"[0, \infty)",
        use="To see how the start decides which minimum is found.",
        pitfalls=["All four minima are 0, so the loss doesn't tell you which one a run reached."],
    )
    dimensions = range(2, 3)
    minima = ((3, 2), (-2.805118, 3.131313), (-3.77931, -3.283186), (3.584428, -1.848127))
    type: Literal["himmelblau"] = "himmelblau"


class RastriginObjective(ObjectiveSpec):
    """Σ 10 + x² − 10·cos(2πx): a grid of local minima around the true one at 0."""

    guide = Guide(
        formula=r"\sum_i 10 + x_i^2 - 10 \cos 2 \pi x_i",
        derivative=r"2 x_i + 20 \pi \sin 2 \pi x_i",
        range=r"[0, \infty)",
        use="To see gradient methods get stuck, and what noise or momentum can do about it.",
        pitfalls=["There is a local minimum near every point with whole coordinates."],
    )
    minima = ((0, 0),)
    type: Literal["rastrigin"] = "rastrigin"


class AckleyObjective(ObjectiveSpec):
    """20 + e − 20·exp(−0.2·√mean(x²)) − exp(mean(cos 2πx)): a rippled plain with a funnel at 0."""

    guide = Guide(
        formula=r"20 + e - 20\,e^{-0.2 r} - e^c,\quad r = \sqrt{\overline{x^2}},\ c = \overline{\cos 2 \pi x}",
        derivative=r"\frac{1}{n} \left(\frac{4 x_i}{r}\,e^{-0.2 r} + 2 \pi\,e^c \sin 2 \pi x_i\right)",
        range="[0, 22.4)",
        use="To see how little a gradient says far from the minimum.",
        pitfalls=["The minimum is a sharp tip, so a constant rate never settles in it."],
    )
    minima = ((0, 0),)
    type: Literal["ackley"] = "ackley"


class SaddleObjective(ObjectiveSpec):
    """x² − y²."""

    guide = Guide(
        formula="x^2 - y^2",
        derivative=r"(2 x,\ -2 y)",
        range=r"(-\infty, \infty)",
        use="To see how fast an optimizer leaves a saddle. Start with y close to 0.",
        pitfalls=["It has no minimum, and a run that starts at exactly y = 0 never leaves."],
    )
    dimensions = range(2, 3)
    type: Literal["saddle"] = "saddle"


class ExpressionObjective(ObjectiveSpec):
    """A formula of your own. It is parsed, never executed."""

    guide = Guide(
        formula="f(x, y)",
        use="For a surface of your own.",
        pitfalls=[
            "Write every product out: `2*x`, not `2x`.",
            "`log` and `sqrt` give NaN once a run steps outside their domain.",
        ],
        example={"formula": "(x - 1)^2 + 10*sin(y)^2"},
    )
    type: Literal["expression"] = "expression"
    formula: Annotated[str, Field(max_length=2000)]
    """In `x` and `y`, or `x0`, `x1`, ..., with + - * /, `^` or `**` for powers, `pi`, `e` and the usual functions."""


Objective = TypeAliasType("Objective", Annotated[ObjectiveSpec, spec_union("objective", ObjectiveSpec)])
