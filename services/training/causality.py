"""A language model must not see the token that it is to predict."""

import torch

from schemas.errors import InvalidInput
from schemas.layers.norms import BatchNormLayer
from schemas.layers.sequences import MultiheadAttentionLayer, RecurrentSpec
from services.networks.build import build
from services.networks.tree import Plan

_SEES_AHEAD = "a language model could see ahead, to the token that it is to predict"


def check_causal(network: Plan, tokens: int) -> None:
    for layer in network.leaves():
        match layer.spec:
            case RecurrentSpec(bidirectional=True):
                raise InvalidInput(f"with this, {_SEES_AHEAD}; leave it false", f"{layer.path}/bidirectional")
            case MultiheadAttentionLayer(is_causal=False):
                raise InvalidInput(f"without this, {_SEES_AHEAD}; set it to true", f"{layer.path}/is_causal")
            case BatchNormLayer():
                raise InvalidInput(f"through a batch's statistics, {_SEES_AHEAD}; use layer_norm", layer.path)
    if _looks_ahead(network, tokens):
        detail = (
            f"{_SEES_AHEAD}; pad a convolution only before, as [[kernel_size - 1, 0]], and mix steps in no other way"
        )
        raise InvalidInput(detail)


@torch.no_grad()
def _looks_ahead(network: Plan, tokens: int) -> bool:
    """Try it: whether changing the tokens from some step on changes an output before that step."""
    torch.manual_seed(0)
    module, steps = build(network).eval(), network.input_shape[1]
    text = torch.randint(1, tokens, network.input_shape)
    outputs = module(text)
    for cut in {1, steps // 2, steps // 2 + 1, steps - 1} & set(range(1, steps)):
        changed = torch.cat([text[:, :cut], text[:, cut:] % (tokens - 1) + 1], dim=1)
        if not torch.allclose(module(changed)[:, :cut], outputs[:, :cut], rtol=1e-5, atol=1e-6, equal_nan=True):
            return True
    return False
