"""What a PromptTask and GSM8K share: an evaluation plays held-out prompts that the agent was never taught."""

from collections.abc import Collection
from copy import copy
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from llmrl_nb import digests
from llmrl_nb.checks import check_count, check_name
from llmrl_nb.tasks.base import WritingTask

FEWEST_LEFT = 5  # prompts that a score needs, once most of a split has been taught


class HeldOutTask(WritingTask):
    """An environment's seed names a row: an even one in training, and an odd one in the evaluated split."""

    time_counts = False
    split: str = "test"  # What an evaluation plays: `test` or `validation`.
    split_rule: int = 2  # A run that began under version 0.1 is resumed with 1, which keeps its splits.
    _taught: frozenset[str] = frozenset()

    def _set_options(self, options: dict[str, Any]) -> None:
        super()._set_options(options)
        check_count("reply_tokens", self.reply_tokens)
        check_name("split_rule", repr(self.split_rule), "12")

    def __setattr__(self, name: str, value: Any) -> None:
        """Whatever was worked out from an option is forgotten when that changes."""
        super().__setattr__(name, value)
        sources = ("data", "test", "validation", "problems", "data_dir", "split_rule")
        for derived in ("_untaught", "pool", "splits") if name in sources else ("_untaught", "pool"):
            vars(self).pop(derived, None)

    def _keys(self, split: str) -> list[str]:
        """The `prompt_key` of each of a split's rows."""
        raise NotImplementedError

    def with_options(self, **options: Any) -> Self:
        """A table is read again only if an option names it."""
        task = copy(self)
        task._set_options(options)
        return task

    def without(self, taught: Collection[str]) -> Self:
        task = copy(self)
        task._taught = self._taught.union(taught)
        task.evaluation_seed(0, 0)  # which refuses now, if too few are left
        return task

    def _places_untaught(self, split: str) -> list[int]:
        return [place for place, key in enumerate(self._keys(split)) if split == "train" or key not in self._taught]

    @cached_property
    def _untaught(self) -> list[int]:
        """The places in the evaluated split that an evaluation draws from."""
        places, size = self._places_untaught(self.split), len(self._keys(self.split))
        if len(places) < min(FEWEST_LEFT, size - len(places)):
            raise ValueError(
                f"The agent was taught {size - len(places)} of the {size} {self.split} prompts, which leaves too few "
                "to score it on. Give the task other held-out prompts, or start from a new agent and teach it the "
                "training rows alone, with rl.finetune(agent, task)."
            )
        return places

    @property
    def left_out(self) -> int:
        return len(self._keys(self.split)) - len(self._untaught)

    def scored_set(self) -> str:
        keys = self._keys(self.split)
        return digests.of_text(" ".join(sorted(keys[place] for place in self._untaught)))

    def evaluation_seed(self, seed: int, number: int) -> int:
        """No prompt comes twice until all have come."""
        size = len(self._untaught)
        return 2 * self._untaught[shuffled(size, seed, epoch=0)[number % size]] + 1


@lru_cache(maxsize=8)
def shuffled(size: int, seed: int, epoch: int) -> list[int]:
    return np.random.default_rng([seed, epoch]).permutation(size).tolist()
