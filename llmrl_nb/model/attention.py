"""Attention over a prefix tree, plugged into transformers' own models through its attention interface.

A pass's nodes are cut into blocks of neighbours, and each block attends to its own ancestors alone. Big blocks
suit nodes that share most of their context, and blocks of one suit long separate replies. Either way it is
fused attention, whose cost grows with the batch and not with its square.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface

from llmrl_nb.model.cache import Pools
from llmrl_nb.model.devices import chunk_elements

NAME = "llmrl_nb"
FETCH = 8  # fetching a key costs about as much as so many queries attending to it


class View(Protocol):
    """Who attends to whom in one pass."""

    def attend(self, block: int, query: Tensor, states: Tensor, scale: float | None) -> Tensor:
        """query [heads, nodes, head size], states [nodes, 2, key heads, head size] -> [nodes, heads, head size]"""


class TreeView(NamedTuple):
    queries: Tensor  # [blocks, size]: places in the pass
    back: Tensor  # [nodes]: where each of the pass's nodes is in `queries`
    keys: Tensor  # [blocks, keys]: seats in the pools, or else places in the pass
    mask: Tensor  # [blocks, 1, query heads per key head * size, keys], additive
    seats: Tensor  # [nodes]
    pools: Pools | None

    def attend(self, block: int, query: Tensor, states: Tensor, scale: float | None) -> Tensor:
        if self.pools is not None:
            states = self.pools.store(block, self.seats, states)
        # The query heads that share a key head are folded into the length axis, so that no key is repeated.
        (blocks, size), (heads, width) = self.queries.shape, states.shape[2:]
        all_queries = query.index_select(1, self.queries.flatten()).view(heads, -1, blocks, size, width)
        all_queries = all_queries.permute(2, 0, 1, 3, 4).flatten(2, 3)
        step = max(chunk_elements(query.device) // (self.keys.shape[1] * heads * width), 1)
        if states.requires_grad:  # each part's gradient would be as large as all the states
            step = blocks
        parts = []
        for queries, seats, mask in zip(
            all_queries.split(step), self.keys.split(step), self.mask.split(step), strict=True
        ):
            keys, values = states.index_select(0, seats.flatten()).unflatten(0, seats.shape).permute(2, 0, 3, 1, 4)
            parts.append(scaled_dot_product_attention(queries, keys, values, mask, scale=scale))
        mixed = torch.cat(parts).unflatten(2, (-1, size)).permute(0, 3, 1, 2, 4).reshape(blocks * size, -1, width)
        return mixed.index_select(0, self.back)


def plan(ancestors: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """ancestors [nodes, depth] -> the queries [blocks, size] and keys [blocks, keys] that cost least."""
    count, depth = ancestors.shape
    order = ancestors.view(f"V{ancestors.itemsize * depth}")[:, 0].argsort()  # a subtree's nodes come together
    ancestors = ancestors[order]
    real = ancestors > 0
    fresh = real & (ancestors != np.roll(ancestors, 1, axis=0))  # what the node before does not bring along
    whole, added = real.sum(axis=1), fresh.sum(axis=1)

    def keys_of_blocks(size: int) -> NDArray[Any]:
        return np.add.reduceat(np.where(np.arange(count) % size, added, whole), np.arange(0, count, size))

    sizes = {-(-count // -(-count // 2**power)) for power in range(count.bit_length() + 1)}
    size = min(sorted(sizes), key=lambda size: -(-count // size) * keys_of_blocks(size).max() * (FETCH + size))
    lengths = keys_of_blocks(size)
    fresh[::size] = real[::size]
    keys = np.zeros((len(lengths), lengths.max()), dtype=np.int64)
    keys[np.arange(lengths.max()) < lengths[:, None]] = ancestors[fresh]
    return np.pad(order, (0, -count % size), mode="edge").reshape(-1, size), keys


def additive(allowed: Tensor, groups: int, dtype: torch.dtype) -> Tensor:
    """allowed [blocks, size, keys] -> a TreeView's mask."""
    return torch.where(allowed, 0.0, torch.finfo(torch.bfloat16).min).to(dtype).repeat(1, groups, 1)[:, None]


def attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, view: View | None = None, **options: Any
) -> Any:
    """query, key, value [1, heads, nodes, width] -> [1, nodes, heads, width]. With no view, it is plain sdpa."""
    if view is None:
        return AttentionInterface()["sdpa"](module, query, key, value, mask, **options)
    states = torch.stack([key[0].transpose(0, 1), value[0].transpose(0, 1)], dim=1)
    return view.attend(module.layer_idx, query[0], states, options.get("scaling"))[None], None


AttentionInterface.register(NAME, attend)
AttentionMaskInterface.register(NAME, AttentionMaskInterface()["sdpa"])
