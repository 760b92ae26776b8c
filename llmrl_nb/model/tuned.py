"""The tuned path: each token in its context is computed once, and kept for as long as it stays true.

Sequences join a prefix tree, whose nodes go through transformers' own model under a 4D mask. Blocks below
the adapter never change, so their output for a node is kept across updates. The blocks above are kept until
the weights move. A pass with gradients runs the upper blocks alone, from the kept output of the lower ones.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import DynamicCache

from llmrl_nb.episodes import Tokens
from llmrl_nb.model.adapters import find_blocks
from llmrl_nb.model.devices import cache_bytes
from llmrl_nb.model.plain import Reading
from llmrl_nb.model.tree import PrefixTree

# The architectures that the tests hold equal to the plain path.
ARCHITECTURES = ("llama", "qwen2", "qwen3", "mistral", "gemma3_text", "gpt2")


def supports(config: Any) -> bool:
    rope = str(getattr(config, "rope_parameters", ""))
    by_length = "dynamic" in rope or "longrope" in rope  # a token's output would depend on its company
    capped = getattr(config, "final_logit_softcapping", None)
    return config.model_type in ARCHITECTURES and not by_length and not capped


class NodeCache(DynamicCache):
    """What the model takes for its key-value cache: it stores by node, and hands back the nodes in view."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity
        self.pools: dict[Any, Tensor] = {}
        self.nodes = self.visible = torch.empty(0)  # [rows * queries] and [rows, keys], set before each pass

    def store(self, name: Any, nodes: Tensor, values: Tensor) -> Tensor:
        if name not in self.pools:
            self.pools[name] = values.new_empty((self.capacity, *values.shape[1:]))
            self.pools[name][0] = 0  # padding points at the root, which must hold no NaN
        return self.pools[name].index_copy_(0, nodes, values)

    def update(self, key_states: Tensor, value_states: Tensor, layer_idx: int, *_: Any, **__: Any) -> Any:
        return tuple(
            self.store((layer_idx, kind), self.nodes, states.transpose(1, 2).flatten(0, 1))
            .index_select(0, self.visible.flatten())
            .unflatten(0, self.visible.shape)
            .transpose(1, 2)
            for kind, states in enumerate((key_states, value_states))
        )


