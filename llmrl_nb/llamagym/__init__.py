"""LlamaGym's Agent class, on this package's own learning code. docs/own-tasks.md lists what differs."""

from llmrl_nb.llamagym.agent import Agent

__all__ = ["Agent"]
