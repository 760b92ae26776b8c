"""Learners with a small network of their own and no language model, to compare against."""
