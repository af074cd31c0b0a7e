"""Crude cues that give the class away, whether models rely on them, and the likenesses of inputs that show them."""
