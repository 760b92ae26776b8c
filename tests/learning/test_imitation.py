"""Imitation inside RL: a table's demonstrations, a task's expert, and hindsight."""

from itertools import pairwise

import helpers
import numpy as np
import pytest
import torch
from minigrid.envs.babyai.core import verifier

import llmrl_nb as rl
from llmrl_nb.rollout import Game
from llmrl_nb.tasks.babyai import text
from llmrl_nb.tasks.babyai.levels import HELD_OUT
from llmrl_nb.training import imitation, loop
from llmrl_nb.training.cloning import Cloning

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ANSWER = "red blue green"
QUICK = {"eval_episodes": 8, "progress": False}


def exact(reply, answer):
    return float(reply.strip() == answer)


def rows(**columns):
    return [{"prompt": f"with {a} {b}", "answer": ANSWER} | columns for a in range(2, 12) for b in range(2, 12)]


def table_task(table=None, **options):
    return rl.PromptTask(
        table or rows(), **{"rewards": [exact], "reply_tokens": 5, "demonstration": "answer"} | options
    )


@pytest.fixture
def imitated(monkeypatch):
    """Every turn that a training imitates."""
    turns, step = [], loop.imitate_in_update
    monkeypatch.setattr(loop, "imitate_in_update", lambda *given: turns.extend(given[1]) or step(*given))
    return turns


def test_demonstrations_teach_what_rewards_alone_cannot_and_then_fade(tiny, imitated):
    algorithm = rl.GRPO(lr=0.02, episodes=16, group_size=4)
    alone = rl.train(rl.Agent(tiny, "write"), table_task(demonstration=None), algorithm, 25, **QUICK)
    assert not imitated
    assert "imitation_share" not in alone.metrics
    helped = rl.train(rl.Agent(tiny, "write"), table_task(), algorithm, 25, **QUICK)
    assert alone.summary["after"]["success_rate"] == 0
    assert helped.summary["after"]["success_rate"] > 0.7

    first, last = helped.metrics.iloc[0], helped.metrics.iloc[-1]
    assert (first.imitation_share, last.imitation_share) == (4 / 20, 0)
    assert (first.mean_return, first.episodes, first.steps) == (0, 16, 16)
    assert {turn.observation["split"] for turn in imitated} == {"train"}
    assert (alone.help, helped.help) == ([], ["demonstrations"])
    assert "with demonstrations" in repr(helped)


def test_finetuning_on_a_task_teaches_its_demonstrations_and_skips_rows_with_none():
    table = [row | {"worked": f"so {ANSWER}" if number % 2 else ""} for number, row in enumerate(rows())]
    task = table_task(table, demonstration="worked")
    taught = {example["messages"][0]["content"]: example["messages"][-1]["content"] for example in task.examples()}
    assert taught == {row["prompt"]: row["worked"] for row in task.rows("train") if row["worked"]}


def test_the_examples_are_those_that_finetune_would_teach(tiny):
    agent, task = rl.Agent(tiny, "write"), table_task(system_prompt="go")
    episodes = rl.play(agent, task, 4, group_size=2)
    examples = imitation.examples_to_imitate(agent, task, rl.GRPO(), episodes, 4, seed=0)
    tokenizer = agent.model.tokenizer
    assert len(examples) == 2
    for example, episode in zip(examples, episodes[::2], strict=True):
        assert example.prompt_ids == episode.turns[0].prompt_ids
        assert list(example.reply_ids) == tokenizer.encode(f"{ANSWER} <end>")


def test_a_group_is_helped_only_if_every_try_falls_short(tiny):
    def closeness(reply):
        return 0.8 if reply.strip() == ANSWER else 0.1

    agent, task = rl.Agent(tiny, "write"), table_task(rewards=[closeness])
    episodes = rl.play(agent, task, 6, group_size=2)
    episodes[0].turns[-1].reward = 0.8  # as good as the demonstration, though no success
    episodes[3].success = True
    (example,) = imitation.examples_to_imitate(agent, task, rl.GRPO(), episodes, 6, seed=0)
    assert example.prompt_ids == episodes[4].turns[0].prompt_ids


def test_a_final_assistant_message_can_be_the_demonstration(tiny, imitated):
    chats = [
        {"messages": [{"role": "user", "content": row["prompt"]}, {"role": "assistant", "content": ANSWER}]}
        for row in rows()
    ]
    for column in ("messages", "Answer"):
        rl.train(rl.Agent(tiny, "write"), table_task(chats, demonstration=column), rl.GRPO(episodes=8), 1, **QUICK)
    assert [turn.reply for turn in imitated] == [ANSWER, ANSWER]
    assert all(ANSWER not in turn.prompt for turn in imitated)


