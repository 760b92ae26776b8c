"""Imitation inside RL: the examples that an update learns from, beside its rewards.

There are three sources: a table's demonstrations, a task's expert (DAgger, Ross et al., 2011), and a task's retelling
of episodes in hindsight (Ghosh et al., 2021). Each starts from the update's own training episodes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from llmrl_nb.agent import Agent
from llmrl_nb.agent.modes import Write
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning.algorithms import TIE_TOLERANCE, Algorithm, Group, groups_of
from llmrl_nb.rollout import Game, Player, first_start, play, starts
from llmrl_nb.tasks import PromptTask, Task
from llmrl_nb.tasks.players import RandomAgent
from llmrl_nb.training.cloning import example
from llmrl_nb.training.warm_start import Teacher

ROWS_AT_ONCE = 256  # in the check of a table's demonstrations


def imitates(task: Task, algorithm: Algorithm) -> bool:
    return bool(algorithm.imitate or (isinstance(task, PromptTask) and task.demonstration))


def wander(tasks: Sequence[Task], episodes: int, seed: int) -> list[Episode]:
    """Random play in each task. It needs no model, and reaches goals that the agent has given up trying."""
    wanderings = []
    for task in tasks:
        wanderings += play(RandomAgent(task.wandering_odds()), task, starts(seed, range(episodes), task=task))
    return wanderings


def examples_to_imitate(
    agent: Agent, task: Task, algorithm: Algorithm, finished: list[Episode], most_states: int, seed: int
) -> list[Turn]:
    groups = groups_of([episode for episode in finished if episode.scored])
    if isinstance(task, PromptTask) and not algorithm.imitate:
        return _demonstrations(agent, task, groups)
    states = list(_corrections(task, groups) if algorithm.imitate == "expert" else _retellings(agent, task, finished))
    turns = [example(agent, task, *state) for state in _evenly_by_group(states, most_states, seed)]
    return [turn for turn in turns if not turn.unanswered]


def check_sources(agent: Agent, task: Task, algorithm: Algorithm) -> None:
    """Refuse, before training, a source that the task lacks, or a demonstration that would teach a wrong reply."""
    if algorithm.imitate == "expert":
        play(_expert_of(task), task, starts(0, [0], task=task))
    elif algorithm.imitate == "hindsight":
        task.retell(first_start(task))
    if isinstance(task, PromptTask) and task.demonstration:
        _check_demonstrations(agent, task)


def _outplayed(player: Player, task: Task, groups: list[Group]) -> Iterator[tuple[Group, Episode]]:
    """Each group whose every try earned less than `player` does from the same start, with that player's episode."""
    played = play(player, task, [Episode(group[0].seed, group[0].number) for group in groups])
    for group, players_episode in zip(groups, played, strict=True):
        if max(episode.total_reward for episode in group) < players_episode.total_reward - TIE_TOLERANCE:
            yield group, players_episode


# A table's demonstrations.


