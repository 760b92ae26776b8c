"""An option means the same as a keyword, through with_options, and as an assignment."""

import json
from functools import partial

import pytest
from helpers import Guessing, Lamp

import llmrl_nb as rl
from llmrl_nb.evaluation.playing import baseline_returns
from llmrl_nb.rollout import first_start
from llmrl_nb.tasks.babyai import BabyAI
from llmrl_nb.tasks.gsm8k import GSM8K

ROWS = [{"prompt": f"Add {n}", "answer": str(n)} for n in range(30)]
MAKERS = {
    "babyai": partial(rl.make_task, "babyai"),
    "cartpole": partial(rl.make_task, "cartpole"),
    "gsm8k": partial(rl.make_task, "gsm8k", problems="practice"),
    "stepwise": partial(rl.make_task, "gsm8k", problems="practice", stepwise=True),
    "chat": partial(rl.ChatTask, Guessing),
    "prompts": partial(rl.PromptTask, ROWS),
}
CHANGES = [
    ("babyai", "level", "putnext"),
    ("babyai", "distractors", 2),
    ("babyai", "wording", "short"),
    ("babyai", "action_set", "restricted"),
    ("babyai", "vocabulary", "new_nouns"),
    ("babyai", "max_steps", 7),
    ("babyai", "system_prompt", "Find it."),
    ("cartpole", "wording", "numbers"),
    ("gsm8k", "stepwise", True),
    ("gsm8k", "shots", 2),
    ("gsm8k", "split", "validation"),
    ("stepwise", "stepwise", False),
    ("chat", "max_turns", 3),
    ("chat", "max_steps", 3),
    ("prompts", "max_turns", 2),
    ("prompts", "max_steps", 2),
]


def recorded_and_used(task):
    seen = first_start(task).observation
    prompt = task.conversation(seen) if isinstance(task, rl.WritingTask) else (task.goal(seen), task.describe(seen))
    return task.settings, prompt, task.system_prompt, task.prefill, task.actions, task.max_steps


@pytest.mark.parametrize(("kind", "option", "value"), CHANGES)
def test_every_way_to_give_an_option_makes_the_same_task(kind, option, value):
    expected = recorded_and_used(MAKERS[kind](**{option: value}))
    task = MAKERS[kind]()
    before = recorded_and_used(task)
    assert before != expected
    assert recorded_and_used(task.with_options(**{option: value})) == expected
    assert recorded_and_used(task) == before
    setattr(task, option, value)
    assert recorded_and_used(task) == expected


def test_a_stepwise_task_made_whole_lets_a_solution_run_past_its_first_line():
    saved = MAKERS["stepwise"]().settings
    assert (saved["reply_tokens"], saved["stop"]) == (64, ("\n",))
    whole = rl.make_task(**json.loads(json.dumps(saved))).with_options(stepwise=False)
    assert (whole.reply_tokens, whole.stop_texts) == (256, ())


def test_a_limit_of_ones_own_outlasts_a_change_to_stepwise():
    class ByLines(GSM8K):
        stepwise = True

    assert MAKERS["gsm8k"](reply_tokens=100).with_options(stepwise=True).reply_tokens == 100
    assert MAKERS["gsm8k"](reply_tokens=256, stepwise=True).with_options(shots=1).reply_tokens == 256
    assert ByLines(problems="practice").stop_texts == ("\n",)


def test_a_refused_assignment_leaves_babyai_as_it_was():
    task = rl.make_task("babyai", action_set="restricted")
    before = recorded_and_used(task)
    with pytest.raises(ValueError, match="only move"):
        task.level = "pickup"
    assert recorded_and_used(task) == before


def test_a_subclass_of_babyai_keeps_its_own_options():
    class Paid(BabyAI):
        bonus = 1
        max_steps = 5

    task = Paid()
    task.bonus = 2
    task = task.with_options(level="pickup")
    assert (task.settings["bonus"], task.settings["max_steps"]) == (2, 5)
    assert max(len(episode.turns) for episode in rl.play(rl.RandomAgent(), task, 4)) == 5


def test_the_optimum_of_a_shortened_cartpole_is_its_limit():
    assert baseline_returns(rl.make_task("cartpole", max_steps=30), episodes=2, seed=0)["optimum"] == 30


def test_another_form_of_a_task_keeps_the_arguments_that_are_no_options():
    class Prize(Lamp):
        def __init__(self, prize=1.0, **options):
            super().__init__(**options)
            self.prize = prize

    assert Prize(50).with_options(delay=1).prize == Prize(prize=50).with_options(delay=1).prize == 50


@pytest.mark.parametrize(("kind", "source"), [(rl.ChatTask, Guessing), (rl.PromptTask, ROWS)])
def test_a_subclass_of_a_conversation_may_set_either_name_of_its_limit(kind, source):
    class Short(kind):
        max_steps = 2

    assert Short(source).max_turns == 2


def test_a_subclass_of_gsm8k_works_out_its_own_attributes_for_each_form():
    class Counted(GSM8K):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.first = self.scored[0]

    validation = Counted(problems="practice").for_validation()
    assert validation.first == validation.splits.validation[0]
