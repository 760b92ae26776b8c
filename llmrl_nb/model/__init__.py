"""Tokens in; log-probabilities, values and samples out. Every speed trick lives here, and no task does."""

from llmrl_nb.model.language_model import LanguageModel

__all__ = ["LanguageModel"]
