"""The bookkeeping for a trainer that the reader wrote: its run folder, its progress bar and its held-out scores.

The package does the scoring, on a copy of the adapter. So a mistake in the trainer cannot flatter its own result.
"""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import torch
from peft import get_peft_model_state_dict, set_peft_model_state_dict

import llmrl_nb as rl
from llmrl_nb.checks import check_name
from llmrl_nb.runs.run import Run

SETTINGS_IT_READS = {
    "task": ("reply_tokens", "system_prompt", "split"),
    "agent": ("model", "seed", "device", "lora_rank", "lora_alpha", "lora_layers"),
    "algorithm": ("name", "episodes", "group_size", "lr", "kl"),
    "train": ("updates", "seed", "eval_episodes", "run_dir", "extend", "accept_changes"),
}
# With these, the profile file has the package's trainer do what the plain one does anyway.
MATCHED_IN_THE_PROFILE = ("task.name", "agent.mode", "agent.dtype", "algorithm.average_over", "algorithm.mask_cut_off")


def device(settings: Any) -> Any:
    """The one that the package chooses for these settings."""
    return rl.Agent(**settings.agent).model.device


def is_chosen(trainer: str | None, settings: Any) -> bool:
    """Whether the reader's trainer is to run, and not the package's. `trainer` is the notebook's parameter."""
    check_name("trainer", trainer or "plain", ("plain", "package"))
    algorithm_name, is_grpo = type(settings.algorithm).__name__, isinstance(settings.algorithm, rl.GRPO)
    if trainer == "package":
        return False
    if trainer is None and not is_grpo:
        print(f"The plain trainer has no {algorithm_name}, so the package's trainer is used.")
        return False
    remedy = 'Change the code in this notebook, or set trainer = "package".'
    if not is_grpo:
        raise ValueError(f"The plain trainer has GRPO and its variants, and not {algorithm_name}. {remedy}")
    for setting in _asked_for(settings):  # one that only the package's trainer would follow must not pass in silence
        section, _, name = setting.partition(".")
        if name not in SETTINGS_IT_READS[section]:
            raise ValueError(f"The plain trainer does not read {setting}. {remedy}")
    return True


def _asked_for(settings: Any) -> list[str]:
    """The dotted names of the overrides, and of whatever else has been added to the profile's settings."""
    return [name for name in settings.names if name in settings.overrides or name not in MATCHED_IN_THE_PROFILE]


def copy_adapter(policy: Any, agent: rl.Agent) -> None:
    """From a peft model to an agent on the same pretrained model."""
    weights = _adapter_of(policy)
    shapes = {name: weight.shape for name, weight in weights.items()}
    if shapes != {name: weight.shape for name, weight in _adapter_of(agent.model.wrapped).items()}:
        raise ValueError(
            "The policy's adapter is not the one that the settings describe. Leave new_policy as it was, and change "
            'the adapter with overrides, such as {"agent.lora_rank": 4, "agent.lora_layers": 6}.'
        )
    set_peft_model_state_dict(agent.model.wrapped, weights)
    agent.model.forget()


def _adapter_of(model: Any) -> dict[str, torch.Tensor]:
    return dict(get_peft_model_state_dict(model, save_embedding_layers=False))


def record(settings: Any, policy: Any, training: Iterable[Sequence[Any]], code: Sequence[Any]) -> Run:
    """Run `training`, which yields each update's groups as it trains `policy`, and return its run folder.

    `code` lists the trainer's functions. If neither they nor the settings have changed, a finished run is loaded.
    """
    task, agent = settings.make_task(), rl.Agent(**settings.agent)
    copy_adapter(policy, agent)
    options = {name: settings.train[name] for name in SETTINGS_IT_READS["train"] if name in settings.train}
    with rl.RunWriter(agent, task, settings.algorithm, code=code, **options) as writer:
        for _, groups in zip(writer.updates(), training, strict=False):
            copy_adapter(policy, agent)
            writer.record(**_metrics(groups))
    set_peft_model_state_dict(policy, _adapter_of(agent.model.wrapped))  # which a finished run has just given it
    return writer.run


def _metrics(groups: Sequence[Any]) -> dict[str, Any]:
    """A group has `prompt_ids`, `mask`, `rewards`, `old_log_probs` and `reference_log_probs`."""
    rewards = [reward for group in groups for reward in group.rewards.tolist()]
    reply_tokens = sum(int(group.mask.sum()) for group in groups)
    log_ratios = [(group.old_log_probs - group.reference_log_probs)[group.mask].sum().item() for group in groups]
    return {
        "steps": len(rewards),
        "mean_return": fmean(rewards),
        "prompt_tokens": sum(group.prompt_ids.numel() * len(group.rewards) for group in groups),
        "reply_tokens": reply_tokens,
        "tokens_per_reply": reply_tokens / len(rewards),
        "zero_advantage": fmean(len(set(group.rewards.tolist())) == 1 for group in groups),
        "kl": sum(log_ratios) / reply_tokens,
    }
