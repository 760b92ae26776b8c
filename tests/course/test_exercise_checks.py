"""The checks in notebooks/checks, against right and wrong answers, and the solutions, against other sources."""

import ast
import re
from functools import cache
from itertools import combinations
from statistics import fmean

import nbformat
import numpy as np
import pytest
import torch
from helpers import ROOT
from scipy import special, stats

from llmrl_nb.course import Exercises
from llmrl_nb.course.solutions import library_imports, solutions
from llmrl_nb.learning import credit

NOTEBOOKS = {path.stem: path for path in sorted(ROOT.glob("notebooks/*.ipynb"))}
LESSON_OF = {name: lesson for lesson, notebook in NOTEBOOKS.items() for name in solutions(notebook)}
SOLUTIONS = {name: code for notebook in NOTEBOOKS.values() for name, code in solutions(notebook).items()}
STUBS = {
    ast.parse(cell.source).body[0].name: cell
    for notebook in NOTEBOOKS.values()
    for cell in nbformat.read(notebook, as_version=4).cells
    if cell.metadata.get("tags") == ["exercise"]
}

STANDARDISED_APART = "torch.cat([standardise(discounted_returns(each.learning_rewards, gamma)) for each in episodes])"
JOINED = "sum((each.learning_rewards for each in episodes), []), gamma)"
# The exercise, a change to its solution, and words of the hint that it should get.
MISTAKES = [
    ("play_episode", " or truncated", "", "after the episode is truncated"),
    ("play_episode", "+= reward", "= reward", "last reward alone"),
    ("play_episode", "seed=seed", "", "Pass the seed on"),
    ("steer", " + 0.5 * swing", "", "both the angle and the swing"),
    ("steer", "> 0", "< 0", "get under it"),
    ("steer", "1 if angle_soon > 0 else 0", "state[3] + state[2] > 0", "Use int()"),  # CartPole refuses NumPy's True
    ("steer", "1 if angle_soon > 0 else 0", "float(angle_soon > 0)", "whole number"),
    ("confidence_interval", " ** 0.5", "", "not by n"),
    ("confidence_interval", "1.96 * ", "", "1.96 standard errors"),
    ("action_policy", ".exp()", "", "logarithms"),
    ("action_policy", " / probabilities.sum()", "", "add up to 1"),
    ("discounted_returns", "rewards[t] +", "(t == len(rewards) - 1) * rewards[t] +", "last reward alone"),
    ("discounted_returns", "reversed(range(len(rewards)))", "range(len(rewards))", "earlier rewards"),
    ("standardise", " + 1e-4", "", "0 / 0"),
    ("standardise", ".std()", ".var()", "variance"),
    ("reinforce_loss", "return -", "return ", "minus sign"),
    ("reinforce_loss", ".mean()", ".mean().detach()", "no gradient"),
    ("reinforce", "optimiser.zero_grad()", "", "piling up"),
    ("reinforce", "standardise(returns)", "returns", "no baseline"),
    ("reinforce", "standardise(returns)", STANDARDISED_APART, "whole batch"),
    ("reinforce", "episode.learning_rewards, gamma) for episode in episodes", JOINED, "leaking"),
    ("reinforce", "optimiser.step()", "", "did not move"),
    ("reinforce", " / len(episodes)", "", "The training is right"),
    ("advantages_in_groups", "dim=1", "dim=0", "within columns"),
    ("advantages_in_groups", " + 1e-4", "", "tied group"),
    ("td_errors", "torch.cat([values[1:], torch.zeros(1)])", "values.roll(-1)", "not the first value"),
    ("td_errors", "gamma * ", "", "discount is missing"),
    ("gae", "gamma * lam", "lam", "lambda alone"),
    ("gae", "gamma * lam", "gamma", "gamma alone"),
    ("critic_loss", "0.5 * ", "", "half"),
    ("critic_loss", ".mean()", ".sum()", "not the sum"),
    ("policy_loss", "clamp(1 - clip, ", "clamp(max=", "from below too"),
    ("policy_loss", "torch.minimum(ratio * advantages, ", "(", "never clipped"),
    (
        "ppo_update",
        "scores.log_probs, old_log_probs",
        "scores.log_probs, scores.log_probs.detach()",
        "Every ratio is 1",
    ),
    ("ppo_update", "loss - entropy", "loss + entropy", "Subtract the entropy"),
    ("ppo_update", "value_weight * ", "0 * ", "critic does not learn"),
    ("place_after", "return forward, -right", "return -forward, right", "the other turn"),
    ("place_after", "return -forward, right", "return forward, right", "straight ahead"),
    ("place_after", "forward - 1", "forward + 1", "comes nearer"),
    ("mean_return", "for taken in steps", "for taken in steps if taken", "still counts"),
    ("mean_return", "/ limit", "/ 64", "not 64"),
    ("policy_from_tokens", "tokens.mean()", "tokens.sum()", "a score is the mean"),
    ("policy_from_tokens", ".softmax(dim=0)", ".exp()", "add up to 1"),
    ("bootstrapped_returns", "0.0 if terminated else last_value", "0.0", "start from the critic"),
    ("bootstrapped_returns", "0.0 if terminated else ", "", "ignore the last value"),
    ("bootstrapped_returns", "insert(0, ", "append(", "backwards"),
    ("mean_return_so_far", "<= now", "< now", "counts too"),
    ("mean_return_so_far", "(limit if", "(0 if", "has not ended"),
    ("mean_return_so_far", "(limit if", "(limit + 1 if", "count as 0"),
    ("wilson_interval", "(rate + k / 2) / (1 + k)", "rate", "centre"),
    ("wilson_interval", "1.96**2", "1.96", "1.96 squared"),
    ("wilson_interval", "centre - half_width, centre + half_width", "centre", "tuple of 2 numbers"),
    ("interval_of_difference", "math.sqrt(first_half_width**2 + second_half_width**2)", "0.07", "do not add"),
    ("interval_of_difference", "    return", "    difference = -difference\n    return", "second minus"),
    ("normalised_score", "(bot_score - random_score)", "bot_score", "Divide by the distance"),
    ("normalised_score", "(score - random_score)", "max(score - random_score, 0)", "be negative"),
    ("reword", "\\w+", "\\S+", "punctuation"),
    ("reword", 'r"\\w+"', '"|".join(words)', "whole words"),
    ("read_action", "[-1]", "[1]", "LAST marker"),
    ("read_action", "marker not in reply", "False", "no marker"),
    ("read_action", ".lower()", "", "letter case"),
    ("lambda_returns", "next_return = last_value", "next_return = 0", "are last_value"),
    ("lambda_returns", "(1 - lam) * next_value + lam", "lam * next_value + (1 - lam)", "wrong way round"),
    ("token_advantages", "+= step_return", "= step_return", "pays its cost too"),
    ("token_advantages", "token_return - value", "token_return", "Subtract each"),
    ("token_advantages", "-cost", "cost", "lowers the reward"),
    ("total_variation", " / 2", "", "halve"),
    ("total_variation", ".abs()", "", "absolute"),
    ("swap_effect", "(turn, thoughts[index - 1])", "(turns[index - 1], thoughts[index - 1])", "Keep the turn"),
    ("swap_effect", " / len(distances)", "", "not the sum"),
    ("is_right", '== "####" + bare(answer)', ".endswith(bare(answer))", "start with ####"),
    ("is_right", "reply.strip()", "reply", "Blank lines"),
    ("is_right", '.split("\\n")', ".splitlines()", "empty reply"),
    ("is_right", "bare(answer)", "answer", "from the answer too"),
    ("points_lost", "best_guess - lenient, lenient - strict", "1 - lenient, 1 - strict", "one step down"),
    ("points_lost", "best_guess - lenient, lenient - strict", "lenient - best_guess, strict - lenient", "higher"),
    ("paired_interval", "changes.std()", "(before.var() + after.var()).sqrt()", "not paired"),
    ("paired_interval", "after - before", "before - after", "after minus before"),
    ("pass_at_k", "math.comb(n - c, k) / math.comb(n, k)", "(1 - c / n) ** k", "biased"),
    ("pass_at_k", "1 - math", "math", "Subtract it from 1"),
    ("smallest_group", "return size", "return 14", "depends on p"),
    ("smallest_group", "p**size + ", "", "every episode succeeds"),
    ("mean_entropy", "torch.xlogy(policy, policy)", "(policy * policy.log())", "xlogy"),
    ("mean_entropy", "-torch", "torch", "minus sign"),
    ("state_effect", " / 2", "", "halve"),
    ("state_effect", ".abs()", "", "absolute"),
    ("explained_variance", "(targets - values).var()", "(targets - values).square().mean()", "mean square"),
    ("explained_variance", "1 - ", "", "Subtract the ratio"),
    ("BigLake", '"down", "right"', '"right", "down"', "own order"),
    ("BigLake", ", column {column + 1}", "", "read alike"),
    ("BigLake", "is_slippery=False, ", "", "slippery"),
    ("neighbours", "0 <= next_", "next_", "wraps round"),
    ("neighbours", "return seen", "return seen[::-1]", "Keep the order"),
    ("leave_one_out", "returns - mean_of_others", "returns - returns.mean()", "Leave it out"),
    ("leave_one_out", "(len(returns) - 1)", "len(returns)", "one fewer"),
    ("credit_for_turns", " * len(episode.turns)", "", "Repeat it"),
    ("credit_for_turns", "    credit = []", "    credit, group_size = [], len(episodes)", "one group"),
    ("seeds_interval", "stats.t.ppf(0.975, n - 1)", "1.96", "too narrow"),
    ("seeds_interval", "ddof=1", "", "ddof=1"),
    ("paired_p_value", "2 * ", "", "one tail"),
    ("paired_p_value", "abs(t)", "t", "absolute value"),
    ("holm", " - rank", "", "Bonferroni"),
    ("holm", "corrected[index]", "corrected[rank]", "Those are sorted"),
    ("holm", "max(highest_so_far, ", "(", "highest so far"),
    ("detectable_difference", " + stats.t.ppf(0.8, n - 1)", "", "half the time"),
    ("detectable_difference", " / np.sqrt(n)", "", "square root"),
    ("sample_group", "top_k=0,", "", "top-k is still on"),
    ("sample_group", "top_p=1.0,", "", "top-p"),
    ("sample_group", "temperature=1.0,", "", "temperature"),
    ("sample_group", "[:, prompt_ids.shape[1] :]", "", "starts with the prompt"),
    ("sample_group", "eos_token_id=stop_id,", "", "after its stop token"),
    ("reply_mask", "stops_before == 0", "reply_ids != stop_id", "stop token is masked out"),
    ("reply_mask", "== 0", "> 0", "wrong way round"),
    ("token_log_probs", " - 1 : -1]", " :]", "Off by one"),
    ("token_log_probs", "log_softmax", "softmax", "probabilities"),
    ("token_log_probs", ".squeeze(2)", ".squeeze(2).detach()", "no gradient"),
    ("token_log_probs", ".squeeze(2)", "", "shape"),
    ("token_log_probs", ".squeeze(2)", ".squeeze(2).to(DEVICE)", "will not have `DEVICE`"),
    ("group_advantages", " + 1e-4", "", "tied group"),
    ("group_advantages", ".std()", ".var()", "variance"),
    ("clipped_loss", "-torch", "torch", "negate"),
    ("clipped_loss", "minimum", "maximum", "larger"),
    ("clipped_loss", "[:, None]", "", "along the tokens"),
    ("kl_estimate", "reference_log_probs - log_probs", "log_probs - reference_log_probs", "upside down"),
    ("kl_estimate", "log_q.exp() - 1 ", "", "can be negative"),
    ("kl_estimate", "- 1 - log_q", "- 1 - log_q.log()", "NaN"),
    ("train", "optimiser.zero_grad()", "pass", "zero_grad"),
    ("train", "schedule.step()", "pass", "never falls"),
    ("train", "yield groups", "return groups", "yields nothing"),
    ("sample_group", "repetition_penalty=1.0,", "", "repetition_penalty"),
    ("reply_mask", "stops_before == 0", "(stops_before == 0).long()", "True and False"),
    ("group_advantages", "return (rewards - rewards.mean())", "return rewards.sub_(rewards.mean())", "changes an"),
    ("place_after", "return -forward, right", "return -forward, -abs(right)", "sign"),
    ("is_right", '== "####" + bare(answer)', '.split(".")[0] == "####" + bare(answer)', "whole answer"),
    ("names_answer", '"<tool_call>" in reply', 'reply.startswith("<tool_call>")', "anywhere"),
    ("precision", "len(words_of(reply))", "len(reply.split())", "words_of"),
    ("mean_kl", "policy.sum() - reference.sum()", "(policy - reference).sum().abs()", "Sum the differences"),
    ("words_of", ".lower()", "", "lower case"),
    ("words_of", 're.findall(r"\\w+", text.lower())', "text.lower().split()", "Punctuation"),
    ("mentions_answer", "answer.lower()", "answer", "capital letter"),
    ("mentions_answer", "words_of(reply)", "reply.lower()", "longer word"),
    ("overlap_with_note", "/ len(words_of_note)", "/ len(words_of(note))", "different words in the note"),
    ("overlap_with_note", "words_of_note & ", "", "the note has too"),
    ("overlap_with_note", "/ len(words_of_note)", '* float("nan")', "NaN"),
    ("is_useful", "mentions_answer(reply, answer)", "1.0", "mention the answer too"),
    ("is_useful", " & ", " >= ", "Any one"),
    ("most_suspicious", ", reverse=True", "", "lowest rewards"),
    ("most_suspicious", '["check"] == 0', '["check"] == 1', "check is 0"),
    ("most_suspicious", "[:count]", "", "only `count`"),
    ("precision", "1 / len", "words_of(reply).count(answer.lower()) / len", "Count the answer once"),
    (
        "precision",
        "if not mentions_answer(reply, answer)",
        "if reply and not mentions_answer(reply, answer)",
        "by zero",
    ),
    ("make_tool", "ValueError", "KeyError", "bare KeyError"),
    ("make_tool", "{name}", "that", "unknown name in the error"),
    ("make_tool", "name: str", "name: int", "type hint is `str`"),
    ("make_tool", '"""Look up the name of a person\'s manager."""', "", "docstring"),
    ("names_answer", '"<tool_call>" in reply', "False", "calls the tool"),
    ("names_answer", ".lower() in reply.lower()", " in reply", "Case"),
    ("write_call", "json.dumps", "str", "double quotes"),
    ("write_call", "\\n", "", "three lines"),
    ("worked_example", '{"name": row["manager"]}', '{"name": row["person"]}', "second call"),
    ("worked_example", '"tool"', '"user"', "role 'tool'"),
    ("trained_mask", "append(in_a_reply)", "append(in_a_reply and token != stop_id)", "chooses the stop token"),
    ("trained_mask", "tokens_so_far[-len(opening) :] == opening", "token == opening[-1]", "whole opening"),
    ("trained_mask", "token == stop_id", "False", "ends with its stop token"),
    ("supervised_loss", "[mask]", "", "every token"),
    ("supervised_loss", "[mask].mean()", ".mul(mask).mean()", "number of trained tokens"),
    ("make_pairs", "(second, first)", "(first, second)", "higher score comes first"),
    ("make_pairs", "elif scores[second] > scores[first]", "else", "scores are equal"),
    ("make_pairs", "start, start + group_size", "start, len(scores)", "same group"),
    ("make_pairs", "start, start + group_size", "start + 1, start + group_size", "is missing"),
    ("bradley_terry_loss", "chosen - rejected", "rejected - chosen", "wrong way round"),
    ("bradley_terry_loss", "logsigmoid(chosen - rejected)", "(chosen - rejected).sigmoid().log()", "Use logsigmoid"),
    ("pair_accuracy", ">", ">=", "tie"),
    ("pair_accuracy", "mean", "sum", "not their number"),
    ("mean_kl", "policy.sum() - reference.sum()", "reference.sum() - policy.sum()", "wrong way round"),
    ("mean_kl", ".mean()", ".sum()", "not the sum"),
    ("best_of_n", "[:, :n]", "", "first n"),
    ("best_of_n", "argmax", "amax", "not their rewards"),
    ("optimal_policy", " / weights.sum()", "", "add up to 1"),
    ("optimal_policy", "/ beta", "* beta", "Divide the rewards"),
    ("dpo_loss", "beta * ", "", "by beta"),
    ("dpo_loss", "(chosen_rewards, rejected_rewards)", "(beta * chosen, beta * rejected)", "leaves out the reference"),
    ("tokens_in", "{turn.prompt_ids for turn in turns}", "[turn.prompt_ids for turn in turns]", "a prompt once"),
    ("tokens_in", "sum(len(prompt) for prompt in prompts) + ", "", "leaves out the prompts"),
    ("tokens_in", "len(turn.reply_ids) for turn in turns", "map(len, {t.reply_ids for t in turns})", "Every reply"),
    ("unsolved_groups", "not any", "not all", "even one success"),
    ("unsolved_groups", "not any(episode.success for episode in group)", "len({e.success for e in group}) < 2", "tied"),
    ("unsolved_groups", "[group for", "[group[0] for", "whole groups"),
    ("right_replies", "if episode.success", "if True", "that failed"),
    ("right_replies", "turn.prompt_ids, turn.reply_ids", "turn.reply_ids", "no repeat"),
    ("right_replies", "turn.prompt_ids, turn.reply_ids", "turn.prompt_ids", "repeat"),
    ("right_replies", "turn.prompt_ids, turn.reply_ids", "id(episode)", "only once"),
    ("right_replies", "] = episode", "] = turn", "episodes themselves"),
    ("forward_kl", "teacher_log_probs.exp()", "teacher_log_probs", "Use .exp()"),
    ("forward_kl", "(teacher_log_probs - log_probs)", "-log_probs", "cross-entropy"),
    ("forward_kl", "dim=-1", "dim=0", "last dimension"),
    (
        "forward_kl",
        "    return",
        "    log_probs, teacher_log_probs = teacher_log_probs, log_probs\n    return",
        "other",
    ),
    ("reverse_kl", "log_probs.exp()", "log_probs.exp().detach()", "gradient is not"),
    ("reverse_kl", "(log_probs - teacher_log_probs)", "(teacher_log_probs - log_probs)", "never negative"),
    ("reverse_kl", "(log_probs - teacher_log_probs)", "(log_probs.exp() / teacher_log_probs.exp()).log()", "rounds"),
    ("teacher_advantages", "teacher_log_probs - log_probs", "log_probs - teacher_log_probs", "sign is wrong"),
    ("teacher_advantages", " - log_probs", "", "Subtract the student's"),
]
OTHER_RIGHT_ANSWERS = [
    ("steer", "1 if angle_soon > 0 else 0", "int(angle + swing > 0)"),
    ("action_policy", "probabilities / probabilities.sum()", "log_probs.softmax(dim=0)"),
    ("standardise", "1e-4", "1e-8"),
    ("credit_for_turns", "return credit", "return torch.tensor(credit)"),
    ("paired_p_value", "2 * stats.t.sf(abs(t), n - 1)", "stats.ttest_rel(first, second).pvalue"),
    ("group_advantages", "1e-4", "1e-8"),
    ("kl_estimate", "log_q.exp() - 1", "log_q.expm1()"),
    ("words_of", "\\w+", "[a-z0-9]+"),
    ("mentions_answer", "float(", "bool("),
    ("make_pairs", "return pairs", "return sorted(pairs)"),
    ("optimal_policy", "weights / weights.sum()", "weights.log().softmax(dim=0)"),
    (
        "train",
        "            optimiser.zero_grad()\n            loss.b",
        "            policy.zero_grad()\n            loss.b",
    ),
]


