"""Losses, with one number for each decision. Pure functions, whose tensors all have the same shape.

Throughout, pi is the policy that is being trained, pi_old is the policy as it was when the batch was played,
ratio = pi / pi_old, and A is the advantage.
"""

import torch
from torch import Tensor


def policy_gradient(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
    """-ratio * A. While pi is pi_old, its gradient is REINFORCE's, -A * grad log pi.

    After the first minibatch the samples are stale, and -A * log pi would push bad ones towards minus infinity.
    """
    ratio = (log_probs - old_log_probs).exp()
    return -ratio * advantages


def clipped(
    log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, clip: float, clip_high: float | None = None
) -> Tensor:
    """PPO's loss, -min(ratio * A, clip(ratio) * A): nothing is gained by moving the ratio past its limits.

    The limits are 1 - clip and 1 + clip_high. If `clip_high` is None, it is `clip`.
    """
    logratio = log_probs - old_log_probs
    ratio = logratio.exp()
    clipped_ratio = ratio.clamp(1 - clip, 1 + (clip if clip_high is None else clip_high))
    return -torch.minimum(ratio * advantages, clipped_ratio * advantages)


def corrected(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, max_ratio: float) -> Tensor:
    """-min(ratio, max_ratio) * A * log pi, with the ratio held constant: REINFORCE on samples from an older policy.

    The ratio corrects for their age, and its cap keeps a token that has since become likely from swamping the rest.
    """
    ratio = (log_probs - old_log_probs).exp()
    importance_weight = ratio.detach().clamp(max=max_ratio)
    return -importance_weight * advantages * log_probs


def kl_estimate(log_probs: Tensor, other_log_probs: Tensor) -> Tensor:
    """q - log q - 1, with q = pi_other / pi. Never negative, and its mean under pi is KL(pi || pi_other)."""
    log_q = other_log_probs - log_probs
    return log_q.expm1() - log_q


def kl_penalty(log_probs: Tensor, old_log_probs: Tensor, reference_log_probs: Tensor) -> Tensor:
    """ratio * kl_estimate. The samples came from pi_old, and the ratio makes value and gradient those of pi."""
    ratio = (log_probs - old_log_probs).exp()
    return ratio * kl_estimate(log_probs, reference_log_probs)


def value_error(values: Tensor, targets: Tensor) -> Tensor:
    """The critic's loss, (V - target)^2 / 2."""
    return (values - targets) ** 2 / 2