@pytest.mark.parametrize("stop", [["blue"], "blue"])
def test_a_demonstration_that_goes_on_after_the_stop_text_is_refused(tiny, stop):
    task = table_task(stop=stop)
    with pytest.raises(ValueError, match="the demonstration goes on after 'blue'"):
        rl.train(rl.Agent(tiny, "write"), task, rl.GRPO(episodes=8), 1, **QUICK)


@pytest.mark.parametrize(("stop", "is_closed"), [("green", False), ("men", True)])
def test_an_example_gets_a_stop_token_unless_it_ends_with_the_whole_stop_text(tiny, imitated, stop, is_closed):
    rl.train(rl.Agent(tiny, "write"), table_task(stop=stop), rl.GRPO(episodes=8), 1, **QUICK)
    assert [turn.reply_ids[-1] in tiny.stop_tokens for turn in imitated] == [is_closed]


def test_a_row_with_an_empty_cell_gets_no_help(tiny, imitated):
    table = [row | {"good": ANSWER if row["prompt"].endswith("2") else ""} for row in rows()]
    rl.train(rl.Agent(tiny, "write"), table_task(table, demonstration="good"), rl.GRPO(group_size=2), 3, **QUICK)
    assert imitated
    assert all(turn.observation["prompt"][0]["content"].endswith("2") for turn in imitated)


@pytest.mark.parametrize(
    ("cell", "message"),
    [("red blue", r"row 38.*'red blue' is not paid"), ("red " * 5, r"row 38.*takes 6 tokens.*may have 5")],
)
def test_a_bad_demonstration_is_refused_before_training_with_its_row(tiny, tmp_path, cell, message):
    table = rows(good=ANSWER)
    table[37]["good"] = cell
    task = table_task(table, test=[{"prompt": "go", "answer": "2"}], validation=[{"prompt": "stop", "answer": "2"}])
    with pytest.raises(ValueError, match=message):
        rl.train(rl.Agent(tiny, "write"), task.with_options(demonstration="good"), rl.GRPO(), run_dir=tmp_path / "r")
    assert not (tmp_path / "r").exists()


def test_a_source_that_the_task_lacks_is_refused(tiny):
    with pytest.raises(ValueError, match=r"'answr'\. Did you mean 'answer'"):
        table_task(demonstration="answr")
    with pytest.raises(ValueError, match="No training row has a reply in `good`"):
        rl.train(rl.Agent(tiny, "write"), table_task(rows(good=""), demonstration="good"), rl.GRPO())
    with pytest.raises(ValueError, match="needs a retell"):
        rl.train(rl.Agent(tiny), rl.make_task("blackjack"), rl.PPO(imitate="hindsight"))
    with pytest.raises(ValueError, match="needs a rule"):
        rl.train(rl.Agent(tiny), rl.make_task("blackjack"), rl.PPO(imitate="expert"))
    with pytest.raises(ValueError, match="Did you mean 'expert'"):
        rl.PPO(imitate="exprt")


def test_loading_a_finished_run_does_not_score_every_demonstration_again(tiny, tmp_path):
    calls = []

    def counted(reply, answer):
        calls.append(reply)
        return exact(reply, answer)

    for _ in range(2):
        calls.clear()
        rl.train(rl.Agent(tiny, "write"), table_task(rewards=[counted]), rl.GRPO(), 1, run_dir=tmp_path / "r", **QUICK)
    assert len(calls) < 40


class TaughtLamp(helpers.Lamp):
    def rule(self, observation):
        return observation

    def make_env(self, render_mode=None):
        return helpers.LampEnv("match", self.delay, self.pay)


class Unrewarded(rl.Algorithm):
    entropy = 0.0
    max_kl = None

    def credit(self, episodes):
        return [0.0 for episode in episodes for _ in episode.turns]


def test_an_expert_alone_teaches_the_game_and_is_asked_only_where_the_learner_did_worse(tiny, imitated):
    run = rl.train(rl.Agent(tiny), TaughtLamp(), Unrewarded(imitate="expert"), 20, progress=False)
    assert run.summary["before"]["mean_return"] < 0.7 < 0.9 < run.summary["after"]["mean_return"]
    assert all(turn.action == turn.observation for turn in imitated)
    failures = (1 - run.metrics.mean_return) * 32
    assert run.metrics.imitation_share.tolist() == pytest.approx((failures / (failures + 32)).tolist())
    assert run.help == ["an expert"]


