"""The tuned path: each token in its context is computed once, and kept for as long as it stays true.

Sequences join a prefix tree, whose nodes go through transformers' own model. Blocks below the adapter never
change, so their output for a node is kept across updates. The blocks above are kept until the weights move.
A pass with gradients runs the upper blocks alone, from the kept output of the lower ones.

A node's keys and values are big, and need one of few seats. The lower blocks' output is small, and outlives the seat.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from llmrl_nb.episodes import Tokens
from llmrl_nb.model import attention
from llmrl_nb.model.adapters import find_blocks, rerouted
from llmrl_nb.model.devices import cache_bytes
from llmrl_nb.model.plain import Reading
from llmrl_nb.model.tree import PrefixTree

# The architectures that the tests hold equal to the plain path.
ARCHITECTURES = ("llama", "qwen2", "qwen3", "mistral", "gemma3_text", "gpt2")


def supports(config: Any) -> bool:
    rope = str(getattr(config, "rope_parameters", ""))
    by_length = "dynamic" in rope or "longrope" in rope  # a token's output would depend on its company
    capped = getattr(config, "final_logit_softcapping", None) or getattr(config, "attn_logit_softcapping", None)
    return config.model_type in ARCHITECTURES and not by_length and not capped


class TunedPath:
    """Reads sequences like `plain.read`. The first `frozen` blocks must never change."""

    def __init__(self, network: Any, frozen: int, budget: int) -> None:
        self.network, self.frozen, self.budget = network, frozen, budget
        network.set_attn_implementation(attention.NAME)
        self.blocks = list(find_blocks(network))
        config = network.config
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        self.groups = config.num_attention_heads // heads
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        node_bytes = (2 * len(self.blocks) * heads * head_size + config.hidden_size) * network.dtype.itemsize
        self.capacity = max(min(cache_bytes(network) // node_bytes, 2**17), 4 * budget)
        # Tree attention has no sliding window, so longer sequences must take the plain path.
        self.longest = min(getattr(config, "sliding_window", None) or self.capacity, self.capacity // 2)
        outputs = cache_bytes(network) // 2 // (config.hidden_size * network.dtype.itemsize)
        self.room = max(min(outputs, 2**19), 4 * self.capacity)  # for nodes, seated or not
        self.pools, self.outputs = attention.Pools(self.capacity), attention.Pools(self.room)
        self.clear()

    def clear(self) -> None:
        self.tree = PrefixTree()
        self.passes = [1]  # where each pass through the lower blocks ended
        self.seats, self.free = np.zeros(self.room, dtype=np.int64), np.arange(1, self.capacity)  # 0 is no seat
        self.crowded = False
        self.grounded = np.zeros(self.room, dtype=bool)  # its seat holds the lower blocks' keys and values
        self.expire()

    def expire(self) -> None:
        """Forget what the upper blocks computed."""
        self.current = np.zeros(self.room, dtype=bool)

    def make_room(self) -> None:
        """Between updates. What stays must be quick to replay, with every node in its seat."""
        if self.crowded or len(self.tree) > 0.6 * self.capacity:
            self.clear()

    def history(self) -> dict[str, Tensor]:
        """Rounding depends on which nodes were computed together, so an exact resume needs this record."""
        return {"nodes": torch.tensor(self.tree.table[1 : len(self.tree), :2]), "passes": torch.tensor(self.passes)}

    def replay(self, history: dict[str, Tensor]) -> None:
        if len(history["nodes"]) < self.capacity:
            for parent, token in history["nodes"].tolist():
                self.tree.child(parent, token)
            self._seat(np.arange(1, len(self.tree)), spare=0)
            for start, end in pairwise(history["passes"].tolist()):
                self._lower(np.arange(start, end))

    def read(
        self,
        sequences: Sequence[Tokens],
        tails: Sequence[int],
        columns: Tensor | None = None,
        keep: bool = True,
        spare: int = 0,
    ) -> Reading:
        """With `keep` off, the upper blocks run afresh and nothing of theirs is stored. `spare` seats stay free."""
        try:
            paths = [self.tree.add(sequence) for sequence in sequences]
            if len(self.tree) > self.room:
                self.clear()
                paths = [self.tree.add(sequence) for sequence in sequences]
            ends = [path[-tail:] for path, tail in zip(paths, tails, strict=True)]
            nodes, wanted = _union(paths), _union(ends)
            growing = _union([path for path in paths if path[-1] >= self.passes[-1]])
            self._seat(nodes if keep else growing, spare)
            for part in self._parts(growing[~self.grounded[growing]]):
                self._lower(part)
            if keep:
                for part in self._parts(nodes[~self.current[nodes]]):
                    self.pools.store("top", self._tensor(self.seats[part]), self._upper(part, keep))
                    self.current[part] = True
                hidden = self.pools["top"][self._tensor(self.seats[wanted])]
            else:
                hidden = self._upper(nodes, keep)[self._tensor(np.searchsorted(nodes, wanted))]
        except BaseException:  # an interrupt may have left nodes half written
            self.clear()
            raise
        head = self.network.get_output_embeddings()
        logits = head(hidden) if columns is None else hidden.float() @ head.weight[columns].float().T
        return Reading(hidden, logits.float(), [np.searchsorted(wanted, end).tolist() for end in ends])

    def run_ahead(self, sequences: Sequence[Tokens], steps: int) -> Generator[Tensor, Tensor, None]:
        """Carry on from sequences just read: send a token for each, get the next logits, up to `steps` times.

        The tokens go to spare seats and not into the tree, so the host never has to wait to learn what they are.
        """
        past = self.seats[self.tree.ancestors(np.array([self.tree.add(sequence)[-1] for sequence in sequences]))]
        spare = self._tensor(self.free[: steps * len(sequences)].reshape(steps, len(sequences)))
        keys, lengths = self._tensor(past), self._tensor((past > 0).sum(axis=1))
        rows, logits = torch.arange(len(sequences), device=keys.device), torch.empty(0)
        for step in range(steps):
            tokens = yield logits
            keys = torch.cat([keys, spare[step, :, None]], dim=1)
            mask = attention.additive(keys[:, None] > 0, self.groups, self.network.dtype)
            view = attention.View(rows[:, None], rows, keys, mask, spare[step], self.pools)
            logits = self.network.get_output_embeddings()(self._call(tokens, lengths + step, view)).float()
        yield logits

    def _seat(self, nodes: NDArray[Any], spare: int) -> None:
        """Give each of `nodes` a seat. If too few are free, all other nodes lose theirs."""
        standing = nodes[self.seats[nodes] == 0]
        if len(standing) + spare > len(self.free):
            others = np.setdiff1d(np.flatnonzero(self.seats), nodes)
            self.free = np.sort(np.concatenate([self.free, self.seats[others]]))
            self.seats[others] = self.grounded[others] = self.current[others] = 0
            self.crowded = True
        self.seats[standing], self.free = np.split(self.free, [len(standing)])

    def _parts(self, nodes: NDArray[Any]) -> list[NDArray[Any]]:
        return [nodes[start : start + self.budget] for start in range(0, len(nodes), self.budget)]

    @torch.no_grad()
    def _lower(self, nodes: NDArray[Any]) -> None:
        def store(hidden: Tensor) -> Tensor:
            self.outputs.store("lower", self._tensor(nodes), hidden[0])
            return hidden

        if self.frozen:
            with _bypassed(self.blocks[self.frozen :], store):
                self._forward(nodes, keep=True)
        self.grounded[nodes] = True
        self.passes.append(int(nodes[-1]) + 1)

    def _upper(self, nodes: NDArray[Any], keep: bool) -> Tensor:
        with _bypassed(self.blocks[: self.frozen], lambda _: self.outputs["lower"][self._tensor(nodes)][None]):
            return self._forward(nodes, keep)

    def _forward(self, nodes: NDArray[Any], keep: bool) -> Tensor:
        """[nodes, width]. Each node attends to its ancestors: from the pools, or else among `nodes`."""
        ancestors = self.tree.ancestors(nodes)
        queries, keys = attention.plan(ancestors)
        levels = self._tensor((self.tree.table[keys, 2] - 1).clip(min=0))[:, None].expand(-1, queries.shape[1], -1)
        wanted = self._tensor(np.where(keys > 0, keys, -1))[:, None]
        allowed = self._tensor(ancestors[queries]).gather(2, levels) == wanted
        view = attention.View(
            self._tensor(queries),
            self._tensor(queries.flatten()[: len(nodes)].argsort()),
            self._tensor(self.seats[keys] if keep else np.searchsorted(nodes, keys)),
            attention.additive(allowed, self.groups, self.network.dtype),
            self._tensor(self.seats[nodes]),
            self.pools if keep else None,
        )
        _, tokens, depths = self._tensor(self.tree.table[nodes]).T
        return self._call(tokens, depths - 1, view)

    def _call(self, tokens: Tensor, positions: Tensor, view: attention.View) -> Tensor:
        inputs = {"input_ids": tokens[None], "position_ids": positions[None], "attention_mask": view.mask}
        return self.network.base_model(**inputs, view=view, use_cache=False).last_hidden_state[0]

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.network.device)


def _union(paths: Sequence[Sequence[int]]) -> NDArray[Any]:
    return np.unique(np.fromiter(chain.from_iterable(paths), dtype=np.int64))


def _bypassed(blocks: list[Any], instead: Callable[[Tensor], Tensor]) -> AbstractContextManager[None]:
    """Within this, `blocks` together do `instead` to the hidden states."""
    return rerouted(blocks, lambda block, hidden, *_, **__: instead(hidden) if block is blocks[0] else hidden)
