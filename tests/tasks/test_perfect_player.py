"""A player that is always right gets full marks, however its table, its rewards and its game are written."""

import asyncio
from dataclasses import dataclass
from typing import Any

import datasets
import gymnasium
import numpy as np
import pytest
from helpers import Guessing, Lamp

import llmrl_nb as rl
from llmrl_nb.tasks.babyai import BabyAI
from llmrl_nb.tasks.gsm8k import is_correct
from llmrl_nb.training.warm_start import Teacher

ROWS = [{"prompt": f"Add {n}", "answer": str(n)} for n in range(60)]


@dataclass
class Saying:
    reply: Any  # a function of the episode

    def act(self, task, episodes, greedy=False):
        return [rl.Turn(episode.observation, self.reply(episode)) for episode in episodes]


def exact(reply, answer):
    return float(reply.strip() == answer)


def returns(task, reply=lambda episode: episode.row["answer"]):
    return [episode.total_reward for episode in rl.play(Saying(reply), task, 8)]


def test_an_async_reward_may_share_what_is_bound_to_a_loop():
    one_at_a_time = asyncio.Semaphore(1)

    async def judge(reply):
        async with one_at_a_time:
            await asyncio.sleep(0)
        return 1.0

    async def judged(completions):
        return await asyncio.gather(*map(judge, completions))

    task = rl.PromptTask(ROWS, rewards=[judged])
    assert returns(task) == returns(task) == [1] * 8


def test_an_empty_reply_does_not_turn_the_others_into_messages():
    def first_letter(completions, answer):
        return [float(reply[0] == right[0]) for reply, right in zip(completions, answer, strict=True)]

    with pytest.raises(RuntimeError, match=r"IndexError.*row \d+, for the reply ''"):
        returns(
            rl.PromptTask(ROWS, rewards=[first_letter]), lambda episode: episode.row["answer"] * (episode.number > 0)
        )


def test_a_reward_may_divide_by_the_number_of_updates_before_training():
    def annealed(completions, trainer_state):
        return [1 - trainer_state.global_step / trainer_state.max_steps] * len(completions)

    assert returns(rl.PromptTask(ROWS, rewards=[annealed])) == [1] * 8


@pytest.mark.parametrize("columns", [{"reply": "<think>Hm.</think>\n\n4"}, {"prefill": "It is", "reply": "It is 4"}])
def test_the_answer_from_a_reference_is_what_a_reply_would_hold(columns):
    task = rl.PromptTask([{"prompt": row["prompt"]} | columns for row in ROWS], rewards=[exact])
    assert returns(task, lambda episode: " 4") == [1] * 8


def test_a_column_of_dicts_is_not_taken_for_the_table():
    columns = {name: [row[name] for row in ROWS] for name in ("prompt", "answer")}
    task = rl.PromptTask(columns | {"info": [{"question": f"Other {n}"} for n in range(60)]})
    assert task.rows("test")[0]["prompt"].startswith("Add")


def test_an_empty_system_message_makes_way_for_the_tasks():
    rows = [{"messages": [("system", ""), ("user", row["prompt"])], "answer": "4"} for row in ROWS]
    first, *_ = rl.PromptTask(rows, system_prompt="Be brief.").examples()
    assert [message["content"][:3] for message in first["messages"]] == ["Be ", "Add", "4"]


def test_what_is_taught_is_the_reference_alone():
    wrong_try = [("assistant", "5"), ("user", "Again.")]
    rows = [{"prompt": [("user", row["prompt"]), *wrong_try], "output": "So, 4.", "answer": "4"} for row in ROWS]
    first, *_ = rl.PromptTask(rows).examples()
    said = [message for message in first["messages"] if message["role"] == "assistant"]
    assert [message["content"] for message in said if message.get("weight", 1)] == ["So, 4."]


