"""A rough time for a training before it starts: the tokens that it will compute, at this machine's measured rate."""

import math
import time
from collections.abc import Sequence
from typing import Any

import torch

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.model.adapters import find_blocks
from llmrl_nb.model.tree import PrefixTree
from llmrl_nb.rollout import Game, play, play_horizon, starts
from llmrl_nb.tasks import Task
from llmrl_nb.tasks.players import RandomAgent
from llmrl_nb.training.callbacks import Callback, Training
from llmrl_nb.training.cloning import STATES_A_STEP

WORTH_SAYING = 60  # seconds
OVERHEAD = 2.0  # small batches and attention, beside one full pass


class AnnounceEstimate(Callback):
    """Before a new training that will take a while."""

    def __init__(self, validate_every: int | None = None) -> None:
        self.validate_every = validate_every

    def on_start(self, training: Training) -> None:
        if training.run.checkpoints:
            return
        settings = training.run.config["train"] | {"validate_every": self.validate_every}
        seconds = estimate(training.agent, training.task, training.algorithm, settings)
        if seconds >= WORTH_SAYING:
            about = f"{seconds / 3600:.1f} hours" if seconds > 7200 else f"{seconds / 60:.0f} min"
            print(f"Rough estimate for this machine: {about}, evaluations included. The progress bar will refine it.")


def estimate(agent: Agent, task: Task, algorithm: Algorithm, settings: dict[str, Any]) -> float:
    """Seconds. Random play stands in for the agent's, and a written reply is taken to use half its limit."""
    model, blocks, ever = agent.model, find_blocks(agent.model.network), PrefixTree()
    # Costs are in tokens through all blocks. The head, and the blocks that are trained, are shares of that.
    head = model.network.get_output_embeddings().weight.numel() / sum(w.numel() for w in blocks.parameters())
    upper = 1 - model.path.frozen / len(blocks) if model.path else 1.0
    for update in range(2):  # the second shows how much is new each time
        known, batch, episodes = len(ever), PrefixTree(), _random_update(task, algorithm, update)
        moments = [Episode(0, 0, 0, e.turns[:t], turn.observation) for e in episodes for t, turn in enumerate(e.turns)]
        prompts = {prompt.ids for prompt in agent.prompts_that_fit(task, moments).values()}
        for ids in prompts:
            ever.add(ids), batch.add(ids)
    replies = 0 if not agent.mode_for(task).writes else len(prompts) if task.actions else len(moments)
    written = replies * agent.token_limit(task) / 2
    playing = (len(ever) - known) * (1 - upper) + len(batch) * upper + written * (1 + head)
    passes = 2 * algorithm.epochs + bool(algorithm.max_kl) + bool(algorithm.kl)
    learning = (len(batch) * upper + written * (upper + head)) * passes
    steps = task.max_steps / 4 if algorithm.horizon else len(moments) / len(episodes)
    evaluating = playing * settings["eval_episodes"] * steps / len(moments)
    warming = STATES_A_STEP * settings["warm_start"] * (playing + learning) / max(len(prompts), 1)
    tokens = warming + settings["updates"] * (playing + learning) + _evaluations(settings) * evaluating
    return OVERHEAD * _seconds_a_token(agent) * tokens


def _evaluations(settings: dict[str, Any]) -> int:
    """How many times `eval_episodes` are played: before the training, after it, and in each validation."""
    validate_every = settings.get("validate_every")
    validations = math.ceil(settings["updates"] / validate_every) if validate_every else 0
    scorings = 2 if settings["updates"] else 1
    return scorings * settings.get("eval_samples", 1) + validations


def _random_update(task: Task, algorithm: Algorithm, update: int) -> Sequence[Episode]:
    count, horizon = algorithm.episodes or task.batch_episodes, algorithm.horizon
    fresh = starts(update, range(count), algorithm.group_size, task)
    if not task.choices(Game(task, fresh[0]).episode.observation):  # no random player: the first turns alone
        return [Episode(0, turns=[Turn(Game(task, episode).episode.observation, "")]) for episode in fresh]
    if horizon:
        return play_horizon(RandomAgent(), task, [Game(task, episode) for episode in fresh], horizon, update, count)[0]
    return play(RandomAgent(), task, fresh)


@torch.no_grad()
def _seconds_a_token(agent: Agent) -> float:
    model = agent.model
    rows, length = max(model.token_budget // 64, 1), min(32, model.context - 1)
    for count in (1, rows):  # the first is a warm-up
        began = time.perf_counter()
        model.values([((count + row) % model.vocabulary,) * length for row in range(count)])
    return (time.perf_counter() - began) / (rows * length)
