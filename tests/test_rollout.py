import math

import gymnasium
import pytest
from helpers import Lamp
from hypothesis import given
from hypothesis import strategies as st

import llmrl_nb as rl
from llmrl_nb.episodes import Turn
from llmrl_nb.rollout import Game, evaluation_starts, play, play_horizon, starts
from llmrl_nb.tasks.players import ConstantAgent, RandomAgent


class Stalling:
    """Four invalid replies for each valid one, so that it never forfeits by five in a row."""

    def act(self, task, episodes, greedy=False):
        return [Turn(e.observation, 1 if len(e.turns) % 5 == 4 else None) for e in episodes]


def actions(episodes):
    return [[turn.action for turn in episode.turns] for episode in episodes]


@pytest.mark.parametrize("mode", ["choose", "direct"])
def test_episodes_do_not_depend_on_how_many_are_played_at_once(tiny, mode):
    agent, task = rl.Agent(tiny, mode), rl.make_task("cartpole")
    one, many = (play(agent, task, starts(0, range(6)), envs=envs) for envs in (1, 6))
    assert [[t.reply_ids for t in e.turns] for e in one] == [[t.reply_ids for t in e.turns] for e in many]


def test_seed_and_actions_replay_in_gymnasium_and_returns_are_its_own():
    for episode in rl.evaluate(RandomAgent(), rl.make_task("cartpole"), 5).episodes:
        env = gymnasium.make("CartPole-v1")
        env.reset(seed=episode.seed)
        steps = [env.step(turn.action) for turn in episode.turns]
        assert episode.total_reward == sum(step[1] for step in steps)
        assert (steps[-1][0] == episode.observation).all() and steps[-1][2]
        assert episode.learning_rewards == [0] * (len(steps) - 1) + [-1]


def test_a_group_shares_its_start_and_not_its_actions():
    episodes = play(RandomAgent(), rl.make_task("cartpole"), starts(0, range(8), group_size=4))
    assert len({tuple(e.turns[0].observation) for e in episodes[:4]}) == 1
    assert len({tuple(e.turns[0].observation) for e in episodes}) == 2
    assert len(set(map(tuple, actions(episodes)))) == 8


@given(st.integers(0, 10**6), st.integers(0, 10**6))
def test_evaluation_seeds_are_never_training_seeds(a, b):
    assert {episode.seed % 2 for episode in starts(a, range(50))} == {0}
    assert {episode.seed % 2 for episode in evaluation_starts(Lamp(), b, range(50))} == {1}


def test_a_time_limit_truncates():
    episode = rl.evaluate(ConstantAgent(0), rl.make_task("cartpole", max_steps=3), 1).episodes[0]
    assert (episode.truncated, episode.terminated, episode.learning_rewards) == (True, False, [0, 0, 0])


def test_stalling_uses_up_steps_and_pays_no_better_than_losing():
    assert rl.evaluate(Stalling(), rl.make_task("blackjack"), 200).mean_return == -1
    assert rl.evaluate(Stalling(), rl.make_task("blackjack", max_steps=3), 20).mean_return == -1
    episode = rl.evaluate(Stalling(), rl.make_task("cartpole", max_steps=10), 1).episodes[0]
    assert (len(episode.turns), episode.total_reward) == (10, 2)


def test_horizons_join_up_into_the_whole_episodes():
    task, pieces = rl.make_task("cartpole"), {}
    games = [Game(task, episode) for episode in starts(0, range(3))]
    for _ in range(12):
        _, batch = play_horizon(RandomAgent(), task, games, 7, seed=0, stride=3)
        assert sum(len(piece.turns) for piece in batch) == 21
        for piece in batch:
            pieces.setdefault(piece.number, []).extend(turn.action for turn in piece.turns)
    assert [pieces[n] for n in range(3)] == actions(play(RandomAgent(), task, starts(0, range(3))))


@pytest.mark.parametrize("pay", [math.nan, math.inf])
def test_a_non_finite_reward_is_named(pay):
    with pytest.raises(ValueError, match=r"Lamp gave a non-finite reward.*seed"):
        rl.evaluate(RandomAgent(), Lamp(pay=pay))
