"""The parts of a page, one to a file. Each turns results into blocks."""
