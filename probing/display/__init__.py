"""Figures, tables and captions that all analyses share. Nothing here imports an analysis."""
