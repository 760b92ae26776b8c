import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import llmrl_nb as rl
from llmrl_nb.evaluation.playing import baseline_returns
from llmrl_nb.tasks import blackjack_solver as solver
from llmrl_nb.tasks.blackjack import Blackjack


def sticking_from(hard, soft):
    return np.eye(2)[[int(total < (soft if ace else hard)) for total, _, ace in solver.STATES]]


def test_the_solver_gives_the_reference_scores():
    assert solver.expected_return(solver.optimal_policy()) == pytest.approx(-0.0431, abs=5e-5)
    assert solver.expected_return(sticking_from(0, 0)) == pytest.approx(-0.1829, abs=5e-5)
    assert solver.expected_return(np.full((280, 2), 0.5)) == pytest.approx(-0.3942, abs=5e-5)
    best = max(solver.expected_return(sticking_from(hard, soft)) for hard in range(12, 18) for soft in range(16, 21))
    assert best == pytest.approx(-0.0606, abs=5e-5)


@pytest.mark.parametrize("name", ["optimal", "mixed"])
def test_the_solver_agrees_with_gymnasiums_own_play(name):
    rng, env = np.random.default_rng(0), gymnasium.make("Blackjack-v1").unwrapped
    policy = solver.optimal_policy() if name == "optimal" else rng.dirichlet([1, 1], len(solver.STATES))
    env.reset(seed=0)
    rewards = []
    for _ in range(50_000):
        state, done = env.reset()[0], False
        while not done:
            state, reward, done, _, _ = env.step(int(rng.random() < policy[solver.INDEX[state], 1]))
        rewards.append(reward)
    assert abs(np.mean(rewards) - solver.expected_return(policy)) < 3 * np.std(rewards) / len(rewards) ** 0.5


def test_the_solver_refuses_what_is_not_a_policy():
    with pytest.raises(ValueError, match="sums to 1"):
        solver.expected_return(np.ones((280, 2)))


def test_blackjack_by_other_rules_is_not_judged_by_the_solver():
    class Reworded(Blackjack):
        def describe(self, observation):
            return str(observation)

    class AlwaysPays(Blackjack):
        def make_env(self, render_mode=None):
            return gymnasium.wrappers.TransformReward(super().make_env(), lambda reward: 5.0)

    assert baseline_returns(Reworded(), 20, seed=0) == baseline_returns(Blackjack(), 20, seed=0)
    baselines = baseline_returns(AlwaysPays(), 20, seed=0)
    assert "optimum" not in baselines
    assert baselines["random"] >= 5
    assert baseline_returns(AlwaysPays(optimum=30), 20, seed=0)["optimum"] == 30


def test_every_blackjack_state_has_its_own_words_and_none_advises():
    task = rl.make_task("blackjack")
    texts = {task.describe(state) for state in solver.STATES}
    assert len(texts) == 280
    assert not any(action in text for text in {*texts, task.system_prompt} for action in task.actions)


@given(
    st.lists(st.floats(0.001, 3), min_size=4, max_size=4), st.lists(st.sampled_from([-1, 1]), min_size=4, max_size=4)
)
def test_cartpoles_words_mirror_with_the_state(sizes, signs):
    task, state = rl.make_task("cartpole"), np.multiply(sizes, signs) + 1e-7
    mirrored = task.describe(state).replace("left", "#").replace("right", "left").replace("#", "right")
    assert task.describe(-state) == mirrored


def test_cartpole_in_numbers():
    assert (
        rl.make_task("cartpole", wording="numbers")
        .describe([0.1, -2, 0.03333, 4])
        .endswith("0.100, -2.000, 0.033, 4.000")
    )


@pytest.mark.parametrize("reply", ["right", " RIGHT", "Right.", "**RIGHT**", "Action: right\n", "'right'"])
def test_a_reply_that_is_an_action(reply):
    assert rl.make_task("cartpole").parse(reply) == 1


@pytest.mark.parametrize("reply", ["", ".", "left or right", "not right", "upright", "1", "The pole leans right"])
def test_nothing_else_becomes_one(reply):
    assert rl.make_task("cartpole").parse(reply) is None


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("blakjack", {}, "Did you mean 'blackjack'"),
        ("CartPole-v1", {}, "Did you mean 'cartpole'"),
        ("cartpole", {"wordng": "words"}, "Did you mean 'wording'"),
        ("cartpole", {"wording": "number"}, "Did you mean 'numbers'"),
        ("cartpole", {"max_steps": 0}, "max_steps must be"),
    ],
)
def test_bad_names(name, options, message):
    with pytest.raises(ValueError, match=message):
        rl.make_task(name, **options)


def test_tasks_and_runs_need_no_torch():
    code = "import sys, llmrl_nb as rl; rl.make_task('blackjack'); rl.load_run, rl.plot, rl.watch, rl.compare"
    assert (
        subprocess.run([sys.executable, "-c", code + "; sys.exit('torch' in sys.modules)"], check=False).returncode == 0
    )
