"""Encoders, and the tables that hold what they give for each input."""
