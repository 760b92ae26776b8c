"""Each baseline learns a probe that needs both the goal and the view, so a low score elsewhere is a finding."""

import gymnasium
import numpy as np
import pytest
from helpers import Lamp, timeless

import llmrl_nb as rl
from llmrl_nb.api import train_small
from llmrl_nb.baselines.drrn import DRRN
from llmrl_nb.baselines.symbolic import SymbolicPPO
from llmrl_nb.tasks.babyai import describe
from llmrl_nb.tasks.babyai.bot import Bot
from llmrl_nb.training.cloning import Cloning, Demonstrator


class SignEnv(gymnasium.Env):
    """A red or blue ball shows for one step. Action 1 pays, `delay` steps on, if the goal named it, else action 0."""

    def __init__(self, delay, remember):
        self.delay, self.remember = delay, remember

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.ball, self.goal, self.actions = *self.np_random.integers(2, size=2), []
        self.goal = 0 if self.delay else self.goal  # one difficulty at a time
        return self.view(), {}

    def view(self):
        image = np.ones((7, 7, 3), dtype=np.uint8)
        if not self.actions:
            image[3, 4] = (6, 2 * self.ball, 0)
        elif not self.remember:  # the first action leaves a trace, which a value can be learned from
            image[3, 4] = (5 if self.actions[0] == (self.ball == self.goal) else 7, 1, 0)
        return {"image": image, "mission": f"go to the {('red', 'blue')[self.goal]} ball"}

    def step(self, action):
        self.actions.append(action)
        over = len(self.actions) > self.delay
        right = action == self.ball if self.remember else self.actions[0] == (self.ball == self.goal)
        return self.view(), float(over and right), over, False, {}


class Sign(rl.Task):
    actions = ("turn left", "turn right")
    delay = 0
    remember = False  # then the last action must name the ball, which is out of sight by then

    def make_env(self, render_mode=None):
        return SignEnv(self.delay, self.remember)

    def goal(self, observation):
        return observation["mission"]

    def describe(self, observation):
        return ", ".join(describe(observation))


@pytest.mark.parametrize(
    ("learner", "probe", "updates"),
    [
        (DRRN(episodes=32, horizon=2, lr=1e-3, minibatches=10), Sign(), 45),
        (DRRN(episodes=32, horizon=2, lr=1e-3, minibatches=10), Sign(delay=1), 40),
        (DRRN(episodes=16, horizon=5, lr=1e-3, minibatches=10, history=1), Sign(delay=1, remember=True), 30),
        (SymbolicPPO(episodes=64, horizon=1, lr=3e-4), Sign(), 40),
        (SymbolicPPO(episodes=32, horizon=2, lr=3e-4), Sign(delay=1, remember=True), 40),
    ],
    ids=["drrn", "drrn-delayed", "drrn-memory", "symbolic", "symbolic-memory"],
)
def test_a_small_learner_solves_the_probe(learner, probe, updates):
    run = train_small(learner, probe, updates)
    assert run.summary["before"]["mean_return"] < 0.7
    assert run.summary["after"]["mean_return"] > 0.9


@pytest.mark.parametrize("kind", [DRRN, SymbolicPPO])
def test_a_small_learners_run_repeats_reopens_and_compares(kind, tiny):
    task = rl.make_task("babyai", distractors=0, max_steps=12)
    a, b = (train_small(kind(episodes=4, horizon=6), task, 2, run_dir=name, eval_episodes=20) for name in ("x/a", "b"))
    assert timeless(a).equals(timeless(b)) and a.summary["env_steps"] == 48
    saved = rl.load_run("x/a")
    assert (
        rl.evaluate(saved.load_agent(), saved.load_task(), 20, seed=0).mean_return == a.summary["after"]["mean_return"]
    )
    assert "Episode 1" in rl.watch(saved.episodes()).page()
    rl.train(rl.Agent(tiny), task, rl.PPO(episodes=4, horizon=6), 2, run_dir="x/c", eval_episodes=20, progress=False)
    assert rl.compare("x").table["env_steps"].tolist() == [48, 48]
    with pytest.raises(ValueError, match=r"algorithm\.horizon was 6"):
        train_small(kind(episodes=4, horizon=7), task, 2, run_dir="b", eval_episodes=20)