@cache
def notebook_of(lesson):
    namespace = {"DEVICE": "cpu"}
    exec(library_imports(NOTEBOOKS[lesson]), namespace)
    return namespace, Exercises(lesson, namespace)


def check(name, code, capsys):
    namespace, exercises = notebook_of(LESSON_OF[name])
    namespace["_ih"] = [code]
    exec(code, namespace)
    readers = namespace[name]
    exercises.check(name)
    said = capsys.readouterr().out
    is_used = namespace[name] is readers
    assert is_used == said.startswith("Correct!") == (name in re.findall(r"\w+", repr(exercises).splitlines()[0]))
    assert is_used or "the reference solution stands in" in said
    return said


@pytest.mark.parametrize("name", STUBS)
def test_a_check_passes_its_solution_and_not_its_stub_or_a_function_that_returns_nothing(name, capsys):
    stub = ast.unparse(ast.parse(STUBS[name].source).body[0])
    assert check(name, SOLUTIONS[name], capsys).startswith("Correct!")
    assert check(name, stub, capsys).startswith("Not solved yet")
    assert " nothing" in check(name, stub.replace("raise NotImplementedError", "pass"), capsys)
    assert "ZeroDivisionError" in check(name, stub.replace("raise NotImplementedError", "1 / 0"), capsys)
    assert sum(mistake[0] == name for mistake in MISTAKES) >= 2


