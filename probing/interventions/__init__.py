"""Edits one disc in a model's representation, and asks whether its moves follow the new board."""
