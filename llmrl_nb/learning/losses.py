"""Losses, one number for each decision. Pure functions; every tensor is [decisions] unless it says otherwise."""

import torch
from torch import Tensor


def policy_gradient(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
    """-ratio * A, with ratio = pi / pi_old. While pi is pi_old, its gradient is REINFORCE's, -A * grad log pi.

    After the first minibatch the samples are stale, and -A * log pi would push bad ones towards minus infinity.
    """
    return -(log_probs - old_log_probs).exp() * advantages


def clipped(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """-min(ratio * A, clip(ratio) * A), with ratio = pi / pi_old: nothing is gained by moving past the clip."""
    ratio = (log_probs - old_log_probs).exp()
    return -torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)


def kl_estimate(log_probs: Tensor, other_log_probs: Tensor) -> Tensor:
    """q - log q - 1, with q = pi_other / pi. Never negative, and its mean under pi is KL(pi || pi_other)."""
    log_q = other_log_probs - log_probs
    return log_q.expm1() - log_q


def kl_penalty(log_probs: Tensor, old_log_probs: Tensor, reference_log_probs: Tensor) -> Tensor:
    """ratio * kl_estimate. The samples came from pi_old, and the ratio makes value and gradient those of pi."""
    return (log_probs - old_log_probs).exp() * kl_estimate(log_probs, reference_log_probs)


def value_error(values: Tensor, targets: Tensor) -> Tensor:
    """(V - target)^2 / 2.   [turns] -> [turns]"""
    return (values - targets) ** 2 / 2


def corrected(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, max_ratio: float) -> Tensor:
    """-min(ratio, max_ratio) * A * log pi, with the ratio held constant: REINFORCE on samples from an older policy.

    The ratio corrects for their age, and its cap keeps a token that has since become likely from swamping the rest.
    """
    return -(log_probs - old_log_probs).detach().exp().clamp(max=max_ratio) * advantages * log_probs
