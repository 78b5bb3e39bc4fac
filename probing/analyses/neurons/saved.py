"""The format of `neurons.json`."""

from probing.store import ResultFile

NEURONS = ResultFile("neurons", key=("layer", "point"))
