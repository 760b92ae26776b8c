"""Log-probabilities and entropies over a large vocabulary, a few rows at a time."""

from typing import Any

import torch
from torch import Tensor

from llmrl_nb.model.devices import chunk_elements


class Picked(torch.autograd.Function):
    """logits [rows, vocabulary] -> log pi(tokens[i] | rows[i]) [picks], and each row's entropy [rows].

    Autograd would keep four tensors of the logits' size. This keeps the logits alone, and works in chunks.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, rows: Tensor, tokens: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        ctx.temperature, ctx.size = temperature, max(chunk_elements(logits.device) // logits.shape[1], 1)
        peaks, tops, entropies = [], [], []
        for chunk in logits.split(ctx.size):
            log_probs = _log_softmax(chunk, temperature)
            peaks.append(chunk.amax(-1))
            tops.append(log_probs.amax(-1))
            entropies.append(-log_probs.exp().mul_(log_probs).sum(-1))
        entropy = torch.cat(entropies)
        ctx.save_for_backward(logits, rows, tokens, entropy)
        return (logits[rows, tokens] - torch.cat(peaks)[rows]) / temperature + torch.cat(tops)[rows], entropy

    @staticmethod
    def backward(ctx: Any, by_pick: Tensor, by_entropy: Tensor) -> tuple[Tensor, None, None, None]:
        """d log p[t] / dz = onehot(t) - p, and dH / dz = -p * (log p + H), with z = logits / temperature."""
        logits, rows, tokens, entropy = ctx.saved_tensors
        by_pick, by_entropy = by_pick / ctx.temperature, by_entropy / ctx.temperature
        constant = (by_entropy * entropy).index_add(0, rows, by_pick)
        gradient = torch.empty_like(logits)
        for start in range(0, len(logits), ctx.size):
            part = slice(start, start + ctx.size)
            log_probs = _log_softmax(logits[part], ctx.temperature)
            torch.exp(log_probs, out=gradient[part])
            gradient[part] *= log_probs.mul_(-by_entropy[part, None]).sub_(constant[part, None])
        return gradient.index_put_((rows, tokens), by_pick, accumulate=True), None, None, None


def _log_softmax(logits: Tensor, temperature: float) -> Tensor:
    """The floor keeps 0 * -inf out of the entropy, and slow subnormal numbers out of the gradient."""
    return (logits if temperature == 1 else logits / temperature).log_softmax(-1).clamp_(min=-50)
