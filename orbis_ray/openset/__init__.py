"""The open set: training an encoder on it, and scoring and selecting its images."""
