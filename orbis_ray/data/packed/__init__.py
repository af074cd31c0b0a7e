"""Inputs as arrays in the store, and as tensors on a device."""
