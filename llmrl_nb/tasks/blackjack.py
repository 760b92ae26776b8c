"""Blackjack-v1 in words."""

from typing import Any

from llmrl_nb.tasks import blackjack_solver as solver
from llmrl_nb.tasks.base import Policy, Task


class Blackjack(Task):
    """One hand against the dealer. An observation is (total, dealer's card, usable ace)."""

    name = "blackjack"
    env_id = "Blackjack-v1"
    actions = ("stick", "hit")
    system_prompt = "You play Blackjack."
    prefill = "I"
    max_steps = 120  # Out of reach, since a hand ends or is forfeited first.
    forfeit_reward = -1.0
    optimum = round(solver.expected_return(solver.optimal_policy()), 6)
    time_counts = False
    batch_episodes = 4096

    def describe(self, observation: Any) -> str:
        total, dealer, soft = observation
        card = "an ace" if dealer == 1 else dealer
        return f"Against {card}, with {'soft' if soft else 'hard'} {total}"

    def limits_of_return(self) -> tuple[float, float] | None:
        is_plain = type(self) is Blackjack and self._has_solved_rules and abs(self.forfeit_reward) <= 1
        return (-1.0, 1.0) if is_plain else None

    @property
    def _has_solved_rules(self) -> bool:
        return self.env_id == Blackjack.env_id and type(self).make_env is Task.make_env

    def best_return(self) -> float | None:
        is_known = self._has_solved_rules or self.optimum != Blackjack.optimum
        return super().best_return() if is_known else None

    def exact_scores(self, policy: Policy) -> dict[str, float]:
        if not self._has_solved_rules:
            return {}
        probabilities = policy(solver.STATES)
        return {
            "exact_return": solver.expected_return(solver.greedy(probabilities)),
            "exact_sampled_return": solver.expected_return(probabilities),
        }
