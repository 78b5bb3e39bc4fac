"""The format of `saliency.json`."""

from probing.store import ResultFile

SALIENCY = ResultFile("saliency", key=("moves", "move", "method", "probe"))
