"""LlamaGym's, Orlllam's and old TRL's configuration keys, and what each becomes here."""

import warnings
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from llmrl_nb.checks import check_count, check_number
from llmrl_nb.learning.algorithms import PPO

GENERATE = {"max_new_tokens": 32, "temperature": 0.9, "stop_strings": (), "eos_token_id": ()}
TRAIN: dict[str, Any] = {
    "batch_size": 16,
    "mini_batch_size": None,
    "gradient_accumulation_steps": 1,
    "ppo_epochs": 1,
    "learning_rate": None,
    "gamma": 1.0,
    "lam": 0.98,
    "cliprange": 0.2,
    "vf_coef": 0.1,
    "init_kl_coef": 0.0,
    "adap_kl_ctrl": True,
    "target": None,
    "max_grad_norm": 1.0,
    "gradient_checkpointing": False,
    "seed": 0,
    "entropy": 0.02,
    "max_kl": 0.03,
    "history": None,
}
SAMPLING = "training samples with `temperature` alone. To evaluate without sampling, set agent.greedy = True"
INSTEAD = {
    **dict.fromkeys(("top_p", "top_k", "do_sample", "min_p", "num_beams", "repetition_penalty"), SAMPLING),
    **dict.fromkeys(("max_length", "min_length", "max_completion_length"), "use max_new_tokens"),
    **dict.fromkeys(("early_stopping", "target_kl", "ratio_threshold"), "use max_kl, the most that an update moves"),
    **dict.fromkeys(("kl_penalty", "horizon", "beta"), "use init_kl_coef and target"),
    **dict.fromkeys(("use_score_scaling", "use_score_norm", "whiten_rewards"), "advantages are always standardised"),
    **dict.fromkeys(("log_with", "tracker_project_name"), "log the dict that terminate_episode returns"),
    "score_clip": "clip the reward that you give to assign_reward",
    "cliprange_value": "the critic's loss is not clipped; weigh it with vf_coef",
    "lr": "use learning_rate",
}
ALREADY_SO = {"do_sample": True, "top_k": 0, "top_p": 1, "num_beams": 1, "repetition_penalty": 1}


def read(given: Mapping[str, Any] | None, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults, with the `given` values. A prefix such as "generate/" is dropped, and other keys get a warning."""
    settings = dict(defaults)
    for name, value in (given or {}).items():
        key = name.rpartition("/")[2]
        if key in defaults:
            settings[key] = defaults[key] if value is None and key != "max_kl" else value
        elif key != "pad_token_id" and (key not in ALREADY_SO or value != ALREADY_SO[key]):
            instead = INSTEAD.get(key, f"it has no counterpart. The keys in use are {', '.join(defaults)}")
            warnings.warn(f"{name}={value!r} is ignored: {instead}.", stacklevel=3)
    return settings


def algorithm(config: SimpleNamespace, max_new_tokens: int) -> PPO:
    """Each sample is a turn with its return, so only the inner half of nested credit is left to do."""
    config.mini_batch_size = config.batch_size if config.mini_batch_size is None else config.mini_batch_size
    for name in ("batch_size", "mini_batch_size", "gradient_accumulation_steps", "ppo_epochs"):
        check_count(name, getattr(config, name))
    check_count("history", config.history or 0, least=0)
    check_number("learning_rate", config.learning_rate)
    adaptive = config.adap_kl_ctrl and config.init_kl_coef and config.target
    return PPO(
        per="token",
        gamma=config.gamma,
        token_lam=config.lam,
        epochs=config.ppo_epochs,
        minibatches=max(config.batch_size // (config.mini_batch_size * config.gradient_accumulation_steps), 1),
        clip=config.cliprange,
        value_weight=config.vf_coef,
        kl=config.init_kl_coef,
        kl_target=config.target / max_new_tokens if adaptive else None,  # TRL's was for a whole reply
        max_grad_norm=config.max_grad_norm,
        entropy=config.entropy,
        max_kl=config.max_kl,
    )
