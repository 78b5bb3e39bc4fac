"""The format of `sae.json`."""

from probing.store import ResultFile

SAE = ResultFile("sae", key=("layer", "settings.n_features", "settings.k"))
"""`weights` is not in the key, so that an autoencoder and its control are replaced together."""
