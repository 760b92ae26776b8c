"""A task made of a table of prompts, reward functions and tools."""

from llmrl_nb.tasks.prompts.task import PromptTask

__all__ = ["PromptTask"]
