"""The LlamaGym adaptor, used as LlamaGym's own examples use it."""

import random

import pytest
import torch
from helpers import LampEnv, build_model, disturb
from peft import IA3Config, LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from llmrl_nb.llamagym import Agent


class LampAgent(Agent):
    def get_system_prompt(self):
        return "go"

    def format_observation(self, observation):
        return ("red", "blue", "green")[observation]

    def extract_action(self, response):
        return ["left", "right"].index(response.removeprefix("Action:").strip())


class OnePrompt(Agent):
    format_prompt, extract_action = LampAgent.format_observation, LampAgent.extract_action


def build(folder, kind=LampAgent, lora=True, generate=None, **config):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(folder)
    model = get_peft_model(model, LoraConfig(target_modules="all-linear", lora_dropout=0.5)) if lora else model
    return kind(model, AutoTokenizer.from_pretrained(folder), "cpu", generate or {"generate/max_new_tokens": 2}, config)


def loop(agent, episodes, delay=0, train=True):
    env, total, statistics = LampEnv("match", delay, 1.0), 0, {}
    for seed in episodes:
        (observation, _), done = env.reset(seed=seed), False
        while not done:
            observation, reward, done, _, _ = env.step(agent.act(observation))
            agent.assign_reward(reward)
        total += sum(agent.current_episode_rewards)
        statistics = agent.terminate_episode(train) or statistics
    return total / len(episodes), statistics


def flat(agent):
    return torch.cat([weight.detach().flatten() for weight in agent.model.parameters()])


@pytest.mark.parametrize("kind", [LampAgent, OnePrompt])
def test_a_ported_loop_learns(tiny, kind):
    agent, rng = (
        build(tiny.name, kind, batch_size=32, learning_rate=3e-4),
        random.Random(0),
    )
    agent.warm_start([(rng.randrange(2), rng.choice(["left", "right"])) for _ in range(480)])
    before, _ = loop(agent, range(100), train=False)
    _, statistics = loop(agent, range(100, 1100))
    agent.greedy = True
    assert before < 0.7 < loop(agent, range(100), train=False)[0] == 1
    assert 0.5 < statistics["ppo/mean_scores"] <= 1


@pytest.mark.parametrize("lora", [True, False])
def test_the_users_own_model_is_trained_on_the_ids_that_were_sampled(tiny, lora):
    agent = build(tiny.name, lora=lora, batch_size=8, init_kl_coef=0.2, target=6)
    start = flat(agent)
    _, statistics = loop(agent, range(3), delay=2)
    assert statistics["approx_kl"] < 1e-8
    assert not torch.equal(start, flat(agent))
    assert len(agent.current_batch["queries"]) == 1
    assert agent.current_episode_messages == [{"role": "system", "content": "go"}]


def test_dense_rewards_get_a_return_and_a_failed_parse_keeps_its_reply(tiny):
    agent = build(tiny.name, gamma=0.5)
    agent.extract_action = lambda _: 1 / 0
    for reward in (1, -2, 4):
        assert agent.act(0) is None
        agent.assign_reward(reward)
    assert [message["role"] for message in agent.current_episode_messages] == ["system", *["user", "assistant"] * 3]
    assert agent.terminate_episode() == {}
    assert agent.current_batch["rewards"] == [1, 0, 4]


def test_a_queued_reply_keeps_the_odds_that_it_was_sampled_with(tiny):
    def kl_of_a_late_update(as_given):
        agent = build(tiny.name, batch_size=99, learning_rate=1e-2, max_kl=None)
        loop(agent, range(8))
        queries, responses, _ = agent.current_batch.values()
        agent.train_batch(queries, responses, range(8))
        return agent.train_batch(queries, list(map(as_given, responses)), range(8))["approx_kl"]

    assert kl_of_a_late_update(torch.Tensor.tolist) < 1e-8 < kl_of_a_late_update(lambda response: response)


