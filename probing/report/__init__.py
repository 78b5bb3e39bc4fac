"""The HTML report of one run or of several, made from saved results without loading a model."""
