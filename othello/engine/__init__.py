"""The rules of Othello: a readable `Board`, and bitboard kernels that work on many games."""
