"""The ways of writing one game. None knows what kind of file it came from."""
