"""Rendering results as tables and as a page."""
