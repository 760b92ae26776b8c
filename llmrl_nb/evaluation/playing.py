"""Scoring an agent on seeds that training never uses."""

from copy import copy
from itertools import islice
from typing import Any, cast

import numpy as np

from llmrl_nb.checks import PromptTooLong, as_flag, check_count
from llmrl_nb.episodes import Episode
from llmrl_nb.evaluation.intervals import NO_LIMITS
from llmrl_nb.evaluation.scores import Evaluation
from llmrl_nb.rollout import Game, Player, evaluation_starts, play
from llmrl_nb.tasks import PromptTask, Task
from llmrl_nb.tasks.base import check_is_task
from llmrl_nb.tasks.players import ConstantAgent, RandomAgent

SHORTLIST = 30  # episodes on which the best constant action is picked
TEMPLATE_TOKENS = 256  # generous, for what a chat template adds
MOST_TOKENS_A_CHARACTER = 4  # one for each byte
LONGEST_TRIED = 2000  # rows
PROMPTS_TRIED = 32  # if so many starts in a row are too long for the model, it cannot play the task


def evaluate(
    agent: Player,
    task: Task,
    episodes: int = 200,
    seed: int = 1,
    greedy: bool = False,
    *,
    samples: int = 1,
    top_k: int = 0,
    top_p: float = 1.0,
) -> Evaluation:
    """Play `episodes` fresh starts to their ends, each `samples` times. A seed gives every agent the same starts.

    Any prompt that the agent was taught is left out, and the result says how many were.
    """
    check_is_task(task, "evaluate")
    check_count("samples", samples)
    check_count("episodes", episodes)
    check_count("seed", seed, least=0)
    greedy = as_flag("greedy", greedy)
    if top_k or top_p != 1:
        agent = _narrowed(agent, top_k, top_p)
    if hasattr(agent, "mode_for"):
        model = cast(Any, agent).model
        task = task.without(model.taught)
        check_agent_suits_task(agent, task, evaluation_starts(task, seed, range(PROMPTS_TRIED)))
        model.expire()  # an edit through `.data` leaves no trace, so trust nothing that was cached
    numbers = range(task.evaluation_size(episodes) * samples)
    return Evaluation(play(agent, task, evaluation_starts(task, seed, numbers, samples), greedy), task.left_out)


def _narrowed(agent: Any, top_k: int, top_p: float) -> Player:
    if not (hasattr(agent, "mode_for") and agent.mode_for().writes):
        raise ValueError("top_k and top_p narrow the tokens of a written reply. Use mode='direct' or 'reason'.")
    agent = copy(agent)
    agent.narrowing = {"top_k": top_k, "top_p": top_p}
    return agent


def check_agent_suits_task(agent: Any, task: Task, first_episodes: list[Episode]) -> None:
    """Refuse a language agent in the wrong mode, or whose context holds none of these episodes' first prompts."""
    agent.check_mode(task)
    agent.warn_of_ignored_settings(task)
    if isinstance(task, PromptTask):
        _check_longest_prompts(agent, task)
    for episode in first_episodes:
        try:
            agent.prompt(task, Game(task, episode).episode)
            return
        except PromptTooLong:
            if episode is first_episodes[-1]:
                raise


def _check_longest_prompts(agent: Any, task: PromptTask) -> None:
    """Tokenising a whole table would be slow, so only the rows that have enough characters to matter are tried."""
    room = agent.model.context - agent.token_limit(task) - len(task.system_prompt + task.tools_json) - TEMPLATE_TOKENS
    for where, observation in islice(task.openings_longer_than(room // MOST_TOKENS_A_CHARACTER), LONGEST_TRIED):
        try:
            agent.prompt(task, Episode(0, observation=observation))
        except PromptTooLong as error:
            raise PromptTooLong(f"{where}: {error}") from None


def baseline_returns(task: Task, episodes: int, seed: int) -> dict[str, float]:
    """The mean returns that a curve is judged against: exact where the task can work them out, else played."""
    action_count = len(task.actions)

    def score(player: Player, probabilities: Any, episodes: int) -> float:
        exact = task.exact_scores(lambda observations: np.tile(probabilities, (len(observations), 1)))
        if "exact_sampled_return" in exact:
            return exact["exact_sampled_return"]
        return evaluate(player, task, episodes, seed).mean_return

    def constant_score(action: int, episodes: int) -> float:
        return score(ConstantAgent(task.action_of(task.actions[action])), np.eye(action_count)[action], episodes)

    scores = {}
    first_observation = Game(task, evaluation_starts(task, seed, [0])[0]).episode.observation
    open_actions = task.choices(first_observation)
    if open_actions:
        scores["random"] = score(RandomAgent(), np.ones(action_count) / max(action_count, 1), episodes)
    if action_count and open_actions is task.actions:
        best = max(range(action_count), key=lambda action: constant_score(action, min(episodes, SHORTLIST)))
        scores[f"always {task.actions[best]}"] = constant_score(best, episodes)
    for name, expert in task.experts().items():
        scores[name] = evaluate(expert, task, episodes, seed).mean_return
    if (optimum := task.best_return()) is not None:
        _, highest_return = task.limits_of_return() or NO_LIMITS
        scores["optimum"] = min(optimum, highest_return)  # as when CartPole has a lower max_steps
    return scores
