"""Checkpoints of other toolkits: one converter a format, as pure functions on state dicts."""
