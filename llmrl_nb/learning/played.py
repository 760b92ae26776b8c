"""The metrics of what was played in one update."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import Any

from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.tasks import Task


def describe(task: Task, batch: list[Episode], finished: list[Episode]) -> dict[str, Any]:
    """With a fixed horizon, it may be that no episode finished."""
    turns = [turn for episode in batch for turn in episode.turns]
    return {
        "mean_return": fmean(episode.total_reward for episode in finished) if finished else None,
        "success_rate": fmean(episode.success for episode in finished) if finished else None,
        "reward_per_step": fmean(turn.reward for turn in turns),
        "cut_off_rate": fmean(turn.cut_off for turn in turns),
        "invalid_rate": fmean(turn.action is None for turn in turns),
        "state_effect": state_effect(task, turns),
        "episodes": len(finished),
        "steps": len(turns),
        "reply_tokens": sum(len(turn.reply_ids) for turn in turns),
        "prompt_tokens": sum(len(turn.prompt_ids) for turn in turns),
        "distinct_prompts": len({turn.prompt_ids for turn in turns}),
    }


def state_effect(task: Task, turns: Sequence[Turn]) -> float | None:
    """The mean total variation distance between a prompt's action distribution and the whole batch's.

    It is 0 for a policy that ignores the state. Written actions are counted, so noise raises it there.
    """
    prompts: dict[Hashable, list[Turn]] = defaultdict(list)
    for index, turn in enumerate(turns):
        if turn.action is not None:
            prompts[turn.prompt_ids or index].append(turn)
    if not prompts:
        return None
    total, usual, policies = sum(map(len, prompts.values())), defaultdict[str, float](float), []
    for same in prompts.values():
        if same[0].probabilities:
            odds = dict(zip(task.choices(same[0].observation), same[0].probabilities, strict=True))
        else:
            odds = {name: n / len(same) for name, n in Counter(task.name_of(t.action) for t in same).items()}
        policies.append((len(same) / total, odds))
        for name, p in odds.items():
            usual[name] += p * len(same) / total
    return sum(share * sum(max(p - usual[name], 0) for name, p in odds.items()) for share, odds in policies)