def test_the_bot_corrects_the_states_that_the_learner_reached():
    task = rl.make_task("babyai", level="pickup", distractors=2, max_steps=20)
    episodes = [episode for episode in rl.play(rl.RandomAgent(), task, 8) if not episode.success]
    corrections = list(imitation._corrections(task, [[episode] for episode in episodes]))
    assert len(corrections) > 10 * len(episodes)
    for so_far, _ in corrections:
        (episode,) = [episode for episode in episodes if episode.seed == so_far.seed]
        assert so_far.observation is episode.turns[len(so_far.turns)].observation
    assert [action for so_far, action in corrections if not so_far.turns] == [
        episode.turns[0].action
        for episode in rl.play(task.experts()["bot"], task, 8)
        if episode.seed in [each.seed for each in episodes]
    ]


def instruction_for(mission):
    """minigrid's own verifier of that goal."""
    words = mission.replace(",", "").split()
    things = [
        verifier.ObjDesc(kind, colour) for colour, kind in pairwise(words) if kind in ("key", "ball", "box", "door")
    ]
    if "then" in words:
        return verifier.BeforeInstr(verifier.PickupInstr(things[0]), verifier.GoToInstr(things[1]))
    if "after" in words:
        return verifier.AfterInstr(verifier.GoToInstr(things[0]), verifier.PickupInstr(things[1]))
    kinds = {"go": verifier.GoToInstr, "pick": verifier.PickupInstr, "put": verifier.PutNextInstr}
    return kinds.get(words[0], verifier.OpenInstr)(*things)


def test_every_retelling_reaches_its_goal_by_minigrids_own_verifier():
    task = rl.make_task("babyai", level="mixed", distractors=4)
    episodes = rl.play(rl.RandomAgent(), task, 12) + rl.play(task.experts()["bot"], task, 12)
    verbs = set()
    for episode in episodes:
        steps = {id(turn.observation["image"]): step for step, turn in enumerate(episode.turns)}
        for retold in task.retell(episode)[:6]:
            (mission,) = {turn.observation["mission"] for turn in retold.turns}
            assert not any(f"{colour} {kind}" in mission for kind, colour in HELD_OUT)
            verbs.add("two parts" if "then" in mission or "after" in mission else mission.split()[0])

            env, instruction = task.make_env(), instruction_for(mission)
            env.reset(seed=episode.seed)
            assert instruction.surface(env.unwrapped) == mission
            places = [steps[id(turn.observation["image"])] for turn in retold.turns]
            for turn in episode.turns[: places[0]]:
                env.step(turn.action)
            instruction.reset_verifier(env.unwrapped)
            env.unwrapped.instrs, is_reached = instruction, False
            for turn in episode.turns[places[0] : places[-1] + 1]:
                is_reached |= env.step(turn.action)[1] > 0
            assert is_reached, mission
    assert verbs == {"go", "pick", "put", "open", "two parts"}


def test_a_retelling_has_no_loops_and_only_the_levels_kinds_of_goal():
    task = rl.make_task("babyai", level="goto", distractors=4)
    for episode in rl.play(rl.RandomAgent(), task, 10):
        steps = {id(turn.observation["image"]): step for step, turn in enumerate(episode.turns)}
        for retold in task.retell(episode):
            assert retold.turns[0].observation["mission"].startswith("go to")
            env = task.make_env()
            seen, _ = env.reset(seed=episode.seed)
            for turn in episode.turns[: steps[id(retold.turns[0].observation["image"])]]:
                seen, *_ = env.step(turn.action)
            poses = []
            for turn in retold.turns:  # which can be walked as they stand
                assert np.array_equal(seen["image"], turn.observation["image"])
                poses.append((*env.unwrapped.agent_pos, env.unwrapped.agent_dir))
                seen, *_ = env.step(turn.action)
            assert len(set(poses)) == len(poses)


@pytest.mark.parametrize("source", ["demonstration", "expert", "hindsight"])
def test_a_resumed_run_ends_with_the_same_weights(tiny, tmp_path, source):
    def train(folder):
        if source == "demonstration":
            agent, task, algorithm = rl.Agent(tiny, "write"), table_task(), rl.GRPO(episodes=8)
        else:
            task = rl.make_task("babyai", action_set="restricted", wording="short", max_steps=9)
            agent, algorithm = (
                rl.Agent(tiny, history=1, temperature=30.0),
                rl.PPO(episodes=8, horizon=5, imitate=source),
            )
        run = rl.train(agent, task, algorithm, 4, run_dir=tmp_path / folder, **QUICK)
        assert run.metrics.imitation_share.tail(2).any()
        return helpers.weights(agent)

    with helpers.stopping_at(2), pytest.raises(KeyboardInterrupt):
        train("stopped")
    assert torch.equal(train("stopped"), train("whole"))


