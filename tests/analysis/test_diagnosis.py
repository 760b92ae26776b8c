import shutil

import numpy as np
import pytest
from helpers import ROOT, Lamp
from hypothesis import given
from hypothesis import strategies as st

import llmrl_nb as rl
from llmrl_nb.episodes import Turn
from llmrl_nb.training.played import state_effect

RUNS = ROOT / "data/runs"
PLANTED = {
    "failures/invalid": "invalid replies",
    "failures/cut-off": "cut-off replies",
    "failures/no-reward": "no reward seen",
    "failures/tied": "tied groups",
    "failures/runaway": "runaway KL",
    "failures/no-entropy": "collapsed entropy",
    "failures/no-critic": "a useless critic",
    "failures/blind": "a policy that ignores the state",
    "failures/tied-replies": "tied groups",
    "reasoning_collapse/induced": "collapsed reasoning",
}
UNSEEN_FAULTS = {"plain-adam", "careless", "growing"}  # flawed runs, whose metrics need not show it
HEALTHY = [
    path.parent
    for path in sorted(RUNS.glob("**/metrics.jsonl"))
    if "/".join(path.relative_to(RUNS).parts[:2]) not in PLANTED and not UNSEEN_FAULTS & set(path.parts)
]


@pytest.mark.parametrize("case", PLANTED)
def test_the_planted_cause_comes_first(case):
    first = rl.diagnose(RUNS / case / "seed=0/main")[0]
    assert first.cause == PLANTED[case]
    assert any(letter.isdigit() for letter in first.evidence) and first.advice


@pytest.mark.parametrize("case", PLANTED)
def test_no_diagnosis_says_both_to_lower_the_rate_and_to_raise_it(case):
    advice = " ".join(finding.advice for finding in rl.diagnose(RUNS / case / "seed=0/main")).lower()
    assert not ("lower lr" in advice and "raise lr" in advice)


def test_a_prompt_task_whose_cut_off_replies_earn_nothing_gets_advice_that_it_can_follow(tiny):
    rows = [{"prompt": f"Say {number}."} for number in range(40)]
    task = rl.PromptTask(rows, rewards=[lambda reply: 0.0], reply_tokens=2)
    with pytest.warns(UserWarning, match="every group tied"):
        run = rl.train(rl.Agent(tiny, "write"), task, rl.GRPO(episodes=8), 3, eval_episodes=2, progress=False)
    cut_off, no_reward = rl.diagnose(run)
    assert "raise reply_tokens" in cut_off.advice
    assert all("demonstration" in each.advice and "warm_start" not in each.advice for each in (cut_off, no_reward))


def test_a_check_does_not_take_an_unscored_reply_for_another_reward(tiny):
    def half_scored(completions, **others):
        return [1.0 if len(reply) % 2 else None for reply in completions]

    task = rl.PromptTask([{"prompt": f"Say {number}."} for number in range(40)], rewards=[half_scored], reply_tokens=2)
    causes = {finding.cause for finding in rl.check_task(task, ["a", "ab"], rl.Agent(tiny, "write"))}
    assert {"all rewards are equal", "the reward never varies"} <= causes


def test_the_healthy_runs_raise_nothing_when_finished_or_part_way(tmp_path):
    assert len(HEALTHY) > 40
    for folder in HEALTHY:
        assert not rl.diagnose(folder), folder
        rows = (folder / "metrics.jsonl").read_text(encoding="utf-8").splitlines(keepends=True)
        for name in ("config.json", "baselines.json"):
            shutil.copy(folder / name, tmp_path)
        for count in range(3, len(rows) + 1):
            (tmp_path / "metrics.jsonl").write_text("".join(rows[:count]), encoding="utf-8")
            assert not rl.diagnose(tmp_path), (folder, count)


