"""A language model as a policy: history -> prompt -> reply -> action."""

from llmrl_nb.agent.agent import Agent

__all__ = ["Agent"]
