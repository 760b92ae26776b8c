"""A one-turn task as a job for TRL's GRPOTrainer, which reaches vLLM, FSDP and DeepSpeed."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from huggingface_hub import constants
from IPython.utils.capture import capture_output

from llmrl_nb.agent import Agent
from llmrl_nb.agent.modes import Direct
from llmrl_nb.checks import check_count
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.model.loading import quietly
from llmrl_nb.rollout import Game, starts
from llmrl_nb.tasks import Task


class TRLBridge:
    """`dataset`, `reward` and `peft_config` are GRPOTrainer's train_dataset, reward_funcs and peft_config.

    The prompts and the adapter's shape are `agent`'s own, so `load` can give it the adapter that TRL saved.
    """

    def __init__(self, agent: Agent, task: Task, episodes: int = 1000, seed: int = 0) -> None:
        if find_spec("trl") is None:
            raise ModuleNotFoundError("The bridge needs TRL. Run `pip install trl`.")
        from datasets import Dataset

        check_count("episodes", episodes)
        if not agent.mode_for(task).writes:
            raise ValueError("TRL trains written replies. Give an agent with mode='direct' or 'reason'.")
        for option in ("calculator", "stepwise"):
            if task.settings.get(option):
                raise ValueError(f"TRL writes a whole reply by itself. Give it a task with {option}=False.")
        self.agent, self.task = agent, task
        fresh = [Game(task, episode).episode for episode in starts(seed, range(episodes))]
        self.dataset = Dataset.from_list([{"prompt": self._prompt(e), "seed": e.seed} for e in fresh])
        self.peft_config = deepcopy(getattr(agent.model.wrapped, "active_peft_config", None))
        for name in task.choices(fresh[0].observation):  # a task of several turns is refused now, and not mid-job
            self._play(fresh[0].seed, task.action_of(name))

    def _prompt(self, episode: Episode) -> str:
        """TRL's tokenising adds the start token that some chat templates have already written."""
        text, tokenizer = self.agent.prompt(self.task, episode).text, self.agent.model.tokenizer
        return text.removeprefix(tokenizer.bos_token) if tokenizer.bos_token_id in tokenizer.encode("a") else text

    def reward(self, completions: Sequence[str], seed: Sequence[int], **_: Any) -> list[float]:
        """What each reply earns in its own episode, less the penalty if it is invalid."""
        rewards = []
        ends_at_newline = isinstance(self.agent.mode_for(self.task), Direct)
        for reply, episode_seed in zip(completions, seed, strict=True):
            seen = Game(self.task, Episode(episode_seed)).episode.observation
            text = reply.split("\n")[0] if ends_at_newline and self.task.choices(seen) else reply
            rewards.append(self._play(episode_seed, self.agent.parse(self.task, text, seen)))
        return rewards

    def _play(self, seed: int, action: Any) -> float:
        game = Game(self.task, Episode(seed))
        game.step(turn := Turn(game.episode.observation, action))
        if action is not None and not game.episode.done:
            raise ValueError(f"{type(self.task).__name__} lasts more than one turn, and TRL plays one. Use rl.train.")
        return turn.reward + turn.shaping - turn.penalty + (0 if game.episode.done else self.task.forfeit_reward)

    def load(self, folder: str | Path) -> Agent:
        """The agent, with the weights that `trainer.save_model(folder)` wrote."""
        self.agent.model.load(Path(folder))
        return self.agent


@contextmanager
def quiet_trl() -> Iterator[None]:
    """No telemetry, and none of TRL's progress bars and notices, which a saved notebook would keep."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    constants.HF_HUB_DISABLE_TELEMETRY = True
    logging.disable(logging.WARNING)
    try:
        with quietly(), capture_output(), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
