"""Losses, networks and helpers that methods share."""
