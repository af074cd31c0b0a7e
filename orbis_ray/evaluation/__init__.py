"""Metrics, checkpoint rules and statistics: views of stored predictions, which need no torch."""
