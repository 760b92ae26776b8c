import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from scipy import stats

import llmrl_nb as rl
from llmrl_nb.__main__ import main
from llmrl_nb.analysis.verdict import verdicts
from llmrl_nb.evaluation.intervals import mean_interval
from llmrl_nb.runs.files import read_json, write_json

NOISE = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.lognormal(size=shape),
    "all or nothing": lambda rng, shape: rng.choice([0.14, 0.98], size=shape) + rng.normal(0, 0.02, shape),
    "at a ceiling": lambda rng, shape: np.minimum(rng.normal(500, 30, shape), 500),
}


def scores(table):
    return {f"arm {index}": dict(enumerate(row)) for index, row in enumerate(table)}


@pytest.mark.parametrize(("arms", "seeds"), [(2, 3), (3, 3), (2, 8)])
@pytest.mark.parametrize("noise", NOISE)
def test_equal_arms_are_called_different_at_most_about_5_per_cent_of_the_time(noise, arms, seeds):
    rng = np.random.default_rng(0)
    tables = NOISE[noise](rng, (2000, arms, seeds)) + rng.normal(size=(2000, 1, seeds))  # a seed's shared luck
    wrong = np.array([[verdict.outcome == "better" for verdict in verdicts(scores(table))] for table in tables])
    print(f"{noise}, {arms} arms, {seeds} seeds: {wrong.mean():.1%} a pair, {wrong.any(axis=1).mean():.1%} for any")
    assert wrong.mean() < 0.06  # 5%, and two standard errors of this simulation
    # Three coin flips against three differ on every one in 1 pair of 32. No test can see through that.
    assert wrong.any(axis=1).mean() < (0.10 if noise == "all or nothing" and arms == 3 else 0.06)


def test_a_real_difference_is_found_despite_shared_luck():
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(300, 2, 3)) + 50 * rng.normal(size=(300, 1, 3)) + [[0], [6]]
    assert (
        np.mean([str(verdicts(scores(table))[0]).startswith("arm 1 is better than arm 0") for table in tables]) > 0.85
    )


def test_the_tests_match_scipy():
    a, b = [3.0, 4.5, 5.0, 7.0], [1.0, 4.0, 2.0, 2.5]
    paired, apart = verdicts(scores([a, b]))[0], verdicts({"a": dict(enumerate(a)), "b": dict(enumerate(b, 9))})[0]
    for ours, theirs in ((paired, stats.ttest_rel(a, b)), (apart, stats.ttest_ind(a, b, equal_var=False))):
        assert (ours.p, *ours.interval) == pytest.approx((theirs.pvalue, *theirs.confidence_interval()))
    assert mean_interval(a) == pytest.approx(tuple(stats.ttest_1samp(a, 0).confidence_interval()))


def test_edge_cases():
    assert verdicts(scores([[1, 2], [90, 91]]))[0].outcome == "too few seeds to tell"
    assert verdicts(scores([[500] * 3] * 2))[0].outcome == "no clear difference"


def test_arms_that_are_paid_by_different_rewards_get_no_verdict_on_a_return():
    folder = ROOT / "data/runs/reward_hacking"
    comparison = rl.compare(folder)
    for verdict in (comparison.verdict, comparison.verdict_at_equal()):
        assert "careless against repaired: no verdict. They are paid by different rewards" in verdict
        assert "better" not in verdict
    assert rl.compare(folder, metric="success_rate").verdict.startswith("repaired is better than careless")


@pytest.mark.parametrize(("weights", "is_judged"), [([0, 1, 1], True), ([0, 2, 2], False)])
def test_the_same_rewards_with_other_weights_get_no_verdict_either(weights, is_judged):
    for arm, arms_weights in (("first", [0, 1, 1]), ("second", weights)):
        for run in shutil.copytree(ROOT / "data/runs/reward_hacking/careless", Path("study", arm)).glob("*/main"):
            config = read_json(run / "config.json")
            config["task"]["weights"] = arms_weights
            write_json(run / "config.json", config)
            write_json(run.parent / "cell.json", {"arm": arm})
    assert ("no clear difference" if is_judged else "no verdict") in rl.compare("study").verdict


