"""Credit against cases worked on paper, and losses against TRL."""

import numpy as np
import pytest
import torch
from helpers import Lamp, disturb
from hypothesis import given
from hypothesis import strategies as st

import llmrl_nb as rl
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning import credit
from llmrl_nb.learning.collect import Collector
from llmrl_nb.learning.curriculum import Stages
from llmrl_nb.learning.ranks import Ranks
from llmrl_nb.learning.update import Learner
from llmrl_nb.rollout import play, starts

NUMBERS = st.floats(-5, 5)


def episode(rewards, values=None, **fields):
    values = values or [0] * len(rewards)
    return Episode(0, turns=[Turn(0, 0, reward=r, value=v) for r, v in zip(rewards, values, strict=True)], **fields)


def test_returns_carry_either_sign_back():
    assert credit.returns([1, 0, -2], 0.5).tolist() == [0.5, -1, -2]


def test_gae_on_paper():
    # Surprises: 0 + 0.9 * 0.6 - 0.5 = 0.04, and 1 + 0.9 * last - 0.6 = 0.4 or 2.2. They add up at 0.9 * 0.5.
    assert credit.gae([0, 1], [0.5, 0.6], 0, 0.9, 0.5) == pytest.approx([0.22, 0.4])
    assert credit.gae([0, 1], [0.5, 0.6], 2, 0.9, 0.5) == pytest.approx([1.03, 2.2])


@given(st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1, max_size=9), st.floats(0, 1))
def test_gae_with_lambda_1_is_the_return_less_the_value(steps, gamma):
    rewards, values = zip(*steps, strict=True)
    expected = [sum(gamma**k * r for k, r in enumerate(rewards[t:])) - values[t] for t in range(len(steps))]
    assert credit.gae(rewards, values, 0, gamma, 1) == pytest.approx(expected, abs=1e-9)


def test_ppo_bootstraps_at_a_time_limit_and_not_at_the_end():
    over, cut = (episode([0, 1], [0.5, 0.6], last_value=2, **{flag: True}) for flag in ("terminated", "truncated"))
    assert rl.PPO(gamma=0.9, lam=0.5).credit([over, cut]).targets == pytest.approx([0.72, 1, 1.53, 2.8])


@pytest.mark.parametrize("horizon", [None, 2])
def test_the_collector_values_the_state_where_play_stopped(tiny, horizon):
    agent, task = disturb(rl.Agent(tiny)), Lamp(delay=9, max_steps=3)
    batch, _ = Collector(agent, Stages(task), rl.PPO(episodes=2, horizon=horizon), 0, Ranks(tiny.device)).collect(0)
    assert [e.last_value for e in batch] == pytest.approx([batch[0].turns[1].value] * 2)  # the lamp stays green
    assert batch[0].last_value != 0


def test_reinforce_on_paper():
    # Returns 1, 2 and 0: mean 1, standard deviation 1.
    assert rl.REINFORCE(gamma=0.5).credit([episode([0, 2]), episode([0])]).advantages == pytest.approx([0, 1, -1], 1e-3)


def test_grpo_on_paper():
    group = [episode([1, 1]), episode([0]), episode([1])]  # totals 2, 0, 1; returns by step 2, 1, 0, 1
    tied = [episode([0.1], group=1) for _ in range(3)]
    per_episode, per_step = (rl.GRPO(gamma=1, per=per).credit(group + tied).advantages for per in ("episode", "step"))
    assert per_episode == pytest.approx([1, 1, -1, 0, 0, 0, 0], 1e-3)
    assert per_step == pytest.approx(np.array([1, 0, -1, 0, 0, 0, 0]) / (2 / 3) ** 0.5, 1e-3)


def test_a_penalty_stays_on_its_own_turn(tiny):
    agent = rl.Agent(tiny)
    episodes = play(agent, Lamp(delay=2, pay=0), starts(0, range(1)))
    episodes[0].turns[1].penalty = 0.5
    samples, _ = Learner(agent, rl.REINFORCE()).give_credit(episodes, [[]] * 3)
    assert [sample.advantages for sample in samples] == [[0], [-0.5], [0]]


def test_grpo_loss_and_advantages_match_trl(tiny, tmp_path):
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    agent = rl.Agent(tiny, "reason", max_new_tokens=6, temperature=0.8, lora_rank=0)
    episodes = play(agent, Lamp(max_invalid=1), starts(0, range(8), group_size=4))
    turns, rewards = [e.turns[0] for e in episodes], [0.0, 1.0, 3.0, 1.0, 2.0, 2.0, -1.0, 0.5]
    for turn, reward in zip(turns, rewards, strict=True):
        turn.reward, turn.penalty = reward, 0.0
    algorithm = rl.GRPO(group_size=4, kl=0.3, entropy=0)
    learner, advantages = Learner(agent, algorithm), algorithm.credit(episodes).advantages
    disturb(agent, 0.02)  # so that the ratio, the clip and the KL all matter
    reference = learner.reference_log_probs(turns)
    actor, _, sums = learner.losses(learner.give_credit(episodes, reference)[0], [p for own in reference for p in own])
    assert 0 < sums[4] < sum(len(turn.reply_ids) for turn in turns)  # some tokens are clipped, and some are not

    options = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "disable_dropout": True}
    options |= {"num_generations": 4, "per_device_train_batch_size": 8, "max_completion_length": 3, "report_to": "none"}
    trainer = GRPOTrainer(
        agent.model.network,
        reward_funcs=lambda completions, **_: rewards,
        args=GRPOConfig(tmp_path, beta=0.3, temperature=0.8, **options),
        train_dataset=Dataset.from_dict({"prompt": ["red", "blue"]}),
        processing_class=type(tiny.tokenizer).from_pretrained(tiny.name, pad_token="<unk>"),
    )
    trainer.model.train()
    trainer.current_gradient_accumulation_steps = 1
    theirs = trainer._generate_and_score_completions([{"prompt": "red"}] * 4 + [{"prompt": "blue"}] * 4)["advantages"]
    assert advantages == pytest.approx(theirs.tolist(), abs=1e-5)

    def padded(rows):
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)

    prompts, mask = padded(t.prompt_ids for t in turns), padded([1] * len(t.reply_ids) for t in turns)
    old = padded(turn.log_probs for turn in turns)
    inputs = {"prompt_ids": prompts, "prompt_mask": torch.ones_like(prompts), "completion_mask": mask}
    inputs |= {"completion_ids": padded(t.reply_ids for t in turns), "advantages": theirs}
    inputs |= {"old_per_token_logps": old, "ref_per_token_logps": old, "num_items_in_batch": mask.sum()}
    trainer.model.eval()
    expected = trainer._compute_loss(trainer.model, inputs)
    assert (actor / mask.sum()).item() == pytest.approx(expected.item(), abs=1e-4)
    weight = agent.parameters()[3]
    gradients = [torch.autograd.grad(loss, weight)[0] for loss in (actor / mask.sum(), expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rl.GRPO(group_size=1), "group of one"),
        (lambda: rl.GRPO(group_size=4, episodes=6), "multiple of group_size"),
        (lambda: rl.GRPO(per="steps"), "Did you mean 'step'"),
        (lambda: rl.PPO(gama=0.9), "Did you mean 'gamma'"),
        (lambda: rl.PPO(gamma=1.5), "at most 1"),
        (lambda: rl.PPO(lr=float("nan")), "lr must be a finite number"),
        (lambda: rl.PPO(epochs=None), "epochs must be"),
        (lambda: rl.REINFORCE(kl_target=0.1), "Set both"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make()
