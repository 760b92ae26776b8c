"""Plots and widgets. They read episodes and runs, never a model."""
