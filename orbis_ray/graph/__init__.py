"""Stages, their keys, the identity of their code, and the graph of what each needs."""
