"""Adam with a schedule, clipping, and a guard that keeps a non-finite step away from the weights."""

from collections.abc import Iterable, Sequence
from functools import partial

import torch
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Turn
from llmrl_nb.learning.ranks import Ranks
from llmrl_nb.model import whitening


def schedule(update: int, updates: int) -> float:
    """The share of the full learning rate at `update` (from 0): a short warm-up, then a linear decay."""
    return min((update + 1) / (1 + min(updates // 10, 3)), 1.0) * (1 - update / updates)


class Optimiser:
    def __init__(self, agent: Agent, ranks: Ranks | None = None, max_grad_norm: float = 1.0) -> None:
        self.agent, self.weights, self.max_grad_norm = agent, agent.model.weights, max_grad_norm
        self.ranks = ranks or Ranks(agent.model.device)
        self.adam = torch.optim.Adam(self.weights.values(), betas=(0.9, 0.99))
        self.adam.zero_grad()
        self.whitening: whitening.Whitening = {}

    @torch.no_grad()
    def whiten(self, batches: Iterable[Sequence[Turn]]) -> None:
        """From now on, step in coordinates where inputs like those of `batches` are white (model/whitening.py)."""
        model = self.agent.model
        with model.using(self.weights):  # whole passes, with nothing taken from the cache
            passes = (partial(self.agent.score, batch) for batch in batches)
            found = self.ranks.gather(
                [whitening.measure(model.network, model.value_head, passes)] if self.ranks.main else []
            )[0]
        self.whitening = {name: tensor.to(model.device) for name, tensor in found.items()}
        for name, weight in self._whitened().items():
            if "lora_A" in name and not self.weights[name.replace("lora_A", "lora_B")].any():
                weight.copy_(whitening.apply(self.whitening, name, weight))  # while B is 0, A changes no output

    def _whitened(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.weights.items() if f"{name}/U" in self.whitening}

    @torch.no_grad()
    def step(self, lr: float, loss: Tensor) -> float:
        """Apply the gradients that all ranks hold, and return their norm."""
        whitened = self._whitened()
        for name, weight in self.weights.items():
            gradient = self.ranks.sum(torch.zeros_like(weight) if weight.grad is None else weight.grad)
            weight.grad = whitening.apply(self.whitening, name, gradient) if name in whitened else gradient
        norm = torch.nn.utils.clip_grad_norm_(self.weights.values(), self.max_grad_norm)
        old = {name: weight.clone() for name, weight in whitened.items()}
        try:
            if not torch.isfinite(norm + self.ranks.sum(loss)):
                raise FloatingPointError(
                    "The loss or its gradient is not finite, so the step was not taken and the weights are intact. "
                    "Lower lr, scale down very large rewards, or check a loss of your own for log(0) and 0/0."
                )
            self.adam.param_groups[0]["lr"] = lr
            self.adam.step()
        finally:
            self.adam.zero_grad()
            for name, weight in whitened.items():
                weight.copy_(old[name] + whitening.apply(self.whitening, name, weight - old[name]))
        return float(norm)

    def state(self) -> dict[str, Tensor]:
        state = self.adam.state_dict()["state"]
        return {
            f"{name}/{key}": value for i, name in enumerate(self.weights) for key, value in state.get(i, {}).items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        index = {name: i for i, name in enumerate(self.weights)}
        state: dict[int, dict[str, Tensor]] = {}
        for label, value in tensors.items():
            name, key = label.split("/")
            state.setdefault(index[name], {})[key] = value
        self.adam.load_state_dict(self.adam.state_dict() | {"state": state})
