"""The format of `coherence.json`."""

from probing.store import ResultFile

COHERENCE = ResultFile("coherence", key=("settings.epsilon", "settings.n_suffixes"))
