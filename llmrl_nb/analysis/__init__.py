"""Evaluation, intervals and verdicts."""
