"""The catalog of types, and advice on combining them."""

from typing import Any, Literal

from schemas.base import Omittable, Reply
from schemas.losses import Goal

Kind = Literal["activations", "losses", "initializers", "layers", "optimizers", "schedules", "averages", "objectives"]


class CatalogParameter(Reply):
    name: str
    required: bool
    default: Any
    description: str | None
    accepts: dict[str, Any]
    """A JSON Schema: the type, bounds or choices. Specs nested in the value are left undescribed."""


class CatalogExample(Reply):
    """A request that works as it stands."""

    path: str
    body: dict[str, Any]


class CatalogEntry(Reply):
    """One type. `formula`, `derivative` and `range` are LaTeX; in a layer's, g is the gradient by its output."""

    kind: Kind
    type: str
    aliases: list[str]
    summary: str
    formula: str
    derivative: str | None
    range: str | None
    parameters: list[CatalogParameter]
    torch: str | None
    """The equivalent in torch, if it has one."""
    follows: Omittable[str] = None
    """For a loss that doesn't take raw outputs: the activation that makes its input."""
    target_form: Omittable[str] = None
    """For a loss: `index` (a class), `share` (0 to 1), `sign` (±1) or `quantity` (any number)."""
    when_to_use: str
    pitfalls: list[str]
    example: CatalogExample


class HiddenActivation(Reply):
    activation: str
    initializer: str
    reason: str


class Advice(Reply):
    """Every name is a valid spec."""

    task: Goal
    hidden_activations: list[HiddenActivation]
    """In order of preference."""
    output_activation: str
    """Applied at prediction: networks end in logits."""
    loss: str
