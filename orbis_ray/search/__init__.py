"""Searching for settings with Optuna, and successive halving."""
