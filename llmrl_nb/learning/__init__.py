"""Credit, losses, algorithms and the one training loop."""
