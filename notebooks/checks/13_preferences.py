"""The checks of lesson 13."""

import random

import torch

from .hints import Answer, require, require_pairs, require_tensor


def check_make_pairs(answer: Answer, seed: int) -> None:
    size = 3 + seed % 2
    scores = [float(score) for score in random.Random(seed).sample(range(-20, 20), 3 * size)]
    scores[1] = scores[0]
    expected, pairs = answer.solution(scores, size), answer(list(scores), size)
    require_pairs(pairs, "(chosen, rejected)")
    are_places = all(isinstance(place, int) and 0 <= place < len(scores) for pair in pairs for place in pair)
    require(are_places, "A pair holds two places in the list, and not the scores themselves.")
    for chosen, rejected in pairs:
        require(chosen // size == rejected // size, "Compare only replies of the same group.")
        require(scores[chosen] != scores[rejected], "Leave out a pair whose scores are equal.")
        require(scores[chosen] > scores[rejected], "The reply with the higher score comes first.")
    require(len(set(pairs)) == len(pairs), "Give each pair once.")
    for pair in expected:
        require(pair in pairs, f"In groups of {size}, the pair of places {pair} is missing.")


def check_bradley_terry_loss(answer: Answer, seed: int) -> None:
    chosen, rejected = 2 * torch.randn(2, 5 + seed)
    expected = answer.run(chosen.requires_grad_(), rejected)
    mistakes = {
        "The loss is minimised, so negate the log-probability.": -expected,
        "The difference is the wrong way round. It is chosen minus rejected.": answer.solution(rejected, chosen),
        "Take the mean, not the sum.": expected * len(chosen),
        "That is the probability. Take its logarithm.": -(chosen - rejected).sigmoid().mean(),
    }
    answer.compare(mistakes, "Take the mean of -logsigmoid(chosen - rejected).")
    hint = "For a very wrong pair the sigmoid rounds to 0, and its log to -inf. Use logsigmoid."
    require(answer(chosen - 500, rejected).isfinite(), hint)


def check_pair_accuracy(answer: Answer, seed: int) -> None:
    right, wrong, tied = 5 + seed, 2, 1
    rejected = torch.randint(-5, 5, [right + wrong + tied]).float()
    chosen = rejected + torch.tensor([1.0] * right + [-1.0] * wrong + [0.0] * tied)
    answer.run(chosen, rejected)
    require_tensor(answer.result)
    mistakes = {
        "That counts the pairs that are ranked wrongly.": wrong / len(chosen),
        "A tie does not count as right.": (right + tied) / len(chosen),
        "Return the share of the pairs, not their number.": right,
    }
    answer.compare(mistakes, "Take the share of pairs with chosen > rejected.")


def check_mean_kl(answer: Answer, seed: int) -> None:
    lengths = [2, 5, 3 + seed]
    log_probs = [-torch.rand(length) for length in lengths]
    reference_log_probs = [-2 - torch.rand(length) for length in lengths]
    log_probs[0] -= 4  # the policy finds this reply less likely than the reference does
    expected = answer.run(log_probs, reference_log_probs)
    require_tensor(answer.result)
    total = expected * len(lengths)
    mistakes = {
        "The difference is the wrong way round. It is the policy minus the reference.": -expected,
        "That is the KL of one token. Sum over each reply's tokens, and average over replies.": total / sum(lengths),
        "Take the mean over the replies, not the sum.": total,
    }
    answer.compare(mistakes, "Sum the differences over each reply's tokens, and then average over the replies.")


def check_best_of_n(answer: Answer, seed: int) -> None:
    n, rewards = 3 + seed, torch.randn(12, 8)
    answer.run(rewards, n)
    mistakes = {
        "Look only at the first n replies to each prompt.": rewards.argmax(dim=1),
        "That picks the worst reply.": rewards[:, :n].argmin(dim=1),
        "Return the places of the best replies, not their rewards.": rewards[:, :n].amax(dim=1),
    }
    answer.compare(mistakes, "Take the argmax of each row's first n rewards.")
    require(answer.result.dtype == torch.long, "Places are whole numbers. Return what argmax gives.")


def check_optimal_policy(answer: Answer, seed: int) -> None:
    reference_probs, rewards, beta = torch.randn(4 + seed).softmax(dim=0), torch.randn(4 + seed), 0.5
    answer.run(reference_probs, rewards, beta)
    mistakes = {
        "Divide by the sum, so that the probabilities add up to 1.": reference_probs * (rewards / beta).exp(),
        "That leaves out the reference policy.": (rewards / beta).softmax(dim=0),
        "Divide the rewards by beta. A larger penalty makes them count less.": (
            answer.solution(reference_probs, rewards, 1 / beta)
        ),
    }
    answer.compare(mistakes, "Multiply each reference probability by exp(reward / beta), and divide by the sum.")


def check_dpo_loss(answer: Answer, seed: int) -> None:
    beta = 0.3
    log_probs = -30 * torch.rand(4, 5 + seed)  # of the chosen and the rejected, under the policy and the reference
    chosen, rejected, *references = log_probs
    answer.run(chosen.requires_grad_(), rejected, *references, beta)
    without_beta = answer.solution(*log_probs, 1)
    mistakes = {
        "That leaves out the reference policy.": answer.solution(chosen, rejected, 0, 0, beta),
        "Multiply the log-ratios by beta.": without_beta,
        "beta goes inside the sigmoid.": beta * without_beta,
        "The signs are the wrong way round. The chosen reply should gain.": answer.solution(*log_probs, -beta),
    }
    answer.compare(
        mistakes, "Work out beta * (policy - reference) for each reply, and give both to bradley_terry_loss."
    )
