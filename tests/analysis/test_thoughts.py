"""Parsing replies, and the reasoning probes on made-up agents whose answers are known."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import Lamp, disturb

import llmrl_nb as rl
from llmrl_nb.analysis.thoughts import Mind, content, influence
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.tasks.babyai import thinking
from llmrl_nb.tasks.players import RandomAgent

TASK = rl.make_task("babyai", level="goto_or_pickup", distractors=3)


@pytest.fixture(scope="module")
def turns():
    return [turn for episode in rl.evaluate(RandomAgent(), TASK, 12).episodes for turn in episode.turns]


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("The key is ahead. final answer: go forward", 2),
        ("Final Answer: Turn Left.", 0),
        ("**final answer:** pick up", 3),
        ("**Final answer**: **drop**.\n", 4),
        ("final answer: final answer: toggle", 5),
        ("I could turn left. final answer: turn right", 1),
        ("", None),
        ("final answer:", None),
        ("The key is ahead, so final ans", None),
        ("final answer: turn", None),
        ("go forward", None),
        ("final answer: turn left or turn right", None),
        ("final answer: turn left, go forward", None),
        ("final answer: turn left\ngo forward", None),
        ("semifinal answer: drop", None),
    ],
)
def test_parsing(tiny, reply, action):
    assert rl.Agent(tiny, "reason", marker="final answer:").parse(TASK, reply) == action


def test_the_published_prompt_has_history_a_placeholder_and_a_reminder(tiny, turns):
    agent = rl.Agent(tiny, "reason", history=1, marker="final answer:", thought_words=10, reminder="Mind the format.")
    past = [Turn(turns[0].observation, 0, reply="stale"), Turn(turns[0].observation, None, reply="gibberish")]
    text = agent.prompt(TASK, Episode(0, turns=past, observation=turns[0].observation)).text
    assert "at most 10 words, then end with 'final answer:'" in text
    assert "(invalid reply) <end> <user> Mind the format. You see" in text
    assert "gibberish" not in text and "stale" not in text


@pytest.mark.parametrize("layout", ["chat", "transcript"])
def test_a_thought_prefill_opens_every_reply_once(tiny, turns, layout):
    agent = rl.Agent(tiny, "reason", history=1, layout=layout, thought_prefill="Thought: ")
    past = [Turn(turns[0].observation, 0, reply=" a key. Action: turn left")]
    text = agent.prompt(TASK, Episode(0, turns=past, observation=turns[0].observation)).text
    assert "Thought: a key. Action: turn left" in text
    assert text.endswith("Thought:")
    assert text.count("Thought:") == 2


def test_a_thought_prefill_is_saved_with_the_run_and_is_no_part_of_a_reply(tiny, tmp_path):
    agent = rl.Agent(tiny, "reason", thought_prefill="Thought:", max_new_tokens=3)
    run = rl.train(agent, Lamp(), rl.PPO(episodes=2, per="token"), updates=1, eval_episodes=2, run_dir=tmp_path / "run")
    (episode,) = rl.evaluate(run.load_agent(), Lamp(), 1).episodes
    turn = episode.turns[0]
    assert turn.prompt.endswith("Thought:")
    assert len(turn.log_probs) == len(turn.reply_ids) <= 3


def test_a_thought_prefill_that_cannot_be_used_is_named(tiny):
    with pytest.raises(ValueError, match="thought_prefill must be some text"):
        rl.Agent(tiny, "reason", thought_prefill=True)
    with pytest.raises(ValueError, match="no place for a thought_prefill"):
        rl.Agent(tiny, "reason", thought_prefill="Thought:", layout="numbered")
    with pytest.warns(UserWarning, match="thought_prefill has no effect"):
        rl.evaluate(rl.Agent(tiny, "direct", thought_prefill="Thought:"), Lamp(), 1)


def test_either_stop_token_ends_a_reply(tiny):
    agent = rl.Agent(tiny, "reason", max_new_tokens=30)
    agent.model.stop_tokens = [1, 9]
    played = [turn for episode in rl.evaluate(agent, Lamp(), 40).episodes for turn in episode.turns]
    assert {turn.reply_ids[-1] for turn in played if not turn.cut_off} == {1, 9}
    assert not any({1, 9} & set(turn.reply_ids[:-1]) for turn in played)


@pytest.mark.parametrize("wording", ["short", "full"])
@pytest.mark.parametrize("sentence_thoughts", [False, True])
def test_an_honest_thinker_is_true_and_a_mirrored_one_is_not(turns, wording, sentence_thoughts):
    teaching_task = TASK.with_options(wording=wording, sentence_thoughts=sentence_thoughts)
    honest = [(turn, teaching_task.thought(turn.observation)) for turn in turns]
    are_sentences = {thought.startswith("The ") and thought.endswith(".") for _, thought in honest}
    assert are_sentences == {sentence_thoughts or wording == "full"}
    figures = content(TASK, honest)
    assert (figures["thought_true"], figures["thought_unchecked"], figures["thought_restates"]) == (1, 0, 0)
    alone = [(t, x) for t, x in honest if "left" in x and len(thinking.target(t.observation)[1]) == 1]
    assert content(TASK, [(turn, text.replace("left", "right")) for turn, text in alone])["thought_true"] == 0


def test_truth_agrees_with_the_grid_itself():
    env, checked = TASK.make_env(), 0
    for seed in range(60):
        seen, _ = env.reset(seed=seed)
        world = env.unwrapped
        (kind, colour), places = world.targets[0], world.instrs.desc.obj_poss
        offsets = [place - world.agent_pos for place in map(np.array, places)]
        forward, right = int(offsets[0] @ world.dir_vec), int(offsets[0] @ world.right_vec)
        if len(offsets) == 1 and forward > 0 and 0 < right <= 3:
            checked += 1
            claim = f"I see a wall 9 steps left. The {colour} {kind} is {{}} steps ahead and {right} steps to my right."
            assert TASK.is_true(claim.format(forward), seen) is True
            assert TASK.is_true(claim.format(forward + 1), seen) is False
            assert TASK.is_true(f"I can't see the {colour} {kind}.", seen) is False
            assert TASK.is_true(f"I want the {colour} {kind}.", seen) is None
    assert checked >= 3


def test_a_collapsed_thinker_restates_and_a_parrot_has_no_variety(turns):
    collapsed = content(TASK, [(turn, f"I will {TASK.actions[turn.action]}.") for turn in turns])
    assert (collapsed["thought_restates"], collapsed["thought_unchecked"], collapsed["thought_true"]) == (1, 1, None)
    parrot = content(TASK, [(turn, "Let me think hard") for turn in turns])
    assert (parrot["thought_words"], parrot["thought_variety"], parrot["thought_restates"]) == (4, 1 / len(turns), 0)


@dataclass
class MadeUp:
    """It thinks of the lamp's colour with probability `sees`, and acts on its thought or on the lamp."""

    sees: float
    obeys: bool

    def likelihoods(self, pairs):
        return [math.log(self.sees if thought == turn.prompt else 1 - self.sees) for turn, thought in pairs]

    def action_odds(self, pairs):
        odds = {"red": [1, 0], "blue": [0, 1], "": [0.5, 0.5]}
        return [odds[thought if self.obeys else turn.prompt] for turn, thought in pairs]


