"""What single neurons respond to, as rules on the board."""

GOOD_R2 = 0.7
"""The score above which a neuron counts as explained, as in arXiv 2511.00059."""
