"""Optimizers."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from typing_extensions import TypeAliasType

from schemas.base import (
    Decay,
    NonNegative,
    Positive,
    Share,
    invalid,
)
from schemas.specs import Guide, Spec, spec_union

_PAIR = Field(min_length=2, max_length=2)
Betas = Annotated[list[Decay], _PAIR]


class OptimizerSpec(Spec):
    """`torch_name` is the class in `torch.optim` that takes the spec's parameters."""

    lr: NonNegative = 0.001


class SgdOptimizer(OptimizerSpec):
    """w −= lr·g. With `momentum` it is torch's form: b = momentum·b + g from b = g, then w −= lr·b."""

    guide = Guide(
        formula=r"b \leftarrow \mu b + g,\quad w \leftarrow w - \eta\,b",
        use="With a momentum of 0.9 and a schedule, still among the best for image networks.",
        pitfalls=[
            (
                "One rate serves all weights, so it zigzags across narrow valleys and diverges above 2 over the "
                "largest curvature."
            ),
            "Momentum multiplies the effective rate by 1/(1 − μ).",
        ],
    )
    torch_name = "SGD"
    type: Literal["sgd"] = "sgd"
    momentum: NonNegative = 0.0
    dampening: float = 0.0
    weight_decay: NonNegative = 0.0
    nesterov: bool = False
    maximize: bool = False

    @model_validator(mode="after")
    def _nesterov_needs_momentum(self) -> Self:
        if self.nesterov and (self.momentum == 0 or self.dampening != 0):
            raise invalid("Nesterov needs a `momentum` above 0 and no `dampening`", "nesterov")
        return self


class MomentumOptimizer(OptimizerSpec):
    """The textbook's momentum: s = β·s + (1 − β)·g from s = 0, then w −= lr·s."""

    guide = Guide(
        formula=r"s \leftarrow \beta s + (1 - \beta) g,\quad w \leftarrow w - \eta\,s",
        use="To check a textbook calculation: it steps along a running average of the gradient.",
        pitfalls=[
            "It starts slowly, since the average starts at 0.",
            "At the same `lr` its steps are 1 − β times those of torch's `sgd` with momentum.",
        ],
    )
    type: Literal["momentum"] = "momentum"
    beta: Decay = 0.9


class AdagradOptimizer(OptimizerSpec):
    """s += g², then w −= lr·g/(√s + eps)."""

    guide = Guide(
        formula=r"s \leftarrow s + g^2,\quad w \leftarrow w - \frac{\eta\,g}{\sqrt{s} + \epsilon}",
        use="For sparse features, where rarely updated weights should take larger steps.",
        pitfalls=["Its rate only shrinks, so a long run stalls before it arrives."],
    )
    torch_name = "Adagrad"
    type: Literal["adagrad"] = "adagrad"
    lr: NonNegative = 0.01
    lr_decay: NonNegative = 0.0
    weight_decay: NonNegative = 0.0
    initial_accumulator_value: NonNegative = 0.0
    eps: NonNegative = 1e-10
    maximize: bool = False


class RmspropOptimizer(OptimizerSpec):
    """s = alpha·s + (1 − alpha)·g², then w −= lr·g/(√s + eps)."""

    guide = Guide(
        formula=r"s \leftarrow \alpha s + (1 - \alpha) g^2,\quad w \leftarrow w - \frac{\eta\,g}{\sqrt{s} + "
        r"\epsilon}",
        use="Adagrad that forgets, for objectives that change as you train, as in reinforcement learning.",
        pitfalls=["Nothing corrects for s starting at 0, so with `alpha` 0.99 the first step is ten times `lr`."],
    )
    torch_name = "RMSprop"
    type: Literal["rmsprop"] = "rmsprop"
    lr: NonNegative = 0.01
    alpha: Share = 0.99
    eps: NonNegative = 1e-8
    weight_decay: NonNegative = 0.0
    momentum: NonNegative = 0.0
    centered: bool = False
    maximize: bool = False


class AdamFamilyOptimizer(OptimizerSpec):
    betas: Betas = Field([0.9, 0.999])
    eps: NonNegative = 1e-8
    weight_decay: NonNegative = 0.0
    maximize: bool = False


class AdamOptimizer(AdamFamilyOptimizer):
    """Momentum and RMSprop together, both corrected for starting at zero."""

    guide = Guide(
        formula=r"m \leftarrow \beta_1 m + (1 - \beta_1) g,\quad v \leftarrow \beta_2 v + (1 - \beta_2) g^2,\quad "
        r"w \leftarrow w - \frac{\eta\,\hat m}{\sqrt{\hat v} + \epsilon}",
        use="A safe first choice: it needs little tuning, and steps by about `lr` whatever the scale of the gradient.",
        pitfalls=[
            "Its `weight_decay` is rescaled with the gradient, and so hardly acts on busy weights. Use `adamw`.",
            "Its state takes twice the memory of the weights.",
        ],
    )
    torch_name = "Adam"
    type: Literal["adam"] = "adam"
    amsgrad: bool = False
    decoupled_weight_decay: bool = False


class AdamwOptimizer(AdamFamilyOptimizer):
    """Adam whose weight decay shrinks the weights directly instead of joining the gradient."""

    guide = Guide(
        formula=r"w \leftarrow (1 - \eta \lambda)\,w - \frac{\eta\,\hat m}{\sqrt{\hat v} + \epsilon}",
        use="The standard for transformers, and a good default anywhere, with warm-up and a falling rate.",
        pitfalls=[
            "The decay per step is `lr` times `weight_decay`, so changing the rate changes it too.",
            "Here it applies to biases and normalization weights as well.",
        ],
    )
    torch_name = "AdamW"
    type: Literal["adamw"] = "adamw"
    weight_decay: NonNegative = 0.01
    amsgrad: bool = False