@pytest.mark.parametrize(("name", "right", "wrong", "hint"), MISTAKES)
def test_a_check_names_the_mistake(name, right, wrong, hint, capsys):
    assert right in SOLUTIONS[name]
    said = check(name, SOLUTIONS[name].replace(right, wrong), capsys)
    assert said.startswith("Not quite") and hint in said


@pytest.mark.parametrize(("name", "ours", "theirs"), OTHER_RIGHT_ANSWERS)
def test_a_check_passes_another_right_answer(name, ours, theirs, capsys):
    assert ours in SOLUTIONS[name]
    assert check(name, SOLUTIONS[name].replace(ours, theirs), capsys).startswith("Correct!")


def test_no_two_lessons_have_an_exercise_of_the_same_name():
    assert len(LESSON_OF) == len(STUBS) == sum(len(solutions(notebook)) for notebook in NOTEBOOKS.values())


def test_a_check_leaves_the_random_numbers_of_the_training_alone(capsys):
    state = torch.get_rng_state()
    check("sample_group", SOLUTIONS["sample_group"], capsys)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("lesson", NOTEBOOKS)
def test_every_solution_passes_on_the_inputs_for_marking(lesson):
    exercises, cells = Exercises(lesson, {}), list(solutions(NOTEBOOKS[lesson]).values())
    assert [exercises.mark(name, cells) for name in solutions(NOTEBOOKS[lesson])] == [""] * len(cells)
    assert repr(exercises).endswith("Reference solutions: none.")


