"""Adam with a schedule, gradient clipping, and a guard that keeps a non-finite step away from the weights."""

import torch
from torch import Tensor

from llmrl_nb.agent import Agent

ADAM_BETAS = (0.9, 0.99)
MOST_WARM_UP_UPDATES = 3


def schedule(update: int, updates: int) -> float:
    """The share of the full learning rate at `update` (from 0): a short warm-up, then a linear decay."""
    warm_up_updates = min(updates // 10, MOST_WARM_UP_UPDATES)
    warm_up = min((update + 1) / (warm_up_updates + 1), 1.0)
    decay = 1 - update / updates
    return warm_up * decay


class ClippedAdam:
    def __init__(self, agent: Agent, max_grad_norm: float = 1.0) -> None:
        self.agent = agent
        self.weights = agent.model.weights
        self.max_grad_norm = max_grad_norm
        self.adam = torch.optim.Adam(self.weights.values(), betas=ADAM_BETAS)
        self.adam.zero_grad()

    @torch.no_grad()
    def step(self, lr: float, loss: Tensor) -> float:
        """Apply the gradient that `loss.backward()` left, and return its norm before clipping."""
        try:
            gradient_norm = torch.nn.utils.clip_grad_norm_(self.weights.values(), self.max_grad_norm)
            if not torch.isfinite(gradient_norm + loss):
                raise FloatingPointError(
                    "The loss or its gradient is not finite, so the step was not taken and the weights are intact. "
                    "Lower lr, scale down very large rewards, or check a loss of your own for log(0) and 0/0."
                )
            self.adam.param_groups[0]["lr"] = lr
            self.adam.step()
        finally:
            self.adam.zero_grad()
        return float(gradient_norm)
