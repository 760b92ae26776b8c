"""The plain optimiser, with gradients summed over processes and steps taken in whitened coordinates.

model/whitening.py says what whitening is for, and works out the matrix W that it uses.
"""

from collections.abc import Iterable, Sequence
from functools import partial

import torch
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Turn
from llmrl_nb.learning.optimiser import ClippedAdam
from llmrl_nb.model import whitening
from llmrl_nb.training.ranks import Ranks


class Optimiser(ClippedAdam):
    def __init__(self, agent: Agent, ranks: Ranks | None = None, max_grad_norm: float = 1.0) -> None:
        super().__init__(agent, max_grad_norm)
        self.ranks = ranks or Ranks(agent.model.device)
        self.whitening: whitening.Whitening = {}

    @torch.no_grad()
    def whiten(self, batches: Iterable[Sequence[Turn]]) -> None:
        """From now on, step in coordinates where inputs like those of `batches` are white."""
        model = self.agent.model
        measured = []
        with model.using(self.weights):  # whole passes, with nothing taken from the cache
            if self.ranks.main:
                passes = (partial(self.agent.score, batch) for batch in batches)
                measured.append(whitening.measure(model.network, model.value_head, passes))
        (shared,) = self.ranks.gather(measured)
        self.whitening = {name: tensor.to(model.device) for name, tensor in shared.items()}
        for name, weight in self._whitened_weights().items():
            if "lora_A" in name and not self.weights[name.replace("lora_A", "lora_B")].any():
                weight.copy_(whitening.apply(self.whitening, name, weight))  # while B is 0, A changes no output

    def _whitened_weights(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.weights.items() if f"{name}/U" in self.whitening}

    @torch.no_grad()
    def step(self, lr: float, loss: Tensor) -> float:
        """For a weight A = A' W, Adam gets the gradient of A', and its step in A' is carried back to A."""
        whitened = self._whitened_weights()
        for name, weight in self.weights.items():
            gradient = self.ranks.sum(torch.zeros_like(weight) if weight.grad is None else weight.grad)
            weight.grad = whitening.apply(self.whitening, name, gradient) if name in whitened else gradient
        before = {name: weight.clone() for name, weight in whitened.items()}
        try:
            return super().step(lr, self.ranks.sum(loss))
        finally:
            for name, weight in whitened.items():
                adams_step = weight - before[name]
                weight.copy_(before[name] + whitening.apply(self.whitening, name, adams_step))

    def state(self) -> dict[str, Tensor]:
        """Adam's moments and step counts, named WEIGHT/KEY."""
        adam_state = self.adam.state_dict()["state"]
        return {
            f"{name}/{key}": value
            for index, name in enumerate(self.weights)
            for key, value in adam_state.get(index, {}).items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        index_of = {name: index for index, name in enumerate(self.weights)}
        adam_state: dict[int, dict[str, Tensor]] = {}
        for label, value in tensors.items():
            name, key = label.split("/")
            adam_state.setdefault(index_of[name], {})[key] = value
        self.adam.load_state_dict(self.adam.state_dict() | {"state": adam_state})
