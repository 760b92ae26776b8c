"""The checks of lesson 03."""

import torch

from .hints import Answer

GAMMA, LIMIT = 0.8, 40


def check_place_after(answer: Answer, seed: int) -> None:
    for right, forward in ((-2 - seed, 1), (1, 3 + seed), (2, 0)):
        _check_one_place(answer, right, forward)


def _check_one_place(answer: Answer, right: int, forward: int) -> None:
    for action in ("turn left", "turn right"):
        new_right, new_forward = answer.run(right, forward, action)
        mistakes = {
            f"After '{action}', that is where the other turn would put it.": (-new_right, -new_forward),
            f"After '{action}', one sign is wrong. Try an object that is straight ahead.": (-new_right, new_forward),
            f"After '{action}', one sign is wrong. Try an object that is on your left.": (new_right, -new_forward),
        }
        answer.compare(mistakes, f"After '{action}', the two numbers change places, and one of them changes its sign.")
    answer.run(right, forward, "go forward")
    mistakes = {"When you go forward, an object ahead comes nearer.": (right, forward + 1)}
    answer.compare(mistakes, "Going forward changes only `forward`, by one cell.")


def check_mean_return(answer: Answer, seed: int) -> None:
    steps = [3 + seed, None, 17, None, 30]
    total = answer.run(steps, LIMIT) * len(steps)
    mistakes = {
        "A failure pays 0, and still counts in the mean.": total / 3,
        "Use the limit that is given, and not 64.": answer.solution(steps, 64),
        "Take the mean, and not the sum.": total,
    }
    answer.compare(mistakes, "A success pays 1 - 0.9 * steps / limit, and a failure pays 0.")


def check_policy_from_tokens(answer: Answer, seed: int) -> None:
    by_token = [-0.2 - torch.rand(tokens) for tokens in (2, 1, 3 + seed, 2)]
    for per_token, combine in ((False, torch.sum), (True, torch.mean)):
        answer.run(by_token, per_token)
        scores = torch.stack([combine(tokens) for tokens in by_token])
        the_other_way = answer.solution(by_token, not per_token)
        mistakes = {
            f"When per_token is {per_token}, a score is the {combine.__name__}.": the_other_way,
            "Those are the scores. Take their softmax.": scores,
            "Probabilities add up to 1. Take the softmax of the scores.": scores.exp(),
        }
        answer.compare(mistakes, "Make one score of each action's log-probabilities, and take the softmax of those.")


def check_bootstrapped_returns(answer: Answer, seed: int) -> None:
    rewards, last_value = torch.rand(3 + seed).tolist(), 2.0
    expected = answer.run(rewards, last_value, False, GAMMA)
    from_zero = answer.solution(rewards, 0, False, GAMMA)
    undiscounted = answer.solution(rewards, last_value / GAMMA, False, GAMMA)
    mistakes = {
        "The episode has not terminated, so start from the critic's last value.": from_zero,
        "The last value is discounted too, like any next return.": undiscounted,
        "You built the list backwards. Reverse it.": expected[::-1],
    }
    otherwise = "From the last step back, each is its reward + gamma * the next return."
    answer.compare(mistakes, otherwise)
    answer.run(rewards, last_value, True, GAMMA)
    answer.compare({"Nothing follows an episode that has terminated, so ignore the last value.": expected}, otherwise)


def check_mean_return_so_far(answer: Answer, seed: int) -> None:
    now = 12 + seed
    steps = [3, None, now, 30]
    expected = answer.run(steps, now, LIMIT)
    mistakes = {
        "An episode that ends at step `now` counts too.": answer.solution(steps, now - 1, LIMIT),
        "A failure has not ended until step `limit`, so leave it out before then.": expected * 2 / 3,
        "Leave out the episodes that have not ended by `now`.": answer.solution(steps, LIMIT, LIMIT),
    }
    otherwise = "Keep the episodes that have ended by `now`, and take their mean return."
    answer.compare(mistakes, otherwise)
    expected = answer.run(steps, LIMIT, LIMIT)
    answer.compare({"At step `limit` the failures end, and count as 0.": expected * 4 / 3}, otherwise)
