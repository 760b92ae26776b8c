import numpy as np
import pytest
import torch
from helpers import TEMPLATE, Lamp, build_model, disturb, weights

import llmrl_nb as rl
from llmrl_nb.episodes import Episode, Turn


class LampWithGoal(Lamp):
    system_prompt = "stop"

    def goal(self, observation):
        return "go"


def long_episode(turns):
    return Episode(0, turns=[Turn(1, 0, reply=" left")] * (turns - 1) + [Turn(2, 1, reply=" right")], observation=0)


@pytest.mark.parametrize("layout", ["chat", "transcript"])
def test_history_shows_the_last_turns(tiny, layout):
    text = rl.Agent(tiny, history=2, layout=layout).prompt(LampWithGoal(), long_episode(9)).text
    assert [text.count(word) for word in ("blue", "green", "red")] == [1, 1, 1]
    assert text.index("blue") < text.index("Action: left") < text.index("green") < text.index("Action: right")


@pytest.mark.parametrize("mode", ["choose", "direct", "reason"])
def test_too_much_history_drops_old_turns_and_keeps_the_system_prompt_and_goal(tiny, mode):
    agent = rl.Agent(tiny, mode, history=500)
    prompt = agent.prompt(LampWithGoal(), long_episode(120))
    assert prompt.text.startswith("<system> stop go")
    assert "green" in prompt.text
    assert 190 < len(prompt.ids) < 256


def test_a_prompt_beyond_the_context_is_refused_before_any_file(tiny, tmp_path):
    with pytest.raises(ValueError, match=r"context.*Shorten"):
        rl.train(rl.Agent(tiny), Lamp(system_prompt="go " * 300), rl.PPO(), 1, run_dir="run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("refusal", ["{{ raise_exception('no system role') }}", "{% set messages = messages[1:] %}"])
def test_a_template_without_a_system_role_still_gets_the_system_prompt(tmp_path, refusal):
    folder = build_model(
        tmp_path, template="{% if messages[0].role == 'system' %}" + refusal + "{% endif %}" + TEMPLATE
    )
    assert rl.Agent(folder).prompt(LampWithGoal(), Episode(0, observation=0)).text.startswith("<user> stop go")


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("It is red. Action: right", 1),
        ("Action: left? No. **action:** RIGHT.", 1),
        ("right", None),
        ("Action:", None),
        ("Action: left right", None),
    ],
)
def test_reason_mode_reads_what_follows_the_last_marker(tiny, reply, action):
    assert rl.Agent(tiny, "reason").parse(Lamp(), reply) == action


@pytest.mark.parametrize("mode", ["direct", "reason"])
def test_invalid_replies_are_counted_penalised_kept_and_lose_the_hand(tiny, mode):
    result = rl.evaluate(rl.Agent(tiny, mode, max_new_tokens=6), rl.make_task("blackjack"), 5)
    assert (result.invalid_rate, result.mean_return, result.success_rate) == (1, -1, 0)
    for episode in result.episodes:
        assert [turn.penalty for turn in episode.turns] == [1] * 5
        assert len({turn.observation for turn in episode.turns}) == 1
        assert any(turn.reply for turn in episode.turns)


def test_the_seed_alone_sets_the_adapter_and_agents_do_not_disturb_each_other(tiny):
    task, state = Lamp(), torch.get_rng_state()
    first = rl.Agent(tiny, seed=1)
    assert torch.equal(torch.get_rng_state(), state)
    start, odds = weights(first), first.action_probabilities(task, [0, 1])
    trained = disturb(first).action_probabilities(task, [0, 1])
    again = rl.Agent(first.model, seed=1)  # as when a cell is run twice
    assert torch.equal(weights(again), start)
    assert not torch.equal(weights(rl.Agent(tiny, seed=2)), start)
    np.testing.assert_array_equal(again.action_probabilities(task, [0, 1]), odds)
    np.testing.assert_array_equal(first.action_probabilities(task, [0, 1]), trained)
    assert not np.allclose(trained, odds)


def test_choose_samples_from_the_softmax_of_summed_log_probs(tiny):
    task, agent = Lamp(actions=("go left", "right")), rl.Agent(tiny, temperature=4.0)
    turns = [episode.turns[0] for episode in rl.evaluate(agent, task, 2000).episodes if episode.turns[0].observation]
    scores = torch.stack([part.sum() for part in tiny.log_probs([turns[0].prompt_ids] * 2, turns[0].candidates)])
    odds = (scores / 4).softmax(0).numpy()
    np.testing.assert_allclose(agent.action_probabilities(task, [1])[0], odds, atol=1e-5)
    assert np.mean([turn.action for turn in turns]) == pytest.approx(odds[1], abs=0.05)
    assert {e.turns[0].action for e in rl.evaluate(agent, task, 50, greedy=True).episodes} == {odds.argmax()}


def test_bad_modes(tiny):
    with pytest.raises(ValueError, match="Did you mean 'reason'"):
        rl.Agent(tiny, mode="reasoning")
    with pytest.raises(ValueError, match="Make the agent with one of direct"):
        rl.evaluate(rl.Agent(tiny), Lamp(modes=("direct",)))
    with pytest.raises(ValueError, match="needs mode='choose'"):
        rl.Agent(tiny, "direct").action_probabilities(Lamp(), [0])


def test_a_limit_that_is_given_to_reply_wins_over_the_agents(tiny):
    agent = rl.Agent(tiny, "write", max_new_tokens=2)
    agent.model.stop_tokens = []
    assert [len(agent.reply("go", **limit).split()) for limit in ({"reply_tokens": 5}, {})] == [5, 2]
