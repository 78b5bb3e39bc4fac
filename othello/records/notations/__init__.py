"""Parsers for the ways of writing one game. None depends on the format of the game's file."""
