"""Where two features of a run meet, neither spoils the other's result."""

import json
from pathlib import Path

import pytest
import torch
from helpers import Lamp, disturb, stopping_at, weights

import llmrl_nb as rl

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"eval_episodes": 4, "progress": False}
ROWS = [{"prompt": f"with {a} {b}", "notes": "red"} for a in range(2, 10) for b in range(2, 10)]


def length(reply):
    return len(reply)


def on_table(agent, rewards=(length,), rows=ROWS, test=None, updates=1, **options):
    task = rl.PromptTask(rows, test, rewards=rewards, reply_tokens=2)
    return rl.train(agent, task, rl.GRPO(episodes=4, group_size=2), updates, **QUICK | options)


def on_lamp(agent, algorithm=None, task=None, updates=1, **options):
    return rl.train(agent, task or Lamp(), algorithm or rl.PPO(episodes=8), updates, **QUICK | options)


def test_a_row_that_moves_from_training_to_the_test_set_is_left_out_of_the_score(tiny):
    run = on_table(rl.Agent(tiny, "write"), rows=ROWS[:50], test=ROWS[50:], run_dir="run")
    moved = [row for row in ROWS[40:50] if row in run.load_task().rows("train")]
    run = on_table(rl.Agent(tiny, "write"), rows=ROWS[:40], test=ROWS[40:], run_dir="run", accept_changes=True)
    assert run.summary["after"]["taught_left_out"] == len(moved) > 0
    assert on_table(rl.Agent(tiny, "write"), rows=ROWS[:40], test=ROWS[40:], run_dir="run").summary == run.summary


class Judge:
    def __init__(self, penalty):
        self.penalty, self.calls = penalty, 0

    def __call__(self, reply):
        self.calls += 1
        return -self.penalty * (reply == "never written")


@pytest.mark.parametrize("as_reward", [lambda judge: judge, lambda judge: judge.__call__])
def test_a_counter_in_a_reward_object_hides_no_edit_beside_it(tiny, as_reward):
    for _ in range(2):
        on_table(rl.Agent(tiny, "write"), [as_reward(Judge(0))], run_dir="run")
    with pytest.raises(ValueError, match="penalty has changed"):
        on_table(rl.Agent(tiny, "write"), [as_reward(Judge(9))], run_dir="run")


def test_rewards_of_one_name_and_other_values_get_no_verdict(tiny):
    def scaled(scale):
        return lambda reply: scale * len(reply)

    for scale in (1, 10):
        on_table(rl.Agent(tiny, "write"), [scaled(scale)], run_dir=f"study/{scale}")
    assert "no verdict" in rl.compare("study").verdict


def test_runs_share_an_arm_only_if_their_sources_differ_in_the_seed_alone(tiny):
    for seed, algorithm in enumerate([rl.PPO(episodes=8), rl.PPO(episodes=8), rl.REINFORCE(episodes=8)]):
        source = on_lamp(rl.Agent(tiny, seed=seed), algorithm, seed=seed)
        on_lamp(rl.Agent(tiny), seed=seed, start_from=source.path, run_dir=f"study/{seed}")
    assert rl.compare("study").table["seeds"].tolist() == [2, 1]
    with pytest.raises(FileNotFoundError, match="neither a folder"):
        on_lamp(rl.Agent(tiny), start_from="./no/such/run", run_dir="study/0")


def test_a_constant_named_like_a_seed_does_not_split_an_arm(tiny):
    class Mapped(Lamp):
        def __init__(self):
            super().__init__()
            self.map_seed = 0

    for seed in range(2):
        on_lamp(rl.Agent(tiny), task=Mapped(), seed=seed, run_dir=f"study/{seed}")
    assert rl.compare("study").table["seeds"].tolist() == [2]


def test_runs_that_train_all_weights_are_compared_and_runs_with_alike_paths_are_both_plotted(tiny):
    runs = [on_lamp(rl.Agent(tiny, lora_rank=0), seed=seed, run_dir=f"study/{seed}/a/b/main") for seed in range(2)]
    assert rl.compare("study").table["seeds"].tolist() == [2]
    _, labels = rl.plot(iter(runs)).axes[0].get_legend_handles_labels()
    assert labels[:2] == ["study/0/a/b/main", "study/1/a/b/main"]


