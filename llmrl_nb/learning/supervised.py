"""The one supervised step: maximise the log-probability of given replies.

The warm start, `rl.finetune`, `Cloning` and imitation inside RL differ only in where their examples come from.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Turn
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.learning.batch import Batch
from llmrl_nb.learning.learner import Learner
from llmrl_nb.learning.optimiser import schedule

STATES_A_STEP = 8
LORA_LR = 1e-3
ALL_WEIGHTS_LR = 2e-5
WeightedExamples = list[tuple[Turn, float]]  # the replies to imitate in one state


@dataclass(kw_only=True)
class Imitation(Algorithm):
    """Minimise -weight * log pi. Each example's weight takes the place of an advantage."""

    entropy: float | None = 0.0
    max_kl: float | None = None
    has_ratio = False

    def loss(self, log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
        return -log_probs * advantages.clamp(min=0)


def imitate(agent: Agent, states: Sequence[WeightedExamples], whiten: bool, lr: float | None = None) -> list[float]:
    """One pass over the examples. Returns each step's loss, in nats a decision."""
    learner = Learner(agent, Imitation(minibatches=1, whiten=False))
    rng = np.random.default_rng(0)
    if whiten and states:
        learner.whiten([turn for state in states for turn, _ in state], rng)
    if lr is None:
        lr = LORA_LR if any("lora_" in name for name in agent.model.weights) else ALL_WEIGHTS_LR
    step_losses = []
    steps = math.ceil(len(states) / STATES_A_STEP)
    for step in range(steps):
        examples = [each for state in states[step * STATES_A_STEP : (step + 1) * STATES_A_STEP] for each in state]
        batch = _batch_of(examples, agent)
        batch.counts = batch.counts._replace(tokens=STATES_A_STEP)  # so that the loss is a mean over states
        loss_a_state = learner.learn_from(batch, lr * schedule(step, steps), rng)["policy_loss"]
        step_losses.append(loss_a_state * STATES_A_STEP / int(batch.mask.sum()))
    agent.model.end_update()
    return step_losses


def imitate_in_update(learner: Learner, turns: Sequence[Turn], minibatches: int, lr: float, seed: int) -> float:
    """Supervised steps with an RL learner's own optimiser. Returns their loss, in nats a decision."""
    imitation = Imitation(minibatches=minibatches, whiten=False)
    imitator = Learner(learner.agent, imitation, learner.optimiser)
    batch = _batch_of([(turn, 1.0) for turn in turns], learner.agent)
    report = imitator.learn_from(batch, lr, np.random.default_rng(seed))
    learner.agent.model.end_update()
    return report["policy_loss"]


def _batch_of(examples: WeightedExamples, agent: Agent) -> Batch:
    batch = Batch.without_credit([turn for turn, _ in examples], agent.model.device)
    batch.credit = batch.tensor([weight for _, weight in examples])[:, None] * batch.mask
    return batch
