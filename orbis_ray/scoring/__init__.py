"""Scoring a stored model on a split."""
