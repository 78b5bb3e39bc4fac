"""Sparse autoencoders, and how much of the board any set of features holds."""
