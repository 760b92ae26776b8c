"""Whitening the adapter's inputs, so that it learns from the state as fast as from what never changes.

Two prompts that differ in one card differ in a few per cent of the hidden vector. Plain Adam therefore learns
a constant action first, and the policy often stops exploring before it has learned to read. So each LoRA
matrix A is trained as A = A' W, with Adam on A' and W = (C + ridge)^(-1/2), where C is the second moment of
the layer's input. Only A is ever stored in the model, which keeps the adapter an ordinary LoRA adapter.
The value head is trained the same way, and so is a matrix B that has already learned something.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

TOKENS = 1024  # C is measured on about so many
DIRECTIONS = 128  # W shrinks so many of C's strongest directions, and treats the rest alike
RIDGE = 1e-5  # as a share of C's trace

Whitening = dict[str, Tensor]  # for the weight NAME: W = scale * (I - U'U), as "NAME/scale" and "NAME/U"


@torch.no_grad()
def measure(network: Any, value_head: Any, passes: Iterable[Callable[[], object]]) -> Whitening:
    """Watch the inputs of each LoRA layer, and of the value head, while `passes` run the network."""
    layers = {
        f"{name}.weight": layer
        for name, layer in network.named_modules()
        if name.endswith("lora_A.default") or (name.endswith("lora_B.default") and layer.weight.any())
    }
    layers["value_head.linear.weight"] = value_head.linear
    inputs: dict[str, list[Tensor]] = {name: [] for name in layers}

    def record(name: str, _: Any, arguments: tuple[Tensor, ...]) -> None:
        inputs[name].append(arguments[0].flatten(0, -2)[-TOKENS:].cpu())

    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(record, name)))
        for run in passes:
            run()
            if max(sum(map(len, seen)) for seen in inputs.values()) >= TOKENS:
                break
    return {
        f"{name}/{key}": part for name, seen in inputs.items() if seen for key, part in _fit(torch.cat(seen)).items()
    }


def _fit(inputs: Tensor) -> dict[str, Tensor]:
    """inputs [tokens, width] -> a W under which a typical input has entries of about 1."""
    x = torch.nn.functional.normalize(inputs.float(), dim=1)  # the first token's huge activations get no extra say
    _, singular, directions = torch.linalg.svd(x / len(x) ** 0.5, full_matrices=False)
    power = singular[:DIRECTIONS] ** 2
    ridge = max(RIDGE, float(power[-1])) if len(singular) > DIRECTIONS else RIDGE
    u = (1 - (ridge / (power + ridge)).sqrt()).sqrt()[:, None] * directions[:DIRECTIONS]
    length = (x - x @ u.T @ u).norm(dim=1).mean() * inputs.float().norm(dim=1).median()
    return {"U": u.contiguous(), "scale": x.shape[1] ** 0.5 / length.clamp(min=1e-8)}


def apply(whitening: Whitening, name: str, matrix: Tensor) -> Tensor:
    """matrix @ W.   [rank, width] -> [rank, width]"""
    u = whitening[f"{name}/U"]
    return whitening[f"{name}/scale"] * (matrix - matrix @ u.T @ u)