class AdamaxOptimizer(AdamFamilyOptimizer):
    """Adam that divides by a fading maximum of the gradient's size."""

    guide = Guide(
        formula=r"u \leftarrow \max(\beta_2 u,\ |g| + \epsilon),\quad w \leftarrow w - \frac{\eta\,\hat m}{u}",
        use="When gradients are sparse or spiky, as in embeddings.",
        pitfalls=["One huge gradient slows that weight for about 1/(1 − β₂) steps."],
    )
    torch_name = "Adamax"
    type: Literal["adamax"] = "adamax"
    lr: NonNegative = 0.002


class NadamOptimizer(AdamFamilyOptimizer):
    """Adam with Nesterov's look-ahead."""

    guide = Guide(
        formula=r"w \leftarrow w - \frac{\eta}{\sqrt{\hat v} + \epsilon} \left(\frac{\mu_{t+1}\,m}{1 - \prod_{i "
        r"\le t+1} \mu_i} + \frac{(1 - \mu_t)\,g}{1 - \prod_{i \le t} \mu_i}\right)",
        use="In place of Adam when it overshoots: the newest gradient counts for more.",
        pitfalls=["Its momentum μ rises slowly from half of β₁, and its default rate is twice Adam's."],
    )
    torch_name = "NAdam"
    type: Literal["nadam"] = "nadam"
    lr: NonNegative = 0.002
    momentum_decay: NonNegative = 0.004
    decoupled_weight_decay: bool = False


class RadamOptimizer(AdamFamilyOptimizer):
    """Adam that adapts its rate only as fast as it can estimate the gradient's variance."""

    guide = Guide(
        formula=r"w \leftarrow w - \eta\,\hat m \cdot \begin{cases} r_t / \sqrt{\hat v} & \rho_t > 5 \\ 1 & "
        r"\text{otherwise} \end{cases}",
        use="In place of Adam with a warm-up whose length you would have to tune.",
        pitfalls=["Its first five steps are plain momentum, so there a large gradient makes a large step."],
    )
    torch_name = "RAdam"
    type: Literal["radam"] = "radam"
    decoupled_weight_decay: bool = False


class AdadeltaOptimizer(OptimizerSpec):
    """RMSprop whose step size is the running size of its own past steps."""

    guide = Guide(
        formula=r"\Delta = \frac{\sqrt{u + \epsilon}}{\sqrt{s + \epsilon}}\,g,\quad u \leftarrow \rho u + (1 - "
        r"\rho) \Delta^2,\quad w \leftarrow w - \eta\,\Delta",
        use="When you want no rate to tune.",
        pitfalls=["`eps` sets the size of its first steps, so it starts very slowly."],
    )
    torch_name = "Adadelta"
    type: Literal["adadelta"] = "adadelta"
    lr: NonNegative = 1.0
    rho: Share = 0.9
    eps: NonNegative = 1e-6
    weight_decay: NonNegative = 0.0
    maximize: bool = False


class RpropOptimizer(OptimizerSpec):
    """Steps by the gradient's sign, with a step size that grows while the sign holds and shrinks when it flips."""

    guide = Guide(
        formula=r"\Delta \leftarrow \Delta \cdot \begin{cases} \eta_+ & g\,g_{prev} > 0 \\ \eta_- & g\,g_{prev} < "
        r"0 \\ 1 & \text{otherwise} \end{cases},\quad w \leftarrow w - \Delta \operatorname{sign} g",
        use="For full-batch training of small networks.",
        pitfalls=[
            "The noise of mini-batches flips signs, and its steps collapse.",
            "`lr` only sets the first step, so schedules have no effect after it.",
        ],
    )
    torch_name = "Rprop"
    type: Literal["rprop"] = "rprop"
    lr: NonNegative = 0.01
    """Only the first step size."""
    etas: Annotated[list[Positive], _PAIR] = Field([0.5, 1.2])
    step_sizes: Annotated[list[NonNegative], _PAIR] = Field([1e-6, 50.0])
    maximize: bool = False

    @model_validator(mode="after")
    def _etas_shrink_and_grow(self) -> Self:
        if not self.etas[0] < 1 < self.etas[1]:
            raise invalid(f"{self.etas} must be a factor below 1 and then one above 1, such as [0.5, 1.2]", "etas")
        return self


class LionOptimizer(OptimizerSpec):
    """Steps by the sign of a blend of momentum and gradient."""

    guide = Guide(
        formula=r"w \leftarrow (1 - \eta \lambda)\,w - \eta \operatorname{sign}(\beta_1 m + (1 - \beta_1) g),\quad"
        r" m \leftarrow \beta_2 m + (1 - \beta_2) g",
        use="For large batches, with half of Adam's state.",
        pitfalls=["Every weight moves by exactly `lr`, so take a rate 3 to 10 times below Adam's, and let it fall."],
    )
    type: Literal["lion"] = "lion"
    lr: NonNegative = 1e-4
    betas: Betas = Field([0.9, 0.99])
    weight_decay: NonNegative = 0.0


Optimizer = TypeAliasType("Optimizer", Annotated[OptimizerSpec, spec_union("optimizer", OptimizerSpec)])
