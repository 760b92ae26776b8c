"""The names for a training loop of one's own."""

import pytest
import torch
from helpers import Lamp, disturb, weights

import llmrl_nb as rl


def reinforce_loss(agent, episodes):
    turns = [turn for episode in episodes for turn in episode.turns]
    advantages = torch.tensor([turn.reward - 0.5 for turn in turns])
    return -(agent.score(turns).log_probs * advantages).mean()


def train(agent, loss_function=reinforce_loss, stop_at=None):
    task = Lamp(rule="constant")
    optimiser = rl.Optimiser(agent, lr=1e-2)
    with rl.RunWriter(agent, task, rl.REINFORCE(), 10, run_dir="run", code=[loss_function], progress=False) as writer:
        for update in writer.updates():
            if update == stop_at:
                raise KeyboardInterrupt
            episodes = rl.play(agent, task, 16, first=16 * update)
            loss = loss_function(agent, episodes)
            loss.backward()
            optimiser.step()
            writer.record(episodes, loss=loss.item())
    return writer.run


def test_your_own_loop_learns_and_its_folder_loads_as_any_other(tiny):
    agent = rl.Agent(tiny)
    with pytest.raises(KeyboardInterrupt):
        train(agent, stop_at=3)
    assert torch.equal(weights(agent), weights(rl.Agent(tiny)))
    run = train(agent)
    assert run.summary["after"]["mean_return"] > max(0.9, run.summary["before"]["mean_return"])
    assert run.metrics["env_steps"].tolist() == list(range(16, 161, 16)) and run.metrics["loss"].notna().all()
    assert torch.equal(weights(run.load_agent()), weights(agent))
    again = rl.Agent(tiny)
    assert train(again, stop_at=0).summary == run.summary and torch.equal(weights(again), weights(agent))
    with pytest.raises(ValueError, match="the loop"):
        train(rl.Agent(tiny), lambda agent, episodes: -reinforce_loss(agent, episodes))


def test_a_loop_that_is_left_early_keeps_what_it_learned(tiny):
    agent = rl.Agent(tiny)
    with rl.RunWriter(agent, Lamp(), rl.REINFORCE(), 10, eval_episodes=4, progress=False) as writer:
        for update in writer.updates():
            disturb(agent)
            writer.record()
            if update == 2:
                break
    assert writer.run.summary["updates"] == 3
    assert torch.equal(weights(writer.run.load_agent()), weights(agent))


def test_a_recorded_reply_is_scored_under_another_agent_or_prompt(tiny):
    agent, other = rl.Agent(tiny, "direct"), disturb(rl.Agent(tiny, "direct"))
    turn = rl.play(agent, Lamp(), 1)[0].turns[0]
    assert agent.log_probs([turn])[0].tolist() == pytest.approx(turn.log_probs, abs=1e-5)
    prompt = turn.prompt + " green"
    expected = other.model.log_probs([tiny.tokenizer.encode(prompt)], [turn.reply_ids])[0]
    assert other.log_probs([turn], [prompt])[0].tolist() == pytest.approx(expected.tolist(), abs=1e-5)
    turn.prompt_ids = turn.prompt_ids[::-1]
    with pytest.raises(ValueError, match="another tokenizer"):
        other.log_probs([turn])
