"""Run folders, checkpoints and their mirrors."""