def test_training_warns_once_as_a_cause_arises(tiny, capsys):
    run = rl.train(rl.Agent(tiny), Lamp(pay=0.0), rl.GRPO(episodes=8), 6, eval_episodes=4)
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("After update 3: No reward seen. In 24 steps")
    assert [finding.cause for finding in rl.diagnose(run)] == ["no reward seen"]


def test_a_run_that_is_too_short_or_has_not_risen_says_so(tiny):
    def train(updates):
        return rl.train(rl.Agent(tiny), Lamp(), rl.REINFORCE(lr=0.0), updates, progress=False)

    assert "this one has 0" in repr(rl.diagnose(train(0)))
    assert "has not clearly risen" in repr(rl.diagnose(train(3)))
    with pytest.raises(FileNotFoundError, match="not a run folder"):
        rl.diagnose("nowhere")


@given(st.lists(st.floats(0, 1), min_size=1, max_size=4), st.lists(st.integers(0, 3), min_size=1, max_size=20))
def test_state_effect_is_the_mean_distance_from_the_mean_policy(lefts, states):
    odds = np.array([[lefts[state % len(lefts)], 1 - lefts[state % len(lefts)]] for state in states])
    turns = [Turn(0, 0, prompt_ids=(state,), probabilities=tuple(own)) for state, own in zip(states, odds, strict=True)]
    assert state_effect(Lamp(), turns) == pytest.approx(np.abs(odds - odds.mean(0)).sum(1).mean() / 2, abs=1e-9)


def test_state_effect_counts_written_actions():
    def turns(actions):
        return [Turn(0, action, prompt_ids=(index % 2,)) for index, action in enumerate(actions)]

    assert [state_effect(Lamp(), turns(own)) for own in ([0, 1, 0, 1], [0, 0, 1, 1], [None])] == [0.5, 0, None]


def with_metrics(tmp_path, source, **columns):
    """A copy of a saved run, whose metrics have these columns in place of their own."""
    run = rl.load_run(shutil.copytree(RUNS / source, tmp_path / "copy"))
    run.metrics.assign(**columns).to_json(run.path / "metrics.jsonl", orient="records", lines=True)
    return run


def test_one_lucky_success_does_not_end_the_advice_on_rare_rewards(tiny):
    paid = iter([0.0] * 20 + [1.0])
    task = rl.PromptTask([{"prompt": f"Say {n}."} for n in range(40)], rewards=[lambda reply: next(paid, 0.0)])
    with pytest.warns(UserWarning, match="every group tied"):
        run = rl.train(rl.Agent(tiny, "write", max_new_tokens=2), task, rl.GRPO(), 5, eval_episodes=2, progress=False)
    assert run.metrics.success_rate.sum() == 1 / 32
    finding = rl.diagnose(run)[-1]
    assert finding.cause == "rewards are too rare" and "demonstration=" in finding.advice


def test_the_all_clear_tells_of_growing_replies_and_of_a_score_that_a_constant_action_matches(tmp_path):
    run = with_metrics(tmp_path, "cartpole/grpo/seed=0/main", reply_tokens=lambda m: m.steps * m["update"])
    assert "Replies have grown from 2 tokens to 49." in repr(rl.diagnose(run))
    assert "no better than" not in repr(rl.diagnose(run))
    (run.path / "baselines.json").write_text('{"always left": 500}', encoding="utf-8")
    assert "no better than 'always left', which gets 500" in repr(rl.diagnose(run))


@pytest.mark.parametrize("as_given", [list, np.array])
def test_a_check_passes_over_a_silent_reward_of_weight_0(tiny, as_given):
    rows = [{"prompt": f"Say {number}."} for number in range(40)]
    task = rl.PromptTask(rows, rewards=[lambda reply: 0.0, lambda reply: 0.0], weights=as_given([1, 0]), reply_tokens=2)
    findings = repr(rl.check_task(task, rl.Agent(tiny, "write")))
    assert "reward_1 gave nothing" in findings and "reward_2" not in findings