class TunedPath:
    """Reads sequences like `plain.read`. The first `frozen` blocks must never change."""

    def __init__(self, network: Any, frozen: int, budget: int) -> None:
        self.network, self.frozen, self.budget = network, frozen, budget
        self.blocks = list(find_blocks(network))
        config = network.config
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        node_bytes = 2 * (len(self.blocks) * heads * head_size + config.hidden_size) * network.dtype.itemsize
        self.capacity = max(min(cache_bytes(network.device) // node_bytes, 2**17), 4 * budget)
        # A 4D mask overrides a sliding window, so longer sequences must take the plain path.
        self.longest = min(getattr(config, "sliding_window", None) or self.capacity, self.capacity // 2)
        self.cache = NodeCache(self.capacity)
        self.clear()

    def clear(self) -> None:
        self.tree = PrefixTree()
        self.passes = [1]  # where each pass through the lower blocks ended
        self.expire()

    def expire(self) -> None:
        """Forget what the upper blocks computed."""
        self.current = np.zeros(self.capacity, dtype=bool)

    def make_room(self) -> None:
        """Between updates. A cache that overflowed within one would have to compute that batch twice."""
        if len(self.tree) > 0.6 * self.capacity:
            self.clear()

    def history(self) -> dict[str, Tensor]:
        """Rounding depends on which nodes were computed together, so an exact resume needs this record."""
        return {"nodes": torch.tensor(self.tree.table[1 : len(self.tree), :2]), "passes": torch.tensor(self.passes)}

    def replay(self, history: dict[str, Tensor]) -> None:
        if len(history["nodes"]) < self.capacity:
            for parent, token in history["nodes"].tolist():
                self.tree.child(parent, token)
            self._lower(history["passes"].tolist()[1:])

    def read(
        self, sequences: Sequence[Tokens], tails: Sequence[int], columns: Tensor | None = None, keep: bool = True
    ) -> Reading:
        """With `keep` off, the upper blocks run afresh and nothing of theirs is stored."""
        try:
            paths = [self.tree.add(sequence) for sequence in sequences]
            if len(self.tree) > self.capacity:
                self.clear()
                paths = [self.tree.add(sequence) for sequence in sequences]
            self._lower([*range(self.passes[-1] + self.budget, len(self.tree), self.budget), len(self.tree)])
            ends = [path[-tail:] for path, tail in zip(paths, tails, strict=True)]
            nodes, wanted = np.unique(np.concatenate(paths)), np.unique(np.concatenate(ends))
            if keep:
                stale = nodes[~self.current[nodes]]
                for start in range(0, len(stale), self.budget):
                    part = stale[start : start + self.budget]
                    self.cache.store("top", self._tensor(part), self._upper(part, keep))
                self.current[stale] = True
                hidden = self.cache.pools["top"][self._tensor(wanted)]
            else:
                hidden = self._upper(nodes, keep)[self._tensor(np.searchsorted(nodes, wanted))]
        except BaseException:  # an interrupt may have left nodes half written
            self.clear()
            raise
        head = self.network.get_output_embeddings()
        logits = head(hidden) if columns is None else hidden.float() @ head.weight[columns].float().T
        return Reading(hidden, logits.float(), [np.searchsorted(wanted, end).tolist() for end in ends])

    @torch.no_grad()
    def _lower(self, ends: list[int]) -> None:
        def store(hidden: Tensor) -> Tensor:
            self.cache.store("boundary", self.cache.nodes, hidden.flatten(0, 1))
            return hidden

        for end in ends:
            if end > self.passes[-1]:
                if self.frozen:
                    with _bypassed(self.blocks[self.frozen :], store):
                        self._forward(np.arange(self.passes[-1], end), keep=True)
                self.passes.append(end)

    def _upper(self, nodes: NDArray[Any], keep: bool) -> Tensor:
        def recall(hidden: Tensor) -> Tensor:
            return self.cache.pools["boundary"][self._tensor(nodes)].view_as(hidden)

        with _bypassed(self.blocks[: self.frozen], recall):
            return self._forward(nodes, keep)

    def _forward(self, nodes: NDArray[Any], keep: bool) -> Tensor:
        """[nodes, width]. Each node attends to its ancestors: from the cache, or else among `nodes`."""
        paths = self.tree.paths(nodes)
        keys = np.unique(paths[paths > 0])
        parents, tokens, depths = self.tree.table[nodes].T
        if keep and len(keys) > 4 * paths.shape[1] and not np.isin(parents, nodes).any():
            # Decoding long, separate replies: a row each, so that attention does not grow with the batch squared.
            visible, allowed = paths, (paths > 0)[:, None]
        else:
            grid = np.zeros((len(nodes), len(keys) + 1), dtype=bool)
            np.put_along_axis(grid, np.searchsorted(keys, paths, side="right"), True, axis=1)
            visible, allowed = keys[None], grid[None, :, 1:]
        self.cache.nodes, self.cache.visible = self._tensor(nodes), self._tensor(visible)
        dtype = self.network.dtype
        mask = torch.where(self._tensor(allowed), 0.0, torch.finfo(torch.bfloat16).min).to(dtype)
        output = self.network.base_model(
            input_ids=self._tensor(tokens).view(len(visible), -1),
            position_ids=self._tensor(depths - 1).view(len(visible), -1),
            attention_mask=mask[:, None],
            cache=self.cache if keep else None,
            use_cache=keep,
        )
        return output.last_hidden_state.flatten(0, 1)

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.network.device)


@contextmanager
def _bypassed(blocks: list[Any], instead: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Within this, `blocks` together do `instead` to the hidden states."""
    try:
        for index, block in enumerate(blocks):
            vars(block)["forward"] = lambda hidden, *_, first=index == 0, **__: instead(hidden) if first else hidden
        yield
    finally:
        for block in blocks:
            vars(block).pop("forward", None)
