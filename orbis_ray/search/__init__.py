"""Optuna: proposing the points of a search, and the studies of finished ones."""
