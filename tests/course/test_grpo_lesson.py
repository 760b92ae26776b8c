"""Lesson 10: its losses against the package's and TRL's, and the records of its trainer."""

import pytest
import torch
from helpers import code_cells, recipe_of, run_lesson

import llmrl_nb as rl
from lessons.grpo import oracles, own_trainer

LESSON = "10_grpo_from_scratch"


def test_every_loss_of_the_lesson_is_the_packages_and_grpo_is_trls(tiny_folder):
    lesson = run_lesson(LESSON, tiny_folder(), until="VARIANTS = ", overrides={"algorithm.kl": 0.5})
    settings, policy, group = lesson["settings"], lesson["policy"], lesson["example"]
    group.mask[::2, 3:] = False  # replies of several lengths, and ratios beyond every clip
    group.old_log_probs += 0.2 * torch.randn_like(group.old_log_probs)

    table = oracles.compare_losses(settings, policy, group, lesson["grpo_loss"]).astype(float)
    assert list(table.index) == ["yours", "llmrl_nb", "TRL"]
    assert (table["distance from your gradient"] < 2e-3 * table["norm of the gradient"]).all()
    assert table["loss"].tolist() == pytest.approx([table["loss"].iloc[0]] * 3, abs=1e-4)

    agent, gradients = rl.Agent(**settings.agent), []
    for name in ("grpo", "dr_grpo", "dapo", "gspo", "rloo"):
        algorithm = recipe_of(LESSON, {"algorithm": name, "overrides": {"algorithm.kl": 0.5}}).algorithm
        algorithm = algorithm.with_defaults(agent, lesson["task"])
        loss, gradient = oracles.loss_and_gradient(lesson[f"{name}_loss"](policy, group), policy)
        expected_loss, expected = oracles.by_the_package(agent, algorithm, policy, group, lesson["task"].reply_tokens)
        assert loss == pytest.approx(expected_loss, abs=1e-4), name
        assert (gradient - expected).norm() < 2e-3 * expected.norm(), name
        assert all((gradient - other).norm() > 0.01 * expected.norm() for other in gradients), name
        gradients.append(gradient)


def test_a_stopped_training_starts_again_a_finished_one_is_loaded_and_an_edit_trains_anew(tiny_folder, capsys):
    lesson = run_lesson(LESSON, tiny_folder(), until="VARIANTS = ", lesson=False)
    training_cell = next(cell.source for cell in code_cells(LESSON) if "VARIANTS = " in cell.source)
    exec("def correct(reply, answer):\n    return float(len(reply) % 2)", lesson)  # which random weights can earn

    def weights_after_training():
        exec(training_cell, lesson)
        return torch.cat([weight.flatten() for weight in lesson["policy"].parameters() if weight.requires_grad])

    def stopped_after_one_update(training):
        yield next(training)
        raise KeyboardInterrupt

    policy = lesson["new_policy"]()
    code = [lesson["train"], lesson["collect_batch"], lesson["grpo_loss"]]
    training = stopped_after_one_update(code[0](policy, *code[1:], 2, 1e-3))
    with pytest.raises(KeyboardInterrupt):
        own_trainer.record(lesson["settings"], policy, training, code)

    trained = weights_after_training()
    first = lesson["run"]
    assert first.finished and first.metrics["update"].tolist() == [1, 2]
    saved = [weight for name, weight in first.load_agent().model.wrapped.named_parameters() if "lora" in name]
    assert torch.equal(torch.cat([weight.flatten() for weight in saved]), trained)
    assert torch.equal(weights_after_training(), trained)
    assert "Nothing was trained" in capsys.readouterr().out

    exec("def group_advantages(rewards):\n    return rewards", lesson)
    assert not torch.equal(weights_after_training(), trained)
    assert lesson["run"].path != first.path


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"overrides": {"algorithm.clip": 0.1}}, "does not read algorithm.clip"),
        ({"overrides": "agent: {temperature: 0.5}"}, "does not read agent.temperature"),
        ({"learning_settings": {"algorithm.epochs": 4}}, "does not read algorithm.epochs"),
        ({"algorithm": "ppo", "trainer": "plain"}, "not PPO"),
        ({"trainer": "plane"}, "Did you mean 'plain'"),
    ],
)
def test_the_plain_trainer_ignores_no_setting_in_silence(parameters, message):
    lesson = run_lesson(LESSON, None, until="def new_policy", **parameters)
    with pytest.raises(ValueError, match=message):
        own_trainer.is_chosen(lesson["trainer"], lesson["settings"])


@pytest.mark.parametrize("profile", ["laptop", "gpu"])
@pytest.mark.parametrize("algorithm", ["grpo", "drgrpo", "dapo", "gspo", "rloo"])
def test_the_plain_trainer_takes_the_lessons_own_settings(profile, algorithm):
    lesson = run_lesson(LESSON, None, until="def new_policy", profile=profile, algorithm=algorithm, device="cpu")
    assert own_trainer.is_chosen(None, lesson["settings"])