@cache
def solutions_of(lesson):
    namespace = {}
    exec("\n".join([library_imports(NOTEBOOKS[lesson]), *solutions(NOTEBOOKS[lesson]).values()]), namespace)
    return namespace


A, B = [0.3, -1.2, 0.8, 2.0, 0.1], [0.5, 0.4, -0.7, 1.1, -0.9]
a, b = torch.tensor(A), torch.tensor(B)
p, q = a.softmax(dim=0), b.softmax(dim=0)
# The checks take the right result from the solution. Here the solutions meet a library, the package or a worked sum.
KNOWN_RESULTS = [
    ("confidence_interval", [a], stats.norm.interval(0.95, fmean(A), stats.sem(A))),
    ("action_policy", [a], special.softmax(A)),
    ("forward_kl", [p.log()[None], q.log()[None]], [stats.entropy(q, p)]),
    ("reverse_kl", [p.log()[None], q.log()[None]], [stats.entropy(p, q)]),
    ("discounted_returns", [A, 0.8], credit.returns(A, 0.8)),
    ("standardise", [a], stats.zscore(A, ddof=1)),
    ("reinforce_loss", [a, b], -np.dot(A, B) / 5),
    ("advantages_in_groups", [torch.stack([a, b])], stats.zscore([A, B], axis=1, ddof=1)),
    ("td_errors", [a, b, 0.8], credit.gae(A, B, 0, 0.8, 0)),
    ("gae", [a, b, 0.8, 0.6], credit.gae(A, B, 0, 0.8, 0.6)),
    ("critic_loss", [a, b], torch.nn.functional.mse_loss(a, b) / 2),
    ("policy_loss", [torch.tensor([2.0, 2.0]).log(), 0, torch.tensor([1.0, -1.0]), 0.2], (-1.2 + 2) / 2),
    ("place_after", [0, 3, "turn left"], (3, 0)),
    ("mean_return", [[10, None], 40], 0.775 / 2),
    ("policy_from_tokens", [[a, b[:2]], True], special.softmax([fmean(A), fmean(B[:2])])),
    ("bootstrapped_returns", [A, 2.0, False, 0.8], credit.returns([*A, 2.0], 0.8)[:-1]),
    ("mean_return_so_far", [[10, None, 30], 10, 40], 0.775),
    ("wilson_interval", [0.85, 20], stats.binomtest(17, 20).proportion_ci(method="wilson")),
    ("interval_of_difference", [(0.77, 0.83), (0.56, 0.64)], (-0.25, -0.15)),
    ("normalised_score", [0.4, 0.3, 0.8], 0.2),
    ("read_action", ["a -> left -> Right ", "->", ["left", "right"]], 1),
    ("lambda_returns", [A, B, 2.0, 0.8, 0.7], credit.gae(A, B, 2.0, 0.8, 0.7) + B),
    ("token_advantages", [1.5, A, B, 0.7], credit.token_credit(1.5, A, B, 0.7)),
    ("total_variation", [p, q], 1 - torch.minimum(p, q).sum()),
    ("is_right", ["3 * 400 = 1200\n#### $1,200\n", "1200"], 1),
    ("is_right", ["#### 1200 apples", "1200"], 0),
    ("points_lost", [0.4, 0.3, 0.02], [0.6, 0.1, 0.28]),
    ("paired_interval", [b, a], stats.norm.interval(0.95, fmean(A) - fmean(B), stats.sem(np.subtract(A, B)))),
    ("pass_at_k", [7, 2, 3], fmean(map(any, combinations([1, 1, 0, 0, 0, 0, 0], 3)))),
    ("smallest_group", [0.1], 7),
    ("mean_entropy", [torch.stack([p, q])], stats.entropy([p.tolist(), q.tolist()], axis=1).mean()),
    ("state_effect", [torch.eye(2)], 0.5),
    ("explained_variance", [a, b], 1 - np.var(np.subtract(A, B)) / np.var(A)),
    ("leave_one_out", [a], stats.zscore(A) * np.std(A) * 5 / 4),
    ("seeds_interval", [np.array(A)], stats.ttest_1samp(A, 0).confidence_interval()),
    ("paired_p_value", [np.array(A), np.array(B)], stats.ttest_rel(A, B).pvalue),
    ("holm", [np.array([0.04, 0.01, 0.045])], [0.08, 0.03, 0.08]),
    ("detectable_difference", [2.0, 4], 3.1824 + 0.9785),
    ("reply_mask", [torch.tensor([[5, 9, 9], [5, 6, 7]]), 9], [[1, 1, 0], [1, 1, 1]]),
    ("group_advantages", [a], stats.zscore(A, ddof=1)),
    ("clipped_loss", [torch.tensor([[1.5], [1.5]]).log(), torch.tensor([1.0, -1.0]), 0.1, 0.2], [[-1.2], [1.5]]),
    ("kl_estimate", [p.log(), q.log()], special.kl_div(p.numpy(), q.numpy()) / p.numpy()),
    ("overlap_with_note", ["a PEN, a day", "A pen in a box"], 0.5),
    ("precision", ["It was Oslo, Oslo", "Oslo"], 0.25),
    ("trained_mask", [[1, 2, 7, 0, 1, 7, 0], [1, 2], 0], [0, 0, 1, 1, 0, 0, 0]),
    ("supervised_loss", [a, a < 0], 1.2),
    ("make_pairs", [[1, 2, 5, 5], 2], [(1, 0)]),
    ("bradley_terry_loss", [a, b], torch.nn.functional.binary_cross_entropy_with_logits(a - b, torch.ones(5))),
    ("pair_accuracy", [a, b], 0.6),
    ("mean_kl", [[a, a], [b, a]], (sum(A) - sum(B)) / 2),
    ("best_of_n", [torch.stack([a, b]), 3], [2, 0]),
    ("optimal_policy", [p, b, 0.5], special.softmax(np.add(A, np.multiply(B, 2)))),
    ("dpo_loss", [a, b, b, a, 0.5], -special.log_expit(np.subtract(A, B)).mean()),
]


@pytest.mark.parametrize(("name", "arguments", "expected"), KNOWN_RESULTS, ids=[case[0] for case in KNOWN_RESULTS])
def test_a_solution_gives_a_known_result(name, arguments, expected):
    result = solutions_of(LESSON_OF[name])[name](*arguments)
    np.testing.assert_allclose(torch.as_tensor(result).tolist(), torch.as_tensor(expected).tolist(), atol=1e-3)