@pytest.mark.parametrize(
    ("make_task", "cures"),
    [
        (lambda: table_task(demonstration=None), {"demonstration=", "Distill"}),
        (lambda: rl.make_task("babyai", level="putnext", wording="short", max_steps=2), {"hindsight", "expert"}),
        (lambda: TaughtLamp(pay=0.0), {"imitate='expert', which"}),
        (lambda: helpers.Lamp(pay=0.0), {"curriculum"}),
    ],
)
def test_the_checks_name_the_cure_that_fits_the_task(tiny, monkeypatch, make_task, cures):
    task = make_task()
    if task.name == "babyai":  # in which the bot has too few steps to try a layout
        monkeypatch.setattr("llmrl_nb.analysis.task_check.MOST_EPISODES", 10)
    agent = rl.Agent(tiny, "write" if isinstance(task, rl.PromptTask) else "choose")
    run = rl.train(agent, task, rl.GRPO(episodes=8), 3, **QUICK)
    others = {"demonstration=", "hindsight", "curriculum", "warm_start"} - cures
    for advice in (repr(rl.check_task(task, agent)), rl.diagnose(run)[-1].advice):
        assert all(cure in advice for cure in cures)
        assert not any(cure in advice for cure in others)


def test_in_cloning_the_agent_takes_its_share_of_the_steps_and_the_bot_labels_them_all(tiny):
    task = rl.make_task("babyai", level="goto", distractors=2, wording="short", max_steps=12)
    agent, bot = rl.Agent(tiny, temperature=30.0), task.experts()["bot"]  # so hot that it plays at random
    disagreements = []
    for episode in rl.play(Cloning(teacher_share=0.25).player(agent), task, 24):
        so_far = rl.Episode(episode.seed)
        for turn in episode.turns:
            so_far.observation = turn.observation
            (advice,) = bot.act(task, [so_far])
            if advice.action is not None:
                assert turn.reply.strip() == task.actions[advice.action]
                disagreements.append(turn.action != advice.action)
            so_far.turns = [*so_far.turns, turn]
    assert np.mean(disagreements) == pytest.approx(0.75 * 5 / 6, abs=0.1)
    with pytest.raises(ValueError, match="teacher_share=1"):
        Cloning(teacher_share=0.5).player(rl.Agent(tiny, history=1))


def test_wanderings_supply_every_kind_of_goal_alike(tiny, imitated):
    task, agent = rl.make_task("babyai", level="mixed", distractors=8, wording="short"), rl.Agent(tiny)
    algorithm = rl.PPO(imitate="hindsight", wanderings=40, imitated=50, episodes=2, horizon=2)
    stage = {"share": 0.5, "level": "unlock", "distractors": 0}
    run = rl.train(agent, task.with_options(max_steps=100), algorithm, 1, curriculum=[stage], eval_episodes=2)
    missions = [turn.observation["mission"] for turn in imitated]
    assert len(missions) == 50
    for words in (("put",), ("open",), ("then", "after")):
        assert sum(any(word in mission for word in words) for mission in missions) == 10
    assert run.summary["env_steps"] == 4
    assert run.metrics.wandering_steps[0] > 5000
    with pytest.warns(UserWarning, match="wanderings has no effect"):
        rl.PPO(wanderings=3)


def test_a_retelling_takes_a_short_cut_that_was_found_later():
    task = rl.make_task("babyai", level="goto", distractors=0)
    left, right, forward = 0, 1, 2
    for seed in range(300):
        game = Game(task, rl.Episode(seed))
        if any(fact[1:] == (-2, 0) and fact.thing != "wall" for fact in text.facts(game.episode.observation)):
            for action in (right, right, right, right, left, forward):
                game.step(rl.Turn(game.episode.observation, action))
            (retold,) = task.retell(game.episode)
            assert [turn.action for turn in retold.turns] == [left, forward]
            return
    pytest.fail("No room had its object two cells to the left.")


def test_whatever_else_is_carried_is_dropped_before_a_pick_up():
    task = rl.make_task("babyai", level="pickup", distractors=8)
    openings = []
    for episode in rl.play(rl.RandomAgent(), task, 30):
        for retold in task.retell(episode):
            held = [fact.thing for fact in text.facts(retold.turns[0].observation) if fact[1:] == (0, 0)]
            if held:
                assert held[0] not in retold.turns[0].observation["mission"]
                openings.append(task.actions[retold.turns[0].action])
    assert set(openings) == {"drop"}