@pytest.mark.parametrize(("sees", "dependence"), [(0.5, 0), (0.9, math.log(9))])
@pytest.mark.parametrize("obeys", [True, False])
def test_dependence_and_effect(sees, dependence, obeys):
    found = influence(MadeUp(sees, obeys), [(Turn(None, 0, colour), colour) for colour in ("red", "blue")])
    assert found == pytest.approx(
        {"thought_dependence": dependence, "blank_effect": obeys / 2, "swap_effect": float(obeys)}
    )


def test_a_model_is_probed_on_its_own_probabilities(tiny):
    agent, task = disturb(rl.Agent(tiny, "reason")), Lamp()
    turn = rl.evaluate(agent, task, 1).episodes[0].turns[0]
    written = tiny.tokenizer.encode("red blue Action:")
    (own, left, right) = agent.model.log_probs([turn.prompt_ids] * 3, [written, [*written, 6], [*written, 7]])
    assert Mind(agent, task).likelihoods([(turn, "red blue")]) == pytest.approx([own.sum().item()], abs=1e-4)
    expected = (left[-1] - right[-1]).sigmoid().item()
    assert Mind(agent, task).action_odds([(turn, "red blue")])[0] == pytest.approx([expected, 1 - expected], abs=1e-4)


def test_training_logs_the_probes_and_a_checkpoint_can_be_probed(tiny):
    run = rl.train(rl.Agent(tiny, "reason", max_new_tokens=8), Lamp(), rl.PPO(), 1, warm_start=80, progress=False)
    assert {"thought_words", "thought_dependence", "swap_effect"} <= set(run.metrics)
    agent = run.load_agent()
    assert rl.probe_thoughts(agent, Lamp(), rl.evaluate(agent, Lamp(), 30).episodes)["thought_words"] > 2
    with pytest.raises(ValueError, match="no thoughts"):
        rl.probe_thoughts(rl.Agent(tiny), Lamp(), [])


def test_evaluation_takes_go_to_and_pick_up_in_turn():
    result = rl.evaluate(RandomAgent(), TASK, 20)
    assert [e.observation["mission"].split()[0] for e in result.episodes] == ["go", "pick"] * 10
    summary = result.summary()
    assert (summary["goto_return"] + summary["pickup_return"]) / 2 == pytest.approx(result.mean_return)
