"""Lesson 14: its count of compute against the model's real passes, its budget, its losses and its viewer."""

from types import SimpleNamespace

import pytest
import torch
from helpers import ROOT, code_cells, disturb, run_lesson, stopping_at, weights

import llmrl_nb as rl
from lessons import distillation
from llmrl_nb.course.solutions import solutions

pytestmark = pytest.mark.filterwarnings("ignore:In update")
LESSON = "14_distillation"
DEFINITIONS = ("def demonstrations_cost", "def imitate", "class ForwardKL", "def distilling_cost", "@dataclass")


@pytest.fixture
def lesson(tiny_folder):
    """Its functions and classes, with none of its trainings, and a teacher whose weights are random."""
    lesson = run_lesson(LESSON, tiny_folder(), until="alone = ", updates=50, lesson=False)
    exec("\n".join(solutions(ROOT / f"notebooks/{LESSON}.ipynb").values()), lesson)
    for cell in code_cells(LESSON):
        if any(words in cell.source for words in DEFINITIONS):
            exec(cell.source.removeprefix("%lesson_only").rpartition("\n\n\n")[0], lesson)
    lesson["teacher"] = disturb(lesson["new_agent"](5), 0.3)
    return SimpleNamespace(**lesson)


def rare(reply, answer):
    """The tiny model earns it now and then, by luck."""
    return float(reply == answer or len(reply) % 11 == 0)


def test_the_charge_for_rl_and_demonstrations_is_what_the_package_trains_on(lesson, monkeypatch):
    trained, score_batch = [], rl.Agent.score_batch

    def spy(agent, batch):
        if torch.is_grad_enabled():
            trained[-1] += batch.turns
        return score_batch(agent, batch)

    class Tally(rl.Callback):
        def on_episodes(self, training):
            trained.append([])

        def on_update(self, training):
            passes = 3 * lesson.tokens_in([rl.Episode(0, turns=[turn]) for turn in trained[-1]])
            charged = lesson.demonstrations_cost(training.episodes) - lesson.tokens_in(training.episodes)
            training.metrics |= {"passes": passes, "charged": charged}

    monkeypatch.setattr(rl.Agent, "score_batch", spy)
    rows = [{"prompt": f"with {a} {b}", "answer": "red blue"} for a in range(2, 12) for b in range(2, 12)]
    task = rl.PromptTask(rows, rewards=[rare], reply_tokens=4, demonstration="answer")
    options = {"eval_episodes": 2, "progress": False, "callbacks": [Tally()]}
    metrics = rl.train(lesson.new_agent(), task, lesson.rl_algorithm, 3, **options).metrics
    assert metrics["imitation_share"].any() and metrics["success_rate"].any()
    assert metrics["charged"].tolist() == metrics["passes"].tolist()


def test_an_arm_stops_at_its_budget_even_after_a_stop_and_a_new_budget_trains_anew(lesson):
    def train(name, budget):
        algorithm = lesson.ForwardKL(lesson.teacher, episodes=2)
        return lesson.train_arm(name, lesson.new_agent(), lesson.task, algorithm, lambda episodes: 100, budget)

    with stopping_at(2), pytest.raises(KeyboardInterrupt):
        train("arm", 350)
    assert train("arm", 350).history["cost"].tolist() == [100, 200, 300, 400]
    assert train("arm", 150).history["cost"].tolist() == [100, 200]
    assert train("arm", 350).total("cost") == 400


def test_with_nothing_to_keep_expert_iteration_spends_its_budget_on_sampling_and_moves_no_weight(lesson):
    student = lesson.new_agent()
    before = weights(student)
    costs = lesson.imitate(student, student, tries=2, budget=600).history["cost"]
    assert costs.iloc[0] == lesson.tokens_in(rl.play(student, lesson.task, 2 * lesson.PROMPTS, 0, group_size=2))
    assert costs.iloc[-2] < 600 <= costs.iloc[-1]
    assert torch.equal(weights(student), before)


def test_the_readers_forward_kl_is_the_packages_and_the_sampled_tokens_credit_is_the_log_ratio(lesson):
    student, teacher = lesson.untrained, lesson.teacher
    (episode,) = rl.play(student, lesson.task, 1)
    kinds = (lesson.ForwardKL, lesson.ReverseKL, rl.Distill)
    forward, reverse, packages = (kind(teacher).disagreement(student, episode)[0] for kind in kinds)
    torch.testing.assert_close(forward, packages)
    assert not torch.allclose(reverse, packages, atol=1e-3)
    (advantages,) = lesson.SampledToken(teacher=teacher).credit([episode])
    logratio = teacher.log_probs(episode.turns)[0] - student.log_probs(episode.turns)[0]
    torch.testing.assert_close(advantages, logratio, atol=0.05, rtol=0)


def test_the_gradients_that_the_lesson_derives_are_autograds(lesson):
    logits, teacher = torch.randn(6, requires_grad=True), torch.randn(6).log_softmax(-1)

    def gradient(function):
        return torch.autograd.grad(function(logits.log_softmax(-1)), logits)[0]

    student = logits.detach().log_softmax(-1)
    forward = gradient(lambda log_probs: lesson.forward_kl(log_probs, teacher))
    reverse = gradient(lambda log_probs: lesson.reverse_kl(log_probs, teacher))
    expected_credit = student.exp() * lesson.teacher_advantages(student, teacher)
    torch.testing.assert_close(forward, student.exp() - teacher.exp())
    torch.testing.assert_close(reverse, student.exp() * (student - teacher - lesson.reverse_kl(student, teacher)))
    torch.testing.assert_close(-reverse, gradient(lambda log_probs: (expected_credit * log_probs).sum()))


def test_the_cells_settings_reach_any_algorithm_and_an_override_wins():
    settings = SimpleNamespace(algorithm=rl.PPO(lr=0.5), overrides=["algorithm.lr"])
    algorithm = distillation.chosen_algorithm(settings, lr=0.1, episodes=12, group_size=4)
    assert (type(algorithm), algorithm.lr, algorithm.episodes, algorithm.group_size) == (rl.PPO, 0.5, 12, 1)


def test_the_viewer_shades_by_the_divergence_and_keeps_text_as_text():
    page = distillation.shaded_reply("<i>x", ["<script>", " a", "\n"], ["<b>", "b", "c"], [-1e-6, 4.0, 50.0])
    assert all(tag not in page for tag in ("<i>", "<script>", "<b>")) and "&lt;script&gt;" in page
    assert "·a" in page and "↵" in page and "-0.0" not in page
    assert page.index("0,0.00)") < page.index("0,0.35)") < page.index("0,0.70)")


@pytest.mark.parametrize("hint", [None, "answer"])
def test_the_viewers_teacher_reads_the_hint_that_it_teaches_with(lesson, hint):
    student, teacher = lesson.new_agent(), lesson.teacher
    (episode,) = rl.play(student, lesson.task, 1)
    turn, question = episode.turns[0], episode.row["prompt"]
    prompt = turn.prompt.replace(question, f"{question}\n\n{episode.row[hint]}") if hint else turn.prompt
    prompt_ids = teacher.chat.encode_prompt(prompt)
    contexts = [prompt_ids + turn.reply_ids[:place] for place in range(len(turn.reply_ids))]
    expected = [reply.tokens[0] for reply in teacher.model.sample(contexts, 1, temperature=0.0)]

    assert distillation.teachers_choices(rl.Distill(teacher, hint=hint), student, episode) == expected
