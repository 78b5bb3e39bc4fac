"""The parts that models are built from, one in each file.

A mixer is the part of a block that passes information between moves. It maps (B, T, D) to
(B, T, D), for B games of T moves and a model of width D. It is causal: its output at a move depends
only on that move and the earlier ones.
"""
