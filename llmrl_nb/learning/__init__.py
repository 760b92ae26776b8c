"""Reinforcement learning as a textbook gives it: credit, batches, losses, algorithms, an update and a loop."""
