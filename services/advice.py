"""What to pair with what. Automatic networks are put together from this table."""

from typing import Literal

from schemas.activations import ActivationSpec, ReluActivation
from schemas.initializers import InitializerSpec, KaimingNormalInitializer
from schemas.losses import BceWithLogitsLoss, CrossEntropyLoss, LossSpec, MseLoss

Problem = Literal["binary", "multiclass", "regression"]

HIDDEN_ACTIVATION: ActivationSpec = ReluActivation()
HIDDEN_INITIALIZER: InitializerSpec = KaimingNormalInitializer()

LOSSES: dict[Problem, LossSpec] = {
    "binary": BceWithLogitsLoss(),
    "multiclass": CrossEntropyLoss(),
    "regression": MseLoss(),
}
