"""Writing text with a language model."""

import torch
from torch import nn

from services.preprocessing.tokens import FIRST_TOKEN, PADDING, Vocabulary


@torch.inference_mode()
def generate(
    network: nn.Module,
    vocabulary: Vocabulary,
    prompt: str,
    length: int,
    temperature: float = 1.0,
    top_k: int | None = None,
    seed: int = 0,
) -> str:
    """The `length` tokens that follow the prompt. At a temperature of 0, each is the likeliest."""
    context, generator = vocabulary.context_length, torch.Generator().manual_seed(seed)
    tokens: list[int] = vocabulary.encode_corpus(prompt.replace("\r\n", "\n") or "\n").tolist()
    for _ in range(length):
        window = tokens[-context:]
        # The network can't see ahead, so the padding changes nothing.
        logits = network(torch.tensor([window + [PADDING] * (context - len(window))]))[0, len(window) - 1, FIRST_TOKEN:]
        logits, choices = logits.double().topk(min(top_k or len(logits), len(logits)))
        chances = ((logits - logits[0]) / max(temperature, 1e-100)).softmax(0)
        tokens.append(FIRST_TOKEN + int(choices[torch.multinomial(chances, 1, generator=generator)]))
    return "".join(vocabulary.tokens[token - FIRST_TOKEN] for token in tokens[len(tokens) - length :])