def test_a_call_from_arrow_gains_no_arguments_from_other_rows():
    def row(number):
        name = f"argument_{number % 2}"
        call = {"role": "assistant", "content": "", "tool_calls": [{"name": "f", "arguments": {name: "x"}}]}
        tool = {"name": "f", "parameters": {"properties": {name: {"type": "string"}}}}
        return {"messages": [{"role": "user", "content": f"Call {number}"}, call], "tools": [tool]}

    rows = list(map(row, range(30)))
    assert rl.PromptTask(datasets.Dataset.from_list(rows)).examples() == rl.PromptTask(rows).examples()


def test_a_null_in_a_reference_from_arrow_is_kept():
    table = datasets.Dataset.from_list([{"prompt": row["prompt"], "reply": {"age": None, "n": 1}} for row in ROWS])
    assert rl.PromptTask(table).rows("test")[0]["answer"] == '{"age": null, "n": 1}'


def test_an_async_reward_may_itself_wait_for_another():
    async def inner(reply):
        return 1.0

    async def outer(reply):
        return min(returns(rl.PromptTask(ROWS, rewards=[inner])))

    assert returns(rl.PromptTask(ROWS, rewards=[outer])) == [1] * 8


def test_a_time_of_day_is_no_ratio():
    replies = {"3:15": True, "03:15": True, "6:30": False}
    assert {reply: is_correct(f"The answer is {reply}", "3:15") for reply in replies} == replies
    assert is_correct(r"\boxed{2:4}", "1:2") and is_correct(r"\boxed{\frac{3}{10}}", "3:10")
    assert not is_correct(r"\boxed{1:25}", "1:25,000")


def test_one_environment_cannot_serve_for_all_games():
    lamp, guessing = Lamp().make_env(), Guessing()

    class SharedLamp(Lamp):
        def make_env(self, render_mode=None):
            return lamp

    for task in (SharedLamp(), rl.ChatTask(lambda: guessing, actions=["2", "3"])):
        with pytest.raises(ValueError, match="same environment twice"):
            rl.evaluate(rl.RandomAgent(), task, episodes=2)


class Pole(rl.Task):
    env_id = "CartPole-v1"
    actions = ("left", "right")

    def describe(self, observation):
        return str(observation.round(1))


def test_a_game_that_pays_for_each_step_has_no_success_rate():
    assert np.isnan(rl.evaluate(rl.RandomAgent(), Pole(), episodes=4).success_rate)


def test_a_limit_above_the_environments_own_is_used():
    task = Pole(env_id="MountainCar-v0", actions=("left", "stay", "right"), max_steps=250)
    assert gymnasium.spec(task.env_id).max_episode_steps == 200
    assert returns(task, lambda episode: 1) == [-250] * 8
    assert task.with_options(max_steps=50).make_env().get_wrapper_attr("_max_episode_steps") == 200  # for a wrapper


def test_the_viewers_give_a_task_its_arrays_back(tiny):
    run = rl.train(rl.Agent(tiny), Pole(max_steps=3), rl.PPO(episodes=2), updates=0, eval_episodes=2, progress=False)
    episode = run.episodes()[0]
    first_observation, _ = gymnasium.make("CartPole-v1").reset(seed=episode.seed)
    assert episode.task.describe(episode.turns[0].observation) == Pole().describe(first_observation)
    assert "Turn" in rl.watch(run).page()


def test_a_rule_may_give_a_name_or_one_of_numpys_integers():
    class ByName(Lamp):
        def rule(self, observation):
            return "right"

    assert Teacher(skill=1.0).odds(ByName(), 0) == {0: 0, 1: 1}
    assert Lamp().name_of(np.argmax([0, 1])) == "right"


def test_names_that_differ_only_in_their_signs_are_told_apart():
    assert [Lamp(actions=("-1", "+1")).parse(reply) for reply in (" +1", "-1", "1")] == [1, 0, None]


def test_each_kind_of_goal_keeps_its_own_score_with_several_samples():
    task = BabyAI(name="mine", level="goto_or_pickup", distractors=0, max_steps=20)
    result = rl.evaluate(task.experts()["bot"], task, episodes=4, samples=2)
    going = [episode.total_reward for episode in result.episodes if episode.observation["mission"].startswith("go")]
    assert result.summary()["goto_return"] == pytest.approx(np.mean(going))