def test_a_loaded_agent_carries_on_as_the_saved_one_would(tiny):
    first, second = (build(tiny.name, batch_size=8, init_kl_coef=0.1) for _ in range(2))
    loop(first, range(11))
    first.save("saved"), first.save("saved")
    second.load("saved")
    assert loop(first, range(11, 30))[0] == loop(second, range(11, 30))[0]
    torch.testing.assert_close(flat(first), flat(second), atol=2e-3, rtol=0)
    with pytest.raises(FileNotFoundError, match="no saved agent"):
        second.load("elsewhere")


def test_any_template_and_an_episode_longer_than_the_context(tmp_path):
    template = "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no') }}{% endif %}"
    agent = build(build_model(tmp_path, template=template + "<user> {{ m.content }} {% endfor %}<assistant> "))
    loop(agent, [0], delay=70, train=False)
    agent.act(0), agent.assign_reward(1), agent.terminate_episode()
    assert agent.tokenizer.decode(agent.current_batch["queries"][0]) == "<user> go red <assistant>"


def test_old_keys_are_honoured_or_named(tiny):
    with pytest.warns(UserWarning) as caught:
        agent = build(tiny.name, generate={"top_p": 0.6, "top_k": 0, "temperature": 0.5}, target_kl=1, cliprange=0.1)
    assert [str(each.message).split("=")[0] for each in caught] == ["top_p", "target_kl"]
    assert "use max_kl" in str(caught[1].message)
    assert agent.ppo_trainer.algorithm.clip == 0.1


def test_calls_out_of_order(tiny):
    agent = build(tiny.name)
    with pytest.raises(RuntimeError, match="Call act first"):
        agent.assign_reward(1)
    agent.act(0)
    for call in (lambda: agent.act(0), agent.terminate_episode):
        with pytest.raises(RuntimeError, match="assign_reward"):
            call()
    agent.assign_reward(1)
    agent.terminate_episode()
    assert agent.current_batch["rewards"] == [1]
    with pytest.raises(TypeError, match="extract_action, get_system_prompt, format_observation"):
        build(tiny.name, Agent)
    with pytest.raises(TypeError, match="plain transformers or peft"):
        LampAgent(torch.nn.Linear(1, 1), agent.tokenizer, "cpu")


def test_an_update_is_not_held_back_for_what_earlier_ones_moved(tiny):
    agent = build(tiny.name, batch_size=8, learning_rate=0)
    for observation in [0, 1] * 4:
        agent.act(observation)
        agent.assign_reward(observation)
    disturb(agent._policy, 0.5)
    assert agent.terminate_episode()["update_kept"] == 1


def test_an_edited_temperature_is_also_the_one_that_is_trained(tiny):
    agent = build(tiny.name, batch_size=8, learning_rate=0)
    agent.generate_config_dict["temperature"] = 0.3
    assert loop(agent, range(8))[1]["approx_kl"] < 1e-8


def test_a_reply_with_the_adapter_off_is_the_base_models(tiny):
    agent = build(tiny.name, generate={"max_new_tokens": 6})
    agent.greedy = True
    messages = [{"role": "user", "content": "red"}]
    base = agent.llm(messages)
    disturb(agent._policy, 0.5)
    trained = agent.llm(messages)
    with agent.model.disable_adapter():
        assert agent.llm(messages) == base != trained
    assert agent.llm(messages) == trained


@pytest.mark.parametrize("adapter", [LoraConfig(modules_to_save=["lm_head"]), IA3Config()])
def test_other_kinds_of_adapter_are_saved_and_loaded(tiny, adapter):
    def make():
        model = get_peft_model(AutoModelForCausalLM.from_pretrained(tiny.name), adapter)
        return LampAgent(model, AutoTokenizer.from_pretrained(tiny.name), "cpu")

    saved, loaded = make(), make()
    disturb(saved._policy)
    saved.save("agent")
    loaded.load("agent")
    assert torch.equal(flat(saved), flat(loaded))
