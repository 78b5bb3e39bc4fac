"""Tables and figures, drawn from `results/*.json` alone."""
