"""Sweeps: one notebook, run through papermill for every arm and every point of a grid."""

from llmrl_nb.sweeps.runner import run_sweep

__all__ = ["run_sweep"]