def test_a_stop_that_comes_after_the_row_is_written_still_saves_the_weights(tiny):
    class Late(rl.Callback):
        def on_record(self, training):
            training.stop()

    agent = rl.Agent(tiny)
    run = on_lamp(agent, updates=4, callbacks=[Late()])
    assert run.summary["updates"] == 2
    assert torch.equal(weights(run.load_agent()), weights(agent))


class RunningMean(rl.Algorithm):
    mean = 0.0

    def credit(self, episodes):
        rewards = [turn.reward for episode in episodes for turn in episode.turns]
        advantages = [reward - self.mean for reward in rewards]
        self.mean = (self.mean + sum(rewards) / len(rewards)) / 2
        return advantages


class Annealing(rl.Callback):
    def on_start(self, training):
        training.algorithm.lr = 1e-2

    def on_update(self, training):
        training.algorithm.entropy /= 2


def test_a_resumed_run_has_its_algorithms_state(tiny):
    def train(run_dir):
        return on_lamp(rl.Agent(tiny), RunningMean(episodes=8), updates=4, run_dir=run_dir, callbacks=[Annealing()])

    with stopping_at(2), pytest.raises(KeyboardInterrupt):
        train("stopped")
    assert torch.equal(weights(train("stopped").load_agent()), weights(train("unbroken").load_agent()))


def test_an_accepted_change_reaches_the_kl_coefficient_and_the_baselines(tiny):
    first = on_lamp(rl.Agent(tiny), rl.PPO(episodes=8, kl=0.01, kl_target=1), run_dir="run", eval_episodes=20).baselines
    changes = {"updates": 2, "eval_episodes": 20, "run_dir": "run", "extend": True, "accept_changes": True}
    run = on_lamp(rl.Agent(tiny), rl.PPO(episodes=8, kl=5, kl_target=1), Lamp(pay=10.0), **changes)
    assert run.metrics["kl_coefficient"].tolist() == [0.01, 5]
    assert run.baselines["random"] == 10 * first["random"] > 0


def test_an_older_checkpoint_keeps_its_adapted_kl_coefficient(tiny):
    algorithm = rl.PPO(episodes=8, kl=0.01, kl_target=1)
    checkpoint = on_lamp(rl.Agent(tiny), algorithm, run_dir="run").checkpoints[-1]
    state = json.loads((checkpoint / "state.json").read_bytes())
    state.pop("algorithm", None)
    (checkpoint / "state.json").write_text(json.dumps(state | {"kl": 0.5}), encoding="utf-8")
    (checkpoint / "checksums.json").unlink()
    run = on_lamp(rl.Agent(tiny), algorithm, updates=2, run_dir="run", extend=True)
    assert run.metrics["kl_coefficient"].tolist() == [0.01, 0.5]


def test_a_student_that_teaches_itself_has_the_teacher_that_it_began_as(tiny):
    def distil(student, lr=1e-2, hint="notes", **options):
        algorithm = rl.Distill(student, hint=hint, lr=lr, episodes=4)
        return rl.train(student, rl.PromptTask(ROWS, reply_tokens=2), algorithm, 4, **QUICK | options)

    stopped, unbroken = rl.Agent(tiny, "write"), rl.Agent(tiny, "write")
    with stopping_at(2), pytest.raises(KeyboardInterrupt):
        distil(stopped)
    distil(stopped)
    run = distil(unbroken)
    assert torch.equal(weights(stopped), weights(unbroken))
    assert distil(rl.Agent(tiny, "write"), lr=0, hint=None, start_from=run.path).metrics["teacher_kl"].max() < 1e-6


def test_a_callback_has_the_agent_with_its_tasks_framing(tiny):
    limits = []
    on_table(
        rl.Agent(tiny, "write"), callbacks=[lambda training: limits.append(training.agent.framing["reply_tokens"])]
    )
    assert limits == [2]


def test_a_loop_of_ones_own_that_trains_again_keeps_its_earlier_weights_and_its_totals(tiny, capsys):
    def train(pay, **options):
        agent = rl.Agent(tiny)
        with rl.RunWriter(agent, Lamp(pay=pay), rl.PPO(), 2, run_dir="run", **QUICK | options) as writer:
            for update in writer.updates():
                disturb(agent, pay)
                writer.record(update=update)
        return writer.run

    earlier = (train(1.0).checkpoints[-1] / "adapter_model.safetensors").read_bytes()
    assert train(2.0, accept_changes=True).metrics["update"].tolist() == [1, 2]
    assert "only scored again" not in capsys.readouterr().out
    assert earlier in [path.read_bytes() for path in Path("run").rglob("adapter_model.safetensors")]