def test_the_model_without_pretraining_keeps_its_embeddings_and_solves_the_probe(tiny):
    agent = rl.Agent(tiny.name, pretrained=False, dtype="float32")
    for (name, own), (_, old) in zip(agent.model.base.named_parameters(), tiny.base.named_parameters(), strict=True):
        assert own.ndim == 1 or own.equal(old) == ("embed_tokens" in name)
    run = rl.train(agent, Lamp(), rl.PPO(lr=3e-3, episodes=64, entropy=0), 20, progress=False)
    assert run.summary["before"]["mean_return"] < 0.7 < 0.9 < run.summary["after"]["mean_return"]
    assert run.load_agent().action_probabilities(Lamp(), [0, 1]) == pytest.approx(
        agent.action_probabilities(Lamp(), [0, 1])
    )


@pytest.mark.parametrize("mode", ["choose", "direct"])
def test_cloning_a_trained_agent_solves_the_probe_without_rewards(tiny, mode):
    teacher = rl.train(rl.Agent(tiny), Lamp(), rl.PPO(lr=3e-3, episodes=64, entropy=0), 20, progress=False)
    student = rl.Agent(tiny, mode, seed=1, lora_layers=None)
    run = rl.train(student, Lamp(pay=0.0), Cloning(teacher=str(teacher.path), lr=1e-3), 25, progress=False)
    assert rl.evaluate(student, Lamp()).mean_return > 0.9
    assert run.metrics["mean_return"].isna().all()  # the teacher's score is not passed off as the student's


def test_cloning_the_bot_takes_its_actions_and_makes_them_likelier(tiny):
    task, agent = rl.make_task("babyai", distractors=0, wording="short", max_steps=20), rl.Agent(tiny)
    taught, played = (rl.evaluate(player, task, 5).episodes for player in (Demonstrator(Bot(), agent), Bot()))
    assert [[t.action for t in e.turns] for e in taught] == [[t.action for t in e.turns] for e in played]
    run = rl.train(agent, task, Cloning(episodes=8, horizon=8, lr=3e-3), 8, eval_episodes=2, progress=False)
    assert run.summary["env_steps"] == 512
    assert run.metrics["policy_loss"].iloc[-1] < 0.8 * run.metrics["policy_loss"].iloc[0]


def test_a_baseline_in_the_wrong_place_is_refused(tiny):
    with pytest.raises(ValueError, match="plays BabyAI alone"):
        rl.evaluate(Bot(), Lamp())
    with pytest.raises(ValueError, match="Use DRRN"):
        train_small(SymbolicPPO(), Lamp())
    with pytest.raises(TypeError, match="train_small"):
        rl.train(rl.Agent(tiny), Lamp(), DRRN())
    with pytest.raises(FileNotFoundError, match="not a run folder"):
        Cloning(teacher="bott")


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", [DRRN, SymbolicPPO])
def test_a_small_learner_takes_a_curriculum_and_is_validated(kind):
    task = rl.make_task("babyai", level="pickup", distractors=0, max_steps=12)
    curriculum = [{"share": 0.5, "max_steps": 2}]
    learner = kind(episodes=4, horizon=6, minibatches=1)
    run = train_small(learner, task, 4, eval_episodes=4, validate_every=3, curriculum=curriculum)
    assert run.metrics["episodes"].tolist()[:2] == [12, 12]  # four rooms, in each of which three episodes end
    assert run.metrics["episodes"].iloc[2] < 12
    assert run.metrics["validation_success"].notna().tolist() == [False, False, True, True]
    with pytest.raises(ValueError, match="final weights alone"):
        run.load_agent(checkpoint="best")


def test_drrn_refuses_actions_that_change_from_turn_to_turn():
    class Narrowing(Lamp):
        def choices(self, observation):
            return self.actions[observation:]

    with pytest.raises(ValueError, match="same actions in every turn"):
        DRRN().start(Narrowing(), seed=0)
