"""One update. Nothing here waits for the device, so a GPU's queue stays full."""

import copy
from contextlib import nullcontext
from typing import Any

import torch
from torch import GradScaler, nn

from schemas.optimizers import SgdOptimizer
from schemas.training import JobSpec
from services.formulas.losses import Criterion
from services.formulas.optimizers import bare_step, build_optimizer
from services.formulas.tensors import torch_dtype
from services.training.checkpoints import Tensors, joined, part
from services.training.perceptron import Perceptron, is_perceptron


def _floating_state(network: nn.Module) -> list[torch.Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


class WeightAverage:
    """A copy of a network that holds the running average of its weights, batch norm's statistics included."""

    def __init__(self, network: nn.Module) -> None:
        self.network = copy.deepcopy(network).to(next(network.parameters()).device)  # `to` repacks cuDNN's weights
        self._averages, self._weights = _floating_state(self.network), _floating_state(network)
        for average in self._averages:
            average.zero_()

    def update(self, share: float) -> None:
        torch._foreach_lerp_(self._averages, self._weights, share)


class _Autograd:
    """Gives a batch's loss, and leaves the gradients on `parameters`."""

    def __init__(self, network: nn.Module, criterion: Criterion, dtype: torch.dtype, scaler: GradScaler | None) -> None:
        self._network, self._criterion, self._scaler = network, criterion, scaler
        self.parameters: list[torch.Tensor] = list(network.parameters())
        self._cleared = [None if weight.requires_grad else torch.zeros_like(weight) for weight in self.parameters]
        self._autocast: Any = nullcontext()
        if dtype is not torch.float32:
            self._autocast = torch.autocast(self.parameters[0].device.type, dtype)

    def __call__(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        for parameter, cleared in zip(self.parameters, self._cleared, strict=True):
            parameter.grad = cleared
        with self._autocast:
            outputs = self._network(inputs)
        loss = self._criterion(outputs.float(), targets)
        (self._scaler.scale(loss) if self._scaler else loss).backward()
        return loss


class Stepper:
    """Forward, backward, clipping and the optimizer's update, in the job's precision."""

    def __init__(self, network: nn.Module, criterion: Criterion, spec: JobSpec) -> None:
        dtype, device = torch_dtype(spec.precision), next(network.parameters()).device
        # Small gradients underflow in float16, so its loss is scaled up and overflowing steps are skipped.
        self._scaler = GradScaler(device.type) if dtype is torch.float16 else None
        self._backpropagate = (
            Perceptron(network, criterion, dtype)
            if is_perceptron(network) and not self._scaler
            else _Autograd(network, criterion, dtype, self._scaler)
        )
        self._parameters, self._max_norm = self._backpropagate.parameters, spec.clip_grad_norm
        # Fused SGD leaves its momentum uninitialized when the first step is a skipped one.
        fuse = not (self._scaler and isinstance(spec.optimizer, SgdOptimizer))
        self._optimizer = build_optimizer(spec.optimizer, self._parameters, fuse)
        self._update = bare_step(self._optimizer)

    def __call__(self, inputs: torch.Tensor, targets: torch.Tensor, lr: float) -> torch.Tensor:
        """Update the weights, and give the batch's loss before the update."""
        loss = self._backpropagate(inputs, targets)
        self._optimizer.param_groups[0]["lr"] = lr
        with torch.no_grad():
            if self._scaler:
                self._scaler.unscale_(self._optimizer)
            if self._max_norm:
                nn.utils.clip_grad_norm_(self._parameters, self._max_norm)
            if self._scaler:
                self._scaler.step(self._optimizer)
                self._scaler.update()
            else:
                self._update()
        return loss.detach()

    def state_dict(self) -> Tensors:
        """The optimizer's buffers by parameter number, and the loss scale. The weights are the network's to give."""
        parts = {str(number): self._optimizer.state[parameter] for number, parameter in enumerate(self._parameters)}
        if self._scaler:
            state = self._scaler.state_dict()
            parts["scaler"] = {name: torch.tensor(state[name]) for name in ("scale", "_growth_tracker")}
        return joined(parts)

    def load_state_dict(self, state: Tensors) -> None:
        fused = self._optimizer.param_groups[0].get("fused")
        for number, parameter in enumerate(self._parameters):
            for name, saved in part(state, str(number)).items():
                if saved.shape == parameter.shape:
                    # A fused kernel walks memory, so a buffer must have its parameter's strides.
                    buffer = torch.empty_like(parameter).copy_(saved)
                elif saved.ndim:  # a fused kernel would run past its end
                    raise ValueError(f"the checkpoint's `{name}` doesn't fit this version's optimizer; train again")
                else:  # a count of steps, which only fused kernels want on the device
                    buffer = saved.to(parameter.device if fused else "cpu", copy=True)
                self._optimizer.state[parameter][name] = buffer
        if self._scaler:
            scale = {name: saved.item() for name, saved in part(state, "scaler").items()}
            self._scaler.load_state_dict(self._scaler.state_dict() | scale)
