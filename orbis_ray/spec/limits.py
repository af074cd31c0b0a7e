"""Limits on a sweep file, all far above real use, so that a slip is refused before it can fill the memory."""

FILE_BYTES = 1 << 20
NESTING = 20
VALUES = 200_000
"""The most values in one file, counting those that aliases repeat."""
EXTENDED_FILES = 50
CELLS = 100_000
SEEDS = 1_000
ROWS = 1_000_000
SEARCH_TRIALS = 10_000
COMPONENTS = 200
FACTORIAL_COMPONENTS = 8