def test_a_pair_with_no_verdict_leaves_the_other_pairs_as_they_would_be_alone():
    table = scores([[3.0, 4.5, 5.0], [1.0, 2.0, 3.5], [50.0, 60.0, 70.0]])
    alike, *unlike = verdicts(table, {"arm 0": "exact", "arm 1": "exact", "arm 2": "generous"})
    assert alike.p == pytest.approx(stats.ttest_rel([3.0, 4.5, 5.0], [1.0, 2.0, 3.5]).pvalue)
    assert [verdict.outcome for verdict in unlike] == ["no verdict"] * 2


@pytest.fixture
def study(tiny, tmp_path):
    for name, lr in (("slow", 0.0), ("fast", 1e-3)):
        for seed in range(3):
            options = {"seed": seed, "eval_episodes": 8, "run_dir": f"study/{name}{seed}/main", "progress": False}
            rl.train(rl.Agent(tiny), rl.make_task("blackjack"), rl.PPO(episodes=8, lr=lr), 2, **options)
    return tmp_path / "study"


def test_compare_groups_runs_by_their_settings_and_pairs_their_evaluation(study):
    comparison = rl.compare(study)
    assert comparison.table["seeds"].to_dict() == {"PPO algorithm.lr=0.001": 3, "PPO algorithm.lr=0.0": 3}
    assert "3 paired seeds" in comparison.verdict
    slow, fast = ([e.seed for e in rl.load_run(study / name / "main").episodes()] for name in ("slow1", "fast1"))
    assert slow == fast
    afters = [rl.load_run(study / f"slow{seed}/main").summary["after"]["mean_return"] for seed in range(3)]
    assert comparison.table["after"].iloc[1] == pytest.approx(np.mean(afters))
    (study / "fast2/main/summary.json").unlink()
    assert "too few seeds" in rl.compare(study).verdict
    assert "unfinished: fast2/main" in repr(rl.compare(study))
    with pytest.raises(ValueError, match="Did you mean 'success_rate'"):
        rl.compare(study, metric="success")


def test_more_invalid_replies_are_not_called_better(study):
    for seed, path in enumerate(sorted(study.glob("*/main/summary.json"))):
        summary = json.loads(path.read_text(encoding="utf-8"))
        summary["after"]["invalid_rate"] = 0.5 + seed / 100 if "slow" in path.parts[-3] else 0.0
        path.write_text(json.dumps(summary), encoding="utf-8")
    assert "lr=0.0 is higher than" in rl.compare(study, metric="invalid_rate").verdict


def test_seeds_with_one_score_give_no_interval_and_no_winner(study):
    for path in study.glob("*/main/summary.json"):
        summary = json.loads(path.read_text(encoding="utf-8"))
        summary["after"] |= {"mean_return": 0.26 if "slow" in path.parts[-3] else 0.36, "success_rate": None}
        path.write_text(json.dumps(summary), encoding="utf-8")
    comparison = rl.compare(study)
    assert comparison.table[["low", "high"]].isna().all(axis=None)
    assert "too few seeds to tell (+0.1, the same in every seed, p = 0.25, 3 paired seeds)" in repr(comparison)


def test_the_report_keeps_arm_names_as_text(study, capsys):
    for cell in study.iterdir():
        name = "=1+1" if cell.name.startswith("slow") else "<script>$x^$"
        (cell / "cell.json").write_text(json.dumps({"arm": name}), encoding="utf-8")
    assert main(["report", str(study)]) == 0
    assert "paired seeds" in capsys.readouterr().out
    table = pd.read_csv(study / "report/table.csv")
    assert set(table["arm"]) == {"'=1+1", "<script>$x^$"}
    assert {"low", "high", "efficiency_env_steps", "efficiency_tokens", "efficiency_seconds"} < set(table)
    assert "<script>" not in (study / "report/report.html").read_text(encoding="utf-8")
    assert main(["report", "nowhere"]) == 2


def test_a_verdict_at_equal_tokens_reads_a_wordy_arm_early(study):
    for path in study.glob("*/main/metrics.jsonl"):
        tokens = 10 if "slow" in path.parts[-3] else 20
        rows = [{"reply_tokens": tokens, "steps": 5, "reward_per_step": reward} for reward in (1.0, 3.0)]
        path.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    comparison = rl.compare(study)
    assert "20 reply tokens: PPO algorithm.lr=0.001 1, PPO algorithm.lr=0.0 2.98" in comparison.verdict_at_equal()
    assert "no clear difference" in comparison.verdict_at_equal("steps")
