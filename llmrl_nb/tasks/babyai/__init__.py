"""BabyAI-Text (Carta et al., 2023) on minigrid: a grid world, and a goal, in words."""

from llmrl_nb.tasks.babyai.task import BabyAI
from llmrl_nb.tasks.babyai.text import describe

__all__ = ["BabyAI", "describe"]
