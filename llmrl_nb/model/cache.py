"""The prefix cache: what has been computed for each node of a prefix tree. Agents on one model share it.

A node's keys and values are big, and need one of few *seats*. The frozen blocks' output is small, and outlives it.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from llmrl_nb.model.tree import PrefixTree

FEWEST_ROWS = 256  # in a pool
MOST_KEPT_SHARE = 0.6  # of the seats, between updates


class Pools(dict[Any, Tensor]):
    """Tensors with a row for each seat or node, by name. They grow as rows come into use, up to `capacity`."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.rows = min(FEWEST_ROWS, capacity)

    def reserve(self, rows: int) -> None:
        if rows > self.rows:
            self.rows = min(max(rows, 2 * self.rows), self.capacity)

    def store(self, name: Any, rows: Tensor, values: Tensor) -> Tensor:
        old = self.get(name)
        if old is None or len(old) < self.rows:
            self[name] = values.new_empty((self.rows, *values.shape[1:]))
            self[name][0] = 0  # padding points at the root, which must hold no NaN
            if old is not None:
                self[name][: len(old)] = old
        return self[name].index_copy_(0, rows, values)


class PrefixCache:
    """It has `capacity` seats, and `room` for so many nodes, seated or not."""

    def __init__(self, capacity: int, room: int) -> None:
        self.capacity = capacity
        self.room = room
        self.user: object = None
        self.lower_blocks: Hashable = None
        self.free_memory()

    def hand_to(self, user: object, lower_blocks: Hashable) -> None:
        """Another agent's adapter makes the upper blocks' results stale. The lower ones' stay, if they are alike."""
        if lower_blocks != self.lower_blocks:
            self.free_memory()
        elif user is not self.user:
            self.expire()
        self.user, self.lower_blocks = user, lower_blocks

    def free_memory(self) -> None:
        self.pools = Pools(self.capacity)  # by seat: each block's keys and values, and the last hidden state
        self.outputs = Pools(self.room)  # by node: the lower blocks' output
        self.clear()

    def clear(self) -> None:
        self.tree = PrefixTree()
        self.passes = [1]  # where each pass through the lower blocks ended
        self.seats = np.zeros(self.room, dtype=np.int64)  # by node. 0 is no seat
        self.free_seats = np.arange(1, self.capacity)
        self.all_seated = True
        self.grounded = np.zeros(self.room, dtype=bool)  # its seat holds the lower blocks' keys and values
        self.expire()

    def expire(self) -> None:
        """Forget what the upper blocks computed."""
        self.current = np.zeros(self.room, dtype=bool)

    def make_room(self) -> None:
        """Between updates. What stays must be quick to replay, with every node in its seat."""
        if not self.all_seated or len(self.tree) > MOST_KEPT_SHARE * self.capacity:
            self.clear()

    def seat(self, nodes: NDArray[Any]) -> None:
        """Give each of `nodes` a seat. If too few are free, all other nodes lose theirs."""
        standing = nodes[self.seats[nodes] == 0]
        if len(standing) > len(self.free_seats):
            self.unseat_all_but(nodes)
        self.seats[standing], self.free_seats = np.split(self.free_seats, [len(standing)])
        self.pools.reserve(int(self.seats[standing].max(initial=0)) + 1)

    def unseat_all_but(self, nodes: NDArray[Any]) -> None:
        others = np.setdiff1d(np.flatnonzero(self.seats), nodes)
        self.free_seats = np.sort(np.concatenate([self.free_seats, self.seats[others]]))
        self.seats[others] = 0
        self.grounded[others] = False
        self.current[others] = False
        self.all_seated = False
