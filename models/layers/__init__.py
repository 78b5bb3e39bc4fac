"""The parts of a block, one a file. A mixer maps (B, T, D) to (B, T, D) and is causal."""
