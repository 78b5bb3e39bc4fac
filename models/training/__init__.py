"""Training: a general loop, its callbacks, schedules and optimizers."""
