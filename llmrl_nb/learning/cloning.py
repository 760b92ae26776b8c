"""A warm start that teaches the form of a reply, and nothing about which action is good."""

import numpy as np

from llmrl_nb.agent import MARKER, Agent
from llmrl_nb.baselines import RandomAgent
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning.optimiser import Optimiser, schedule
from llmrl_nb.learning.ranks import Ranks
from llmrl_nb.learning.update import micro_batches, sample_batches
from llmrl_nb.rollout import play, starts
from llmrl_nb.seeds import derive
from llmrl_nb.tasks import Task

STATES_A_STEP = 8


def teach_format(agent: Agent, task: Task, steps: int, whiten: bool, seed: int, ranks: Ranks) -> int:
    """Clone the uniformly random policy for `steps` optimiser steps. Returns the environment steps used."""
    episodes = play(RandomAgent(), task, starts(derive("warm start", seed), range(steps * STATES_A_STEP)))
    optimiser = Optimiser(agent, ranks, max_grad_norm=1.0)
    lr = 1e-3 if agent.settings["lora_rank"] else 2e-5
    rng = np.random.default_rng(seed)
    states = [_examples(agent, task, episode, rng.integers(len(episode.turns))) for episode in episodes]
    if whiten and states:
        optimiser.whiten(sample_batches(agent, [turn for state in states for turn in state], rng))
    for step in range(steps):
        turns = [turn for state in states[step * STATES_A_STEP : (step + 1) * STATES_A_STEP] for turn in state]
        summed = agent.parameters()[0].new_zeros(())
        for part in micro_batches(agent, turns, ranks.share(range(len(turns)))):
            loss = -agent.score([turns[index] for index in part]).log_probs.sum() / len(turns)
            loss.backward()
            summed += loss.detach()
        optimiser.step(lr * schedule(step, steps), summed)
    return sum(len(episode.turns) for episode in episodes)


def _examples(agent: Agent, task: Task, episode: Episode, at: int | np.integer) -> list[Turn]:
    """A well-formed reply for every action, at one point of a randomly played episode."""
    thought = f"I will try something. {MARKER} " if agent.mode == "reason" else ""
    past = episode.turns[:at]
    for turn in past:
        turn.reply = (thought or " ") + task.actions[turn.action or 0]
    seen = episode.turns[at].observation
    prompt = agent.prompt(task, Episode(episode.seed, turns=past, observation=seen))
    end = tuple(agent.model.stop_tokens[:1])
    return [
        Turn(
            seen,
            action,
            prompt_ids=prompt.ids,
            reply_ids=agent.chat.continuation(prompt.text, thought + name) + end,
            candidates=prompt.candidates if agent.mode == "choose" else (),
        )
        for action, name in enumerate(task.actions)
    ]
