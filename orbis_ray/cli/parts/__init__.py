"""What the verbs share, and the work behind the longer ones."""
