"""The estimate's counting. Its clock is replaced, since speed is no matter for a test."""

import pytest

import llmrl_nb as rl
from llmrl_nb.analysis import estimate


def test_it_grows_with_the_work_and_repeated_prompts_are_nearly_free(tiny, monkeypatch):
    monkeypatch.setattr(estimate, "_seconds_a_token", lambda _: 1.0)

    def cost(episodes, updates=10):
        settings = {"updates": updates, "eval_episodes": 0, "warm_start": 0}
        return estimate.estimate(rl.Agent(tiny), rl.make_task("blackjack"), rl.PPO(episodes=episodes), settings)

    assert cost(20, updates=30) == pytest.approx(3 * cost(20))
    assert cost(20) < cost(2000) < 20 * cost(20)


@pytest.mark.parametrize(("rate", "said"), [(1.0, True), (1e-6, False)])
def test_only_a_long_run_is_announced(tiny, monkeypatch, capsys, rate, said):
    monkeypatch.setattr(estimate, "_seconds_a_token", lambda _: rate)
    rl.train(rl.Agent(tiny), rl.make_task("blackjack"), rl.PPO(episodes=32), 1, eval_episodes=2)
    assert ("Rough estimate" in capsys.readouterr().out) == said


def test_each_validation_costs_as_much_as_an_evaluation(tiny, monkeypatch):
    monkeypatch.setattr(estimate, "_seconds_a_token", lambda _: 1.0)

    def cost(**changes):
        settings = {"updates": 10, "eval_episodes": 50, "warm_start": 0} | changes
        return estimate.estimate(rl.Agent(tiny), rl.make_task("blackjack"), rl.PPO(episodes=20), settings)

    one_evaluation = (cost() - cost(eval_episodes=0)) / 2
    assert cost(validate_every=4) - cost() == pytest.approx(3 * one_evaluation)  # after updates 4, 8 and 10
