"""The variants of GRPO, the settings, and algorithms of the user's own."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from helpers import Lamp, disturb, prepared, recipe_of, weights
from hypothesis import given
from hypothesis import strategies as st

import llmrl_nb as rl
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning import credit
from llmrl_nb.learning.batch import Batch
from llmrl_nb.learning.credit import Credit
from llmrl_nb.learning.learner import Learner
from llmrl_nb.model.scoring import Scores
from llmrl_nb.rollout import play, starts

ROWS = [{"prompt": f"with {a} {b}"} for a in range(2, 12) for b in range(2, 12)]
QUIET = {"eval_episodes": 2, "progress": False}
VARIANTS = (rl.DrGRPO, rl.DAPO, rl.GSPO, rl.RLOO)


def episode_of(rewards, task=None):
    return Episode(0, turns=[Turn(None, 0, log_probs=(0.0,), reward=reward) for reward in rewards], task=task)


@pytest.mark.parametrize("mode", ["choose", "direct", pytest.param("reason", marks=pytest.mark.slow)])
@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_learns_to_read_the_lamp(tiny, variant, mode):
    agent = rl.Agent(tiny, mode, max_new_tokens=8, lora_layers=None)
    algorithm = variant(lr=1e-3, episodes=64, entropy=0, max_kl=0.1, minibatches=1)
    run = rl.train(agent, Lamp(), algorithm, 30, warm_start=60, checkpoint_every=99, progress=False)
    assert run.summary["before"]["mean_return"] < 0.7 < 0.9 < run.summary["after"]["mean_return"]


@pytest.mark.parametrize(
    ("name", "kind"), [("Dr. GRPO", rl.DrGRPO), ("dapo", rl.DAPO), ("GSPO", rl.GSPO), ("rloo", rl.RLOO)]
)
def test_a_variant_is_known_by_name_and_takes_the_profiles_settings_for_grpo(name, kind):
    algorithm = recipe_of("02_blackjack", {"algorithm": name}).algorithm
    assert (type(algorithm), algorithm.group_size) == (kind, 4)


@given(st.lists(st.floats(-5, 5), min_size=2, max_size=9))
def test_leaving_one_out_only_rescales_the_group_means_advantages(scores):
    with_own, without = (credit.relative(scores, leave, divide_by_std=False) for leave in (False, True))
    assert without * (len(scores) - 1) / len(scores) == pytest.approx(with_own, abs=1e-9)


@given(st.lists(st.integers(1, 5), min_size=2, max_size=6), st.sampled_from([rl.GRPO, *VARIANTS]), st.integers(0, 99))
def test_the_objectives_of_a_batchs_parts_add_up_to_the_wholes(lengths, kind, seed):
    rng = np.random.default_rng(seed)
    turns = [Turn(None, 0, log_probs=tuple(-rng.random(length)), forced=(1,) * (length > 2)) for length in lengths]
    batch = Batch.of([Episode(0, turns=turns)], rng.normal(size=len(turns)))
    scores = Scores(*(batch.padded(-rng.random(sum(lengths))) for _ in range(3)))
    parts = [
        kind().objective(Scores(*(each[[row]] for each in scores)), batch.take([row])) for row in range(len(turns))
    ]
    assert float(sum(parts)) == pytest.approx(float(kind().objective(scores, batch)), abs=1e-5)


@pytest.mark.parametrize("kind", [rl.PPO, rl.GRPO, rl.DAPO])
@pytest.mark.parametrize("setting", [{"entropy": 0.02}, {"whiten": True}, {"max_kl": 0.03}, {"epochs": 2}], ids=str)
def test_equal_algorithms_get_the_same_defaults(tiny, kind, setting):
    agent, task = rl.Agent(tiny, "write"), rl.PromptTask(ROWS, rewards=[lambda reply: 0.0])
    typed, replaced = kind(**setting), replace(kind(), **setting)
    assert typed == replaced != kind()
    filled_in = typed.with_defaults(agent, task)
    assert filled_in == replaced.with_defaults(agent, task)
    expected = {"lr": 1e-3, "entropy": 0.0, "whiten": False, "max_kl": None} | setting
    assert {name: getattr(filled_in, name) for name in expected} == expected


@pytest.mark.parametrize("epochs", [1, 2])
def test_in_bfloat16_a_policy_that_has_not_moved_is_never_clipped(tiny_folder, epochs):
    agent = disturb(rl.Agent(rl.LanguageModel(tiny_folder(), "cpu", "bfloat16", token_budget=64), "write"))
    task = rl.PromptTask(ROWS, rewards=[lambda reply: len(reply) % 2], reply_tokens=12)
    metrics = Learner(agent, rl.GSPO(epochs=epochs, group_size=4)).update(rl.play(agent, task, group_size=4), 0.0, 0)
    assert (metrics["clip_fraction"], metrics["approx_kl"]) == (0, 0)


def test_one_number_for_each_reply_is_averaged_as_such():
    turns = [Turn(None, 0, log_probs=(-1.0,) * length) for length in (1, 2)]  # as many rows as columns
    batch = Batch.of([Episode(0, turns=turns)], [0.0, 0.0])
    assert float(batch.mean_over_replies(torch.tensor([1.0, 4.0]))) == 2.5
    assert float(batch.mean_over_tokens(torch.tensor([1.0, 4.0]))) == 3


def test_a_setting_by_trls_name_or_with_no_dataclass_is_told_the_fix():
    class Mine(rl.GRPO):
        tau: float = 0.5

    with pytest.raises(ValueError, match="Here that is group_size"):
        rl.GRPO(num_generations=4)
    with pytest.raises(ValueError, match="make Mine a @dataclass"):
        Mine(tau=1.0)


def test_rloo_sums_the_kl_over_a_reply():
    turns = [Turn(None, 0, log_probs=(-1.0,) * length) for length in (1, 3)]
    batch = Batch.of([Episode(0, turns=turns)], [0.0, 0.0])
    batch.reference_log_probs = batch.old_log_probs - batch.mask.float()
    scores = Scores(batch.old_log_probs, batch.credit, batch.credit)
    kl_of_a_token = np.exp(-1) + 1 - 1
    assert float(rl.RLOO(kl=0.5).objective(scores, batch)) == pytest.approx(0.5 * kl_of_a_token * (1 + 3) / 2)


def test_an_objective_of_your_own_is_the_policy_loss_that_is_reported(tiny):
    class Constant(rl.REINFORCE):
        def objective(self, scores, batch):
            return batch.mean_over_tokens(7 + 0 * scores.log_probs)

    assert rl.train(rl.Agent(tiny), Lamp(), Constant(), 1, **QUIET).metrics["policy_loss"][0] == pytest.approx(7)


def test_a_reply_that_no_reward_scores_is_in_no_baseline_loss_or_mean(tiny):
    def first_has_no_score(completions, **others):
        return [None if place % 4 == 0 else -1.0 for place in range(len(completions))]

    agent, task = rl.Agent(tiny, "write"), rl.PromptTask(ROWS, rewards=[first_has_no_score], reply_tokens=3)
    algorithm, start = rl.GRPO(episodes=8, group_size=4), weights(agent)
    assert not algorithm.credit(rl.play(agent, task, 8, group_size=4)).advantages.any()
    with pytest.warns(UserWarning, match="every group tied"):
        row = rl.train(agent, task, algorithm, 1, **QUIET).metrics.iloc[0]
    assert (row["mean_return"], row["unscored"], row["episodes"]) == (-1, 2, 8)
    assert torch.equal(weights(agent), start)


@pytest.mark.parametrize("per", ["episode", "step"])
@pytest.mark.parametrize("outcome", [-1, 1])
def test_a_group_that_tied_in_all_but_length_gets_credit_only_where_time_counts(per, outcome):
    def advantages(task):
        return rl.GRPO(per=per).credit([episode_of([outcome], task), episode_of([0, outcome], task)]).advantages

    for task in (rl.make_task("blackjack"), rl.make_task("gsm8k", problems="practice"), Lamp(time_counts=False)):
        assert not advantages(task).any()
    for task in (rl.make_task("cartpole", signal="step"), Lamp()):
        assert advantages(task)[0] * outcome > 0.5


def test_dapo_draws_new_groups_in_place_of_tied_ones_and_counts_all_that_it_played(tiny):
    learned_from = []

    class Watched(rl.DAPO):
        def credit(self, episodes):
            learned_from.append(episodes)
            return super().credit(episodes)

    run = rl.train(rl.Agent(tiny, temperature=5.0), Lamp(), Watched(episodes=16, group_size=2, redraws=30), 2, **QUIET)
    for episodes in learned_from[:2]:  # the later calls are the replay of the run's witnesses
        assert len(episodes) == 16 and len({episode.seed for episode in episodes}) == 8
        assert all(a.total_reward != b.total_reward for a, b in zip(episodes[::2], episodes[1::2], strict=True))
    assert run.metrics["steps"].min() > 16


@pytest.mark.parametrize("kind", [rl.GRPO, rl.DAPO])
def test_when_every_group_ties_the_user_is_told_and_the_entropy_bonus_still_applies(tiny, kind):
    with pytest.warns(UserWarning, match="In update 1 every group tied"):
        run = rl.train(rl.Agent(tiny), Lamp(pay=0), kind(episodes=16, entropy=1.0, lr=2e-3), 4, **QUIET)
    assert run.metrics["steps"].tolist() == [16 * (1 + kind().redraws)] * 4
    assert run.metrics["entropy"].iloc[-1] > run.metrics["entropy"].iloc[0]


def test_cut_off_replies_are_masked_or_penalised_and_an_invalid_one_keeps_its_penalty(tiny):
    episodes = [episode_of([0]) for _ in range(3)]
    episodes[1].turns[0].cut_off = episodes[2].turns[0].cut_off = True
    episodes[2].turns[0].penalty = 1.0
    masked, penalised = (
        prepared(Learner(rl.Agent(tiny), each), episodes) for each in (rl.DAPO(), rl.GRPO(cut_off_penalty=0.5))
    )
    assert masked.advantages.flatten().tolist() == [0, -1]
    assert penalised.advantages.flatten().tolist() == [0, -0.5, -1.5]


def test_in_bfloat16_the_old_policy_is_the_learners_own_pass(tiny_folder):
    logratios = []

    class Watched(rl.GRPO):
        def loss(self, log_probs, old_log_probs, advantages):
            logratios.append((log_probs - old_log_probs).abs().max().item())
            return super().loss(log_probs, old_log_probs, advantages)

    agent = disturb(rl.Agent(tiny_folder(), "reason", dtype="bfloat16", max_new_tokens=12))
    episodes = play(agent, Lamp(max_invalid=1), starts(0, range(16), group_size=4))
    for episode in episodes:  # far more than rounding, so that the sampler's cannot pass for the learner's
        episode.turns[0].log_probs = tuple(log_prob - 1 for log_prob in episode.turns[0].log_probs)
    Learner(agent, Watched(minibatches=2, whiten=False, max_kl=None)).update(episodes, lr=0.0, seed=0)
    assert logratios[0] == 0 and max(logratios) < 0.3


def test_an_algorithm_of_the_users_own_that_gives_targets_is_bootstrapped(tiny):
    last_values = []

    class OwnCritic(rl.GRPO):
        def credit(self, episodes):
            last_values.extend(episode.last_value for episode in episodes)
            return Credit(*np.ones((2, sum(len(episode.turns) for episode in episodes))))

    run = rl.train(rl.Agent(tiny), Lamp(delay=9, max_steps=2), OwnCritic(episodes=8), 1, **QUIET)
    assert len(last_values) >= 8 and all(last_values) and run.metrics["value_loss"].iloc[0] > 0


def test_max_kl_holds_back_the_policy_and_not_the_value_head(tiny):
    def value_head_after(max_kl):
        agent = rl.Agent(tiny)
        metrics = Learner(agent, rl.PPO(max_kl=max_kl)).update(
            play(agent, Lamp(), starts(0, range(32))), lr=0.05, seed=0
        )
        return agent.model.value_head.linear.weight, metrics.get("update_kept")

    (free, _), (held, kept) = value_head_after(None), value_head_after(1e-4)
    assert kept < 0.1 and torch.equal(held, free)


def test_whitening_is_on_in_training_and_can_be_measured_again(tiny):
    def trained(**settings):
        agent = rl.Agent(tiny)
        rl.train(agent, rl.make_task("cartpole"), rl.GRPO(episodes=8, **settings), 3, **QUIET)
        return weights(agent)

    once = trained()
    assert (once - trained(whiten=False)).norm() > 0.1 * once.norm()
    assert not torch.allclose(once, trained(whiten_every=2), atol=1e-4)
    assert torch.equal(once, trained(whiten_every=3))


def test_refresh_makes_the_present_policy_the_reference(tiny):
    algorithm = rl.REINFORCE(kl=0.1, refresh=2, minibatches=1, lr=3e-3)
    kl = rl.train(rl.Agent(tiny), Lamp(), algorithm, 5, **QUIET).metrics["kl"]
    assert (kl < 1e-8).tolist() == [True, False, True, False, True]


def test_a_class_attribute_sets_an_algorithms_default(tiny):
    class Calm(rl.GRPO):
        entropy = 0.0
        group_size = 2

    @dataclass(kw_only=True)
    class Calmer(Calm):
        bonus: float = 1.0

    assert (Calm().entropy, Calmer().group_size, Calm(entropy=0.02).entropy) == (0, 2, 0.02)
    saved = rl.train(rl.Agent(tiny), Lamp(), Calm(entropy=0.02), 1, **QUIET).config["algorithm"]
    assert (saved["entropy"], saved["group_size"]) == (0.02, 2)


@pytest.mark.parametrize(
    ("make", "ignored"),
    [
        (lambda: rl.REINFORCE(clip=0.1), "clip"),
        (lambda: rl.REINFORCE(max_ratio=3), "max_ratio"),
        (lambda: rl.PPO(token_lam=0.5), "token_lam"),
        (lambda: rl.PPO(per="bandit", lam=0.5), "lam"),
        (lambda: rl.GRPO(whiten=False, whiten_every=2), "whiten_every"),
    ],
)
def test_a_setting_that_an_algorithm_ignores_gets_a_warning(make, ignored):
    with pytest.warns(UserWarning, match=f"{ignored} has no effect"):
        make()


def test_a_setting_that_a_mode_ignores_gets_a_warning_and_a_users_method_may_use_any(tiny):
    with pytest.warns(UserWarning, match="history has no effect"):
        rl.evaluate(rl.Agent(tiny, "direct", history=4), rl.make_task("gsm8k", problems="practice", reply_tokens=2), 1)

    class Clipped(rl.REINFORCE):
        loss = rl.Algorithm.loss

    with warnings.catch_warnings(action="error"):
        assert Clipped(clip=0.1).clip == 0.1


@pytest.mark.parametrize(
    ("method", "wrong", "message"),
    [
        ("loss", lambda self, new, old, advantages: new.mean(), r"Wrong\.loss .* shape \(\d+,\), not the shape \(\)"),
        ("loss", lambda self, new, old, advantages: new[:, None] * old, r"shape \(\d+,\), not the shape \(\d+, \d+\)"),
        ("objective", lambda self, scores, batch: scores.log_probs, r"shape \(\), not the shape \(\d+, 1\)"),
        ("objective", lambda self, scores, batch: None, "not a NoneType"),
        ("credit", lambda self, episodes: [0.0], r"shape \(32,\), not \(1,\)"),
    ],
)
def test_a_result_of_the_wrong_shape_is_an_error_that_gives_both(tiny, method, wrong, message):
    with pytest.raises(ValueError, match=message):
        rl.train(rl.Agent(tiny), Lamp(), type("Wrong", (rl.GRPO,), {method: wrong})(), 1, **QUIET)


def test_words_for_false_are_false(tiny_folder):
    assert rl.PPO(whiten="false").whiten is False
    assert rl.make_task("gsm8k", stepwise="no").settings == rl.make_task("gsm8k").settings | {"stepwise": False}
    assert rl.Agent(tiny_folder(), pretrained="n").settings["pretrained"] is False
    for make in (lambda: rl.DAPO(mask_cut_off="never"), lambda: rl.make_task("gsm8k", calculator="never")):
        with pytest.raises(ValueError, match="True or False"):
            make()


def test_a_weight_edited_through_data_gives_fresh_probabilities(tiny):
    agent = rl.Agent(tiny)
    before = agent.action_probabilities(Lamp(), [0, 1])
    for weight in agent.parameters():
        weight.data += 0.1
    assert not np.allclose(agent.action_probabilities(Lamp(), [0, 1]), before, atol=1e-3)


def test_an_attribute_that_is_assigned_to_an_algorithm_is_the_one_that_trains(tiny):
    scales_used = set()

    class Scaled(rl.REINFORCE):
        scale = 1.0

        def credit(self, episodes):
            scales_used.add(self.scale)
            return [self.scale * turn.reward for episode in episodes for turn in episode.turns]

    algorithm = Scaled(episodes=4)
    algorithm.scale = 0.5
    rl.train(rl.Agent(tiny), Lamp(), algorithm, updates=1, eval_episodes=2, progress=False)
    assert scales_used == {0.5}


def test_an_argument_of_an_algorithms_own_init_is_the_one_that_trains(tiny):
    class Scaled(rl.GRPO):
        def __init__(self, scale=1.0, **settings):
            super().__init__(**settings)
            self.scale = scale

    assert [each.with_defaults(rl.Agent(tiny)).scale for each in (Scaled(-1.0), Scaled(scale=-1.0))] == [-1, -1]


@pytest.mark.parametrize("horizon", [None, 2])
def test_nothing_is_learned_from_what_select_leaves_out(tiny, horizon):
    class Choosy(rl.PPO):
        def select(self, groups):
            return []

    agent = rl.Agent(tiny)
    rl.train(agent, Lamp(), Choosy(episodes=4, horizon=horizon), updates=1, eval_episodes=2, progress=False)
    assert agent.model.weights_digest() == agent.model.fresh_digest


def test_an_action_that_extends_another_can_be_learned(tiny):
    agent, task = rl.Agent(tiny), Lamp(actions=("go", "go left"), rule="always")
    rl.train(agent, task, rl.REINFORCE(episodes=64, lr=1e-2, max_kl=None), updates=12, eval_episodes=2, progress=False)
    assert agent.action_probabilities(task, [0, 1])[:, 1].min() > 0.75
    agent.use_prompt_format(3)  # as an earlier run was trained
    assert agent.action_probabilities(task, [0, 1])[:, 1].max() < 0.5


def test_settings_that_would_train_nothing_say_so(tiny):
    with pytest.raises(ValueError, match="clip every gradient"):
        rl.PPO(max_grad_norm=0)
    task = rl.PromptTask([{"prompt": str(n)} for n in range(2, 22)], rewards=[lambda reply: len(reply)], reply_tokens=1)
    agent = rl.Agent(tiny, "write", instruction="go")
    agent.model.stop_tokens = []
    with pytest.warns(UserWarning, match="instruction has no effect"), pytest.warns(UserWarning, match="none was"):
        rl.train(agent, task, rl.DAPO(episodes=8), updates=1, eval_episodes=2, progress=False)


def test_each_training_gets_an_algorithm_with_a_fresh_state_and_what_follows_from_its_settings(tiny):
    class Tracking(rl.GRPO):
        def __post_init__(self):
            super().__post_init__()
            self.tracker, self.horizon_in_steps, self.scale = object(), 1 / (1 - self.gamma), 1

    algorithm = Tracking(gamma=0.5)
    algorithm.gamma, algorithm.scale = 0.75, 3
    used = algorithm.with_defaults(rl.Agent(tiny))
    assert (used.horizon_in_steps, used.scale) == (4, 3)
    assert used.tracker is not algorithm.tracker
