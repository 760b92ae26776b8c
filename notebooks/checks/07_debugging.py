"""The checks of lesson 07."""

import torch

from .hints import TOLERANCE, Answer, require


def check_smallest_group(answer: Answer, seed: int) -> None:
    rare = 0.05 + 0.02 * seed
    hints = {
        rare: "Count up from 2, until the chance of a tie is below 0.5.",
        1 - rare: "A group in which every episode succeeds is tied too.",
        0.3: "The answer depends on p.",
        0.5: "Exactly half the time is not less than half.",
    }
    answer.try_cases(hints)


def check_mean_entropy(answer: Answer, seed: int) -> None:
    policy = torch.randn(4 + seed, 3).softmax(dim=1)
    expected = answer.run(policy)
    mistakes = {
        "Entropy is never negative. The minus sign is missing.": -expected,
        "Take the mean over the states, and not the sum.": expected * len(policy),
        "Sum over the actions, and take the mean over the states only.": expected / 3,
        "Those are the states' entropies. Return their mean.": torch.special.entr(policy).sum(dim=1),
    }
    answer.compare(mistakes, "Sum -p * log(p) along each row, then take the mean.")
    of_certainty = answer(torch.eye(2))
    require(abs(of_certainty) < TOLERANCE, "A certain choice has the entropy 0. Use torch.xlogy, which allows a 0.")


def check_state_effect(answer: Answer, seed: int) -> None:
    policy = (torch.randn(5 + seed, 3) + torch.tensor([1.0, 0.0, -1.0])).softmax(dim=1)
    expected = answer.run(policy)
    mistakes = {
        "What leaves one action arrives at another, so halve the sum.": 2 * expected,
        "The differences cancel. Take their absolute values.": 0.0,
        "The average policy is the mean of the rows, so use dim=0.": (policy - 1 / 3).abs().sum(dim=1).mean() / 2,
        "Take the mean over the states, and not the sum.": expected * len(policy),
    }
    hint = "For each row, sum the absolute differences from the mean row, and halve that. Then take the mean."
    answer.compare(mistakes, hint)


def check_explained_variance(answer: Answer, seed: int) -> None:
    targets = torch.randn(8 + seed)
    values = 0.5 * targets + 0.3 * torch.randn(len(targets)) + 2
    unexplained = 1 - answer.run(targets, values)
    mistakes = {
        "A perfect critic gets 1. Subtract the ratio from 1.": unexplained,
        "Divide by the variance of the targets, and not of the values.": answer.solution(values, targets),
        "Use the errors' variance, and not their mean square.": 1 - (targets - values).square().mean() / targets.var(),
        "Use variances, and not standard deviations.": 1 - unexplained.sqrt(),
    }
    answer.compare(mistakes, "It is 1 - var(targets - values) / var(targets).")
