"""What a sweep found: its rows, cells, contrasts and summary, from the store alone."""