@dataclass
class Reciter:
    """Writes each row's demonstration as the agent would have to. Its tool calls are run, and its reward is real."""

    agent: Agent

    def act(self, task: Any, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        return [self._turn(task, episode) for episode in episodes]

    def _turn(self, task: PromptTask, episode: Episode) -> Turn:
        mode, seen = Write(self.agent), episode.observation
        messages = task.demonstrated(seen)
        prompts = self.agent.prompts_that_fit(task, [episode])
        if not prompts or len(episode.turns) >= len(messages):  # as when it ends with a call, and gives no answer
            return Turn(seen, None, cut_off=True)
        prompt = prompts[0]
        reply = self.agent.chat.write(messages[len(episode.turns)]).removeprefix(prompt.prefill)
        turn = mode.example(task, seen, prompt, reply)
        turn.action, turn.thought = mode.action_and_thought(task, seen, prompt, turn.reply)
        return turn


def _demonstrations(agent: Agent, task: PromptTask, groups: list[Group]) -> list[Turn]:
    failed = [group for group in groups if not any(episode.success for episode in group)]
    with_demonstration = [group for group in failed if task.demonstrated(group[0].observation)]
    return [turn for _, recited in _outplayed(Reciter(agent), task, with_demonstration) for turn in recited.turns]


def _check_demonstrations(agent: Agent, task: PromptTask) -> None:
    training = task.splits["train"]
    openings = (Game(task, episode).episode for episode in starts(0, range(len(training.indices)), task=task))
    seeds = sorted(episode.seed for episode in openings if task.demonstrated(episode.observation))
    if not seeds:
        raise ValueError(f"No training row has a reply in `{task.demonstration}`. Name another column, or fill it in.")
    for first in range(0, len(seeds), ROWS_AT_ONCE):
        for episode in play(Reciter(agent), task, [Episode(seed) for seed in seeds[first : first + ROWS_AT_ONCE]]):
            if fault := _fault_of(episode, agent.token_limit(task), task.stop_texts):
                where = training.prompts.table.where(episode.observation["row"])
                raise ValueError(f"{where}: the demonstration {fault}")


def _fault_of(recited: Episode, token_limit: int, stops: Sequence[str]) -> str | None:
    longest, last = max(len(turn.reply_ids) for turn in recited.turns), recited.turns[-1]
    if longest > token_limit:
        return f"takes {longest} tokens, and a reply may have {token_limit}. Shorten it, or raise reply_tokens."
    for stop in stops:
        if any(stop in turn.reply.removesuffix(stop) for turn in recited.turns):
            return f"goes on after {stop!r}, where the model's own reply would end. Shorten it, or change stop."
    if last.unanswered:
        return "gives no final answer that the model has room for. Mend it, or empty its cell."
    scores = last.scores or {}
    first_score = next(iter(scores.values()))
    if recited.scored and not recited.success and (first_score == 0 or recited.total_reward <= 0):
        return f"{last.reply!r:.200} is not paid: it scores {scores}. Mend it or the reward, or empty its cell."
    return None


# A game's expert, and hindsight. Each gives an episode up to some state, and the action to take there.


def _evenly_by_group(states: list[tuple[Episode, Any]], count: int, seed: int) -> list[tuple[Episode, Any]]:
    """A random `count` of them, which the groups take turns to supply."""
    by_group: dict[int, list[tuple[Episode, Any]]] = {}
    for index in np.random.default_rng(seed).permutation(len(states)):
        by_group.setdefault(states[index][0].group, []).append(states[index])
    in_turns = chain.from_iterable(zip_longest(*by_group.values()))
    return [state for state in in_turns if state][:count]


def _expert_of(task: Task) -> Player:
    return next(iter(task.experts().values()), Teacher(skill=1.0))


def _corrections(task: Task, groups: list[Group]) -> Iterator[tuple[Episode, Any]]:
    """The expert follows the learner's own steps, and says at each what it would do there."""
    expert = _expert_of(task)
    for episode in chain.from_iterable(group for group, _ in _outplayed(expert, task, groups)):
        so_far = Episode(episode.seed, episode.number)
        for turn in episode.turns:
            so_far.observation = turn.observation
            (advice,) = expert.act(task, [so_far])
            if advice.action is not None:
                yield replace(so_far), advice.action
            so_far.turns = [*so_far.turns, turn]


def _retellings(agent: Agent, task: Task, episodes: list[Episode]) -> Iterator[tuple[Episode, Any]]:
    for retold in chain.from_iterable((episode.task or task).retell(episode) for episode in episodes):
        history: list[Turn] = []
        for turn in retold.turns:
            so_far = Episode(retold.seed, group=retold.group, turns=history, observation=turn.observation)
            yield so_far, turn.action
            if agent.history:  # which shows earlier replies as the agent would have written them under this goal
                history = [*history, example(agent, task, so_far, turn.action)]
