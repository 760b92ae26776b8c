"""Adam with gradient clipping, and a guard that keeps a non-finite step away from the weights.

It departs from plain Adam in one way: once `whiten` has been called, it steps in whitened coordinates.
model/whitening.py says what that is for, and works out the matrix W that it uses.
"""

from collections.abc import Iterable, Sequence
from functools import partial

import torch
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Turn
from llmrl_nb.learning.ranks import Ranks
from llmrl_nb.learning.settings import LORA_LR
from llmrl_nb.model import devices, whitening

ADAM_BETAS = (0.9, 0.99)
MOST_WARM_UP_UPDATES = 3


def schedule(update: int, updates: int) -> float:
    """The share of the full learning rate at `update` (from 0): a short warm-up, then a linear decay."""
    warm_up_updates = min(updates // 10, MOST_WARM_UP_UPDATES)
    warm_up = min((update + 1) / (warm_up_updates + 1), 1.0)
    decay = 1 - update / updates
    return warm_up * decay


class Optimiser:
    """Moves an agent's weights. Use it as you would PyTorch's: `zero_grad()`, `loss.backward()`, `step()`.

    Given some turns as `whiten_on`, it steps in coordinates where inputs like theirs are white.
    """

    def __init__(
        self, agent: Agent, lr: float = LORA_LR, *, whiten_on: Sequence[Turn] | None = None, max_grad_norm: float = 1.0
    ) -> None:
        self.agent = agent
        self.lr = lr
        self.max_grad_norm = max_grad_norm
        self.weights = agent.model.weights
        self.adam = torch.optim.Adam(self.weights.values(), betas=ADAM_BETAS)
        self.ranks = Ranks(agent.model.device)
        self.whitening: whitening.Whitening = {}
        self.zero_grad()
        if whiten_on:
            self.whiten([whiten_on])

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.adam.zero_grad(set_to_none)

    @torch.no_grad()
    @devices.advising_on_memory()
    def step(self, loss: Tensor | None = None) -> float:
        """Apply the gradient that `loss.backward()` left, and return its norm before clipping.

        For a whitened weight A = A' W, Adam gets the gradient of A', and its step in A' is carried back to A.
        """
        whitened = self._whitened_weights()
        for name, weight in self.weights.items():
            gradient = self.ranks.sum(torch.zeros_like(weight) if weight.grad is None else weight.grad)
            weight.grad = whitening.apply(self.whitening, name, gradient) if name in whitened else gradient
        before = {name: weight.clone() for name, weight in whitened.items()}
        try:
            gradient_norm = torch.nn.utils.clip_grad_norm_(self.weights.values(), self.max_grad_norm)
            if not torch.isfinite(gradient_norm if loss is None else gradient_norm + self.ranks.sum(loss)):
                raise FloatingPointError(
                    "The loss or its gradient is not finite, so the step was not taken and the weights are intact. "
                    "Lower lr, scale down very large rewards, or check a loss of your own for log(0) and 0/0."
                )
            self.adam.param_groups[0]["lr"] = self.lr
            self.adam.step()
        finally:
            self.zero_grad()
        for name, weight in whitened.items():
            adams_step = weight - before[name]
            weight.copy_(before[name] + whitening.apply(self.whitening, name, adams_step))
        return float(gradient_norm)

    @torch.no_grad()
    def whiten(self, batches: Iterable[Sequence[Turn]]) -> None:
        """From now on, step in coordinates where inputs like those of `batches` are white."""
        model = self.agent.model
        with model.using(self.weights):  # whole passes, with nothing taken from the cache
            passes = (partial(self.agent.score, batch) for batch in batches)
            measured = self.ranks.from_main(lambda: whitening.measure(model.network, model.value_head, passes))
        self.whitening = {name: tensor.to(model.device) for name, tensor in measured.items()}
        for name, weight in self._whitened_weights().items():
            if "lora_A" in name and not self.weights[name.replace("lora_A", "lora_B")].any():
                weight.copy_(whitening.apply(self.whitening, name, weight))  # while B is 0, A changes no output

    def _whitened_weights(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.weights.items() if f"{name}/U" in self.whitening}

    def state(self) -> dict[str, Tensor]:
        """Adam's moments and step counts, named WEIGHT/KEY."""
        return {
            f"{name}/{key}": value
            for name, weight in self.weights.items()
            for key, value in self.adam.state.get(weight, {}).items()
        }

    @devices.advising_on_memory()
    def restore(self, tensors: dict[str, Tensor]) -> None:
        index_of = {name: index for index, name in enumerate(self.weights)}
        adam_state: dict[int, dict[str, Tensor]] = {}
        for label, value in tensors.items():
            name, key = label.split("/")
            adam_state.setdefault(index_of[name], {})[key] = value
        self.adam.load_state_dict(self.adam.state_dict() | {"state": adam_state})
