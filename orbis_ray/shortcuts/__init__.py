"""Cues that give the class away, and the likenesses of inputs that show them."""
