"""What to pair with what. Automatic networks are put together from this table too."""

from pydantic import TypeAdapter

from schemas.activations import Activation, ActivationSpec
from schemas.catalog import Advice, HiddenActivation
from schemas.initializers import Initializer, InitializerSpec
from schemas.losses import Goal, Loss, LossSpec

_HIDDEN = [
    HiddenActivation(activation=activation, initializer=initializer, reason=reason)
    for activation, initializer, reason in [
        ("relu", "kaiming_normal", "Cheap, and passes gradients on unchanged wherever it is active."),
        ("leaky_relu", "kaiming_normal", "For when many ReLUs die: it keeps a small slope below zero."),
        ("prelu", "kaiming_normal", "Learns that slope, at the risk of overfitting a small set."),
        ("tanh", "xavier_normal", "Bounded and centered on zero, but it saturates; for shallow or recurrent networks."),
        ("sigmoid", "xavier_normal", "A last resort: its slope is at most 0.25, so gradients fade with each layer."),
    ]
]
_ENDINGS: dict[Goal, tuple[str, str]] = {
    "binary": ("sigmoid", "bce_with_logits"),
    "multiclass": ("softmax", "cross_entropy"),
    "regression": ("identity", "mse"),
}

HIDDEN_ACTIVATION: ActivationSpec = TypeAdapter(Activation).validate_python(_HIDDEN[0].activation)
HIDDEN_INITIALIZER: InitializerSpec = TypeAdapter(Initializer).validate_python(_HIDDEN[0].initializer)
LOSSES: dict[Goal, LossSpec] = {goal: TypeAdapter(Loss).validate_python(loss) for goal, (_, loss) in _ENDINGS.items()}


def advise(task: Goal) -> Advice:
    output_activation, loss = _ENDINGS[task]
    return Advice(task=task, hidden_activations=_HIDDEN, output_activation=output_activation, loss=loss)
