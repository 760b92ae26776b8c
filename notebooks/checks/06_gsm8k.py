"""The checks of lesson 06."""

import math

import torch

from .hints import Answer, compare, require, require_result


def check_is_right(answer: Answer, seed: int) -> None:
    number = 1200 + 17 * seed
    hints = {
        f"40 * 30 = {number}\n#### {number}": "A last line that holds the answer is right.",
        f"It is {number}.\n#### {number + 1}": "Only the last line counts.",
        f"Some working.\n{number}": "The last line must start with ####.",
        f"So it is #### {number}": "The last line must start with ####.",
        f"#### {number}0": "Compare the whole answer, and not a part of its text.",
        f"#### -{number}": "A minus sign changes the number, so keep it.",
        f"#### {number + 1} or {number}": "Guessing twice must not pay. All the rest of the line must be the answer.",
        f"#### {number} or {number + 1}": "Guessing twice must not pay. All the rest of the line must be the answer.",
        f"#### {number}.5": "Compare the whole answer, and not a part of its text.",
        f"#### {number}\nOr perhaps not.": "Only the last line counts.",
        f"#### {number}\n\n": "Blank lines at the end do not count. Strip them off first.",
        f"####${number:,}": "Remove spaces, commas and dollar signs first.",
    }
    answer.try_cases(hints, str(number))
    answer.try_cases({f"#### {number}": "Remove commas from the answer too."}, f"{number:,}")
    try:
        answer.try_cases({"": "An empty reply is wrong."}, str(number))
    except IndexError:
        raise AssertionError("An empty reply would stop the training, since it has no last line.") from None


def check_paired_interval(answer: Answer, seed: int) -> None:
    # The problems that are never solved, gained, lost and always solved.
    counts = torch.tensor([20, 6 + seed, 2, 15])
    before, after = torch.tensor([[0.0, 0, 1, 1], [0, 1, 0, 1]]).repeat_interleave(counts, dim=1)
    changes = after - before
    gain = changes.mean()
    margins = torch.stack(answer.run(before, after)) - gain
    unpaired = (before.var() + after.var()).sqrt()
    mistakes = {
        "That is not paired. Take the standard deviation of the changes.": gain + margins * unpaired / changes.std(),
        "Divide the standard deviation by the square root of n.": gain + margins * math.sqrt(len(changes)),
        "A change is after minus before.": margins - gain,
    }
    answer.compare(mistakes, "Take the changes' mean, minus and plus 1.96 * their .std() / sqrt(n).")


def check_pass_at_k(answer: Answer, seed: int) -> None:
    n = 7 + seed
    for c, k in ((2, 3), (0, 2), (n - 1, 4), (3, 1)):
        expected = answer.run(n, c, k)
        biased = 1 - (1 - c / n) ** k
        mistakes = {
            "That puts c / n in place of p, which is biased. Count the ways of drawing k replies.": biased,
            "That is the chance that all k are wrong. Subtract it from 1.": 1 - expected,
            "The draws that fail come from the n - c wrong replies.": answer.solution(n, n - c, k),
        }
        answer.compare(mistakes, "It is 1 - comb(n - c, k) / comb(n, k).")


def check_points_lost(answer: Answer, seed: int) -> None:
    every_case = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 3).roll(seed, dims=0)
    best_guess, lenient, strict = every_case.T
    expected = torch.stack(answer.run(best_guess, lenient, strict))
    require_result(answer.result)
    are_tensors = isinstance(answer.result, tuple | list) and all(map(torch.is_tensor, answer.result))
    require(are_tensors and len(answer.result) == 3, "Return three tensors, each with a number for every problem.")
    mistakes = {
        "Each loss is one step down from the score above it, and not from 1.": 1 - every_case.T,
        "A loss is the higher score minus the lower one.": expected * torch.tensor([[1], [-1], [-1]]),
        "Keep a loss of -1, or the three would not add up.": expected.clamp(min=0),
        "The order is arithmetic, sampling, format.": expected.flip(0),
    }
    compare(torch.stack(list(answer.result)), expected, mistakes, "Go down from 1 to best_guess, lenient and strict.")
