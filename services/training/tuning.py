"""Making a network fast without changing what it computes. Every choice is a fixed rule, never a timing."""

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.conv import _ConvNd

from schemas.tensors import cells
from schemas.training import Precision
from services.networks.tree import Plan
from services.training.dropout import RATES, QuickDropout

_MACS_PER_SAMPLE_FOR_BFLOAT16 = 200_000  # below it, the casts cost more than they save
_MACS_PER_STEP_PER_THREAD = 2_000_000  # below it, waking a thread costs more than it saves
_VALUES_PER_INFERENCE_BATCH = 2**22  # a layer's output stays in cache
_MAX_POOLS = (nn.MaxPool1d, nn.MaxPool2d, nn.MaxPool3d)


def _tune_neighbours(layers: nn.Sequential) -> None:
    for i in range(len(layers) - 1):
        first, second = layers[i], layers[i + 1]
        if isinstance(first, nn.ReLU) and isinstance(second, _MAX_POOLS):
            layers[i], layers[i + 1] = second, first  # they commute, and the pool leaves fewer values to rectify
        if isinstance(first, _ConvNd) and isinstance(second, _BatchNorm) and first.bias is not None:
            first.bias.requires_grad_(False)  # the norm takes the bias out again, so its gradient is 0


def tune(network: nn.Module) -> nn.Module:
    """Rearrange a network in place. What it computes and learns stays the same, and so do its `state_dict` names."""
    for module in list(network.modules()):
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        for name, child in module.named_children():
            if type(child) is nn.Dropout and RATES[0] <= child.p <= RATES[1]:
                module.add_module(name, QuickDropout(child.p))
        if isinstance(module, nn.Sequential):
            _tune_neighbours(module)
    return network


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def choose_precision(batch: Plan, fast_bfloat16: bool) -> Precision:
    """What `auto` means for a network, planned for one batch."""
    is_large = batch.macs >= _MACS_PER_SAMPLE_FOR_BFLOAT16 * batch.input_shape[0]
    return "bfloat16" if fast_bfloat16 and is_large else "float32"


def choose_threads(batch: Plan, cores: int) -> int:
    return min(max(batch.macs // _MACS_PER_STEP_PER_THREAD, 1), cores)


def inference_batch_size(network: Plan) -> int:
    shapes = [network.input_shape, *(layer.output_shape for layer in network.leaves())]
    widest = max(cells(shape) for shape in shapes) // network.input_shape[0]
    return max(_VALUES_PER_INFERENCE_BATCH // max(widest, 1), 1)
