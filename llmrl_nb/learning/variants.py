"""Four later forms of GRPO. Each class sets only what it changes."""

from dataclasses import dataclass

from llmrl_nb.learning.algorithms import GRPO, PPO, REINFORCE, Algorithm


@dataclass(kw_only=True)
class DrGRPO(GRPO):
    """Dr. GRPO, from "Understanding R1-Zero-Like Training" (Liu et al., 2025), which removes two of GRPO's biases.

    Dividing by the standard deviation gives extra weight to problems that are nearly always, or nearly never,
    solved. Dividing by a reply's length punishes a long wrong reply less, token for token, than a short one.
    So A = return - the group's mean, and the clipped losses are summed and divided by replies * the token limit.
    """

    divide_by_std: bool = False
    average_over: str = "constant"


@dataclass(kw_only=True)
class DAPO(GRPO):
    """Decoupled clip and dynamic sampling policy optimisation (Yu et al., 2025).

    It maximises the mean over all tokens of min(ratio * A, clip(ratio, 0.8, 1.28) * A). The higher upper limit lets
    unlikely tokens grow. New groups are drawn in place of tied ones, and replies that were cut off are masked.

    The paper draws until the batch is full, and this gives up after `redraws` more rounds. In place of the paper's
    penalty that grows near the token limit, there is a flat `cut_off_penalty`, which is off by default.
    """

    clip_high: float | None = 0.28
    redraws: int = 3
    mask_cut_off: bool = True


@dataclass(kw_only=True)
class GSPO(GRPO):
    """Group sequence policy optimisation (Zheng et al., 2025). The reward is for a whole reply, so the ratio is too.

    It maximises the mean over replies of min(s * A, clip(s) * A), where s = (pi(reply) / pi_old(reply))^(1/length).
    That ratio stays very near 1, hence the paper's tight limits. Here an episode may have several replies, and
    each has a ratio of its own.
    """

    ratio_per: str = "reply_mean"
    average_over: str = "reply"
    clip: float = 3e-4
    clip_high: float | None = 4e-4


@dataclass(kw_only=True)
class RLOO(GRPO):
    """REINFORCE leave-one-out (Ahmadian et al., 2024), which treats a whole reply as one action.

    It maximises the mean over replies of A * log pi(reply), where A = return - the mean of the group's *other*
    returns. The paper takes one step on each batch. This may take several, so as in TRL it clips the ratio
    pi(reply) / pi_old(reply). A KL penalty is part of the loss here, where the paper takes it from the reward.
    """

    group_baseline: str = "leave_one_out"
    divide_by_std: bool = False
    ratio_per: str = "reply_sum"
    average_over: str = "reply"


# By the names that notebooks and sweep files use.
ALGORITHMS: dict[str, type[Algorithm]] = {
    kind.__name__.lower(): kind for kind in (PPO, GRPO, REINFORCE, DrGRPO, DAPO, GSPO, RLOO)
}
