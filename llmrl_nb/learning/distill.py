"""On-policy distillation: the student writes, and learns what a teacher would have written at each of its tokens."""

from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.agent.modes import places_of_decisions
from llmrl_nb.checks import check_count, check_name, check_number
from llmrl_nb.episodes import Episode, Tokens, Turn
from llmrl_nb.learning.algorithms import GRPO, Algorithm, check_shape
from llmrl_nb.learning.batch import Batch
from llmrl_nb.learning.credit import Credit
from llmrl_nb.model import LanguageModel
from llmrl_nb.model.distributions import score_against
from llmrl_nb.model.scoring import Scores
from llmrl_nb.rollout import first_start
from llmrl_nb.tasks import Task
from llmrl_nb.tasks.conversations import as_conversation
from llmrl_nb.tasks.prompts.table import cell_text
from llmrl_nb.tasks.tables import column_key

# Every token carries a lesson, so few replies are enough for a step, and many steps soonest end a student's rambling.
PROMPTS_AN_UPDATE = 8


@dataclass
class Distill(Algorithm):
    """On-policy distillation (Agarwal et al., 2023): minimise the mean over the student's tokens of KL(teacher || pi).

    The `teacher` is an Agent or a LanguageModel with the student's tokenizer. It reads the student's own prompt, at
    the student's temperature. With a `hint`, it also reads that column of the row, after the user's last message.
    If it is the student itself, a copy of the student as it is before training teaches.
    """

    teacher: Any  # An `rl.Agent` or `rl.LanguageModel` with the student's tokenizer.
    _: KW_ONLY
    hint: str | None = None  # A column that the teacher reads, and the student never sees.
    reward_weight: float = 0.0  # The weight of GRPO's loss on the task's rewards. At 0 they are only reported.
    group_size: int = 0  # Replies to each prompt. 0 is one, or GRPO's usual group if the rewards count.
    minibatches: int = 8
    entropy: float | None = 0.0
    max_kl: float | None = None
    has_teacher = True

    def divergence(self, log_probs: Tensor, teacher_log_probs: Tensor) -> Tensor:
        """[tokens, vocabulary] twice -> [tokens]. The forward KL pulls up every token that the teacher might write."""
        return (teacher_log_probs.exp() * (teacher_log_probs - log_probs)).sum(dim=-1)

    def credit(self, episodes: list[Episode]) -> Credit:
        if not self.reward_weight:
            return Credit(np.zeros(sum(len(episode.turns) for episode in episodes)))
        advantages, _ = GRPO(gamma=self.gamma).credit(episodes)
        return Credit(self.reward_weight * advantages)

    def score(self, agent: Agent, batch: Batch) -> Scores:
        """The usual scores. The same pass fills in `batch.teacher_kl`."""
        pairs = [(turn.prompt_ids, turn.reply_ids) for turn in batch.turns]
        teachers_pairs = [(self._teachers_prompt(agent, batch.task, turn), turn.reply_ids) for turn in batch.turns]
        if self._model.path:  # so that a resumed run, whose teacher has read nothing yet, rounds the same
            self._model.path.cache.clear()
        scores, divergences = score_against(
            agent.model, self._model, pairs, teachers_pairs, agent.temperature, self._checked_divergence
        )
        decisions = places_of_decisions(batch.turns)
        batch.teacher_kl = batch.padded(divergences[decisions])
        return Scores(*(batch.padded(per_token[decisions]) for per_token in scores))

    def objective(self, scores: Scores, batch: Batch) -> Tensor:
        rewards_loss = super().objective(scores, batch)
        return rewards_loss if batch.teacher_kl is None else rewards_loss + batch.mean_over_tokens(batch.teacher_kl)

    @torch.no_grad()
    def disagreement(self, agent: Agent, episode: Episode) -> list[Tensor]:
        """For each turn that `agent` played, a tensor of the divergence at each token that it sampled."""
        batch = Batch.of([episode], np.zeros(len(episode.turns)), agent.model.device)
        self.score(agent, batch)
        assert batch.teacher_kl is not None
        return list(batch.teacher_kl[batch.mask].split([len(turn.log_probs) for turn in episode.turns]))

    def _checked_divergence(self, log_probs: Tensor, teacher_log_probs: Tensor) -> Tensor:
        divergences = self.divergence(log_probs, teacher_log_probs)
        check_shape(f"{type(self).__name__}.divergence", divergences, [len(log_probs)], "a number for each token")
        return divergences

    @property
    def _model(self) -> LanguageModel:
        return self.teacher.model if isinstance(self.teacher, Agent) else self.teacher

    def _teachers_prompt(self, agent: Agent, task: Any, turn: Turn) -> Tokens:
        if self.hint is None:
            return turn.prompt_ids
        hint = cell_text(_by_key(task.row(turn.observation))[column_key(self.hint)])
        if not hint:
            return turn.prompt_ids
        messages, prefill = as_conversation(task.conversation(turn.observation))
        last = max(place for place, message in enumerate(messages) if message["role"] == "user")
        messages[last] = messages[last] | {"content": f"{messages[last]['content']}\n\n{hint}"}
        return agent.chat.prompt(messages, prefill, (), task.tools_for(turn.observation)).ids

    def with_defaults(self, agent: Agent, task: Task | None = None) -> Self:
        self._model.share_base_with(agent.model)
        return super().with_defaults(agent, task)

    def is_taught_by(self, agent: Agent) -> bool:
        return self._model is agent.model

    def freeze_teacher(self, agent: Agent) -> dict[str, Tensor]:
        """A teacher that moved with its student could come to agree with anything."""
        if not self.is_taught_by(agent):
            return {}
        self.teacher = copy(agent)
        self.teacher.start_afresh()
        self._model.go_back_to(agent.model.all_weights)
        return self._model.all_weights

    def check_suits(self, student: Agent, task: Task) -> None:
        if not student.mode_for(task).writes:
            raise ValueError("Distill teaches written replies. For an agent that chooses, use imitate='expert'.")
        if self._model.tokenizer.get_vocab() != student.model.tokenizer.get_vocab():
            raise ValueError(
                f"The teacher {self._model.name} has another tokenizer than the student, so their distributions cannot "
                "be compared. Fine-tune on its replies instead: collect them with teacher.reply, and call rl.finetune."
            )
        if self.hint is not None:
            row = first_start(task).row
            if not row:
                raise ValueError(f"A hint is a column of a table, and {type(task).__name__} has none. Leave it out.")
            check_name("column for a hint", column_key(self.hint), _by_key(row))

    def ignored_settings(self) -> tuple[str, ...]:
        return () if self.reward_weight else ("gamma", "clip")

    def __post_init__(self) -> None:
        if not isinstance(self.teacher, Agent | LanguageModel):
            raise TypeError(f"The teacher must be an rl.Agent or an rl.LanguageModel, not {self.teacher!r:.80}.")
        super().__post_init__()
        check_number("reward_weight", self.reward_weight)
        self.has_ratio = bool(self.reward_weight or self.kl)
        self.group_size = self.group_size or (GRPO.group_size if self.reward_weight else 1)
        check_count("group_size", self.group_size, least=2 if self.reward_weight else 1)
        self.episodes = self.episodes or PROMPTS_AN_UPDATE * self.group_size
        self._check_whole_groups()


def _by_key(row: dict[str, Any]) -> dict[str, Any]:
    return {column_key(column): cell for column, cell in row.items()}
