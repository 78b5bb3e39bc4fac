"""The words that the page explains, each just after the first text that uses it."""

import re
from collections.abc import Iterable

from probing.display.headline import Term

TERMS = (
    Term(
        "Probe",
        "a small classifier, fitted to read the board from a layer's activations.",
        r"\bprobe",
    ),
    Term("Activations", "the numbers that the model computes inside itself at each move."),
    Term("Linear", "using only weighted sums, so that it can read but hardly compute."),
    Term(
        "Control",
        "a baseline that lacks what the model learned, such as a probe on the transcript.",
    ),
    Term("Transcript", "a game's list of moves, which is all that the model is shown."),
    Term(
        "Neighbourhood",
        "a control that reads the transcript and the order of play near each square.",
    ),
    Term(
        "Edit",
        "flipping or erasing one disc inside the model, to test whether its moves follow the "
        "changed board.",
        r"\bedit|\binterventions?\b",
    ),
    Term("Logits", "the model's scores for the next move, which come after all its layers."),
    Term(
        "Mine and yours",
        "a disc is yours if it belongs to the side that has just moved, and mine otherwise.",
        r"\bmine\b",
    ),
    Term("Untrained model", "the same model at step 0, with its random initial weights."),
    Term("Most common state", "a control that guesses each square's usual state at that move."),
    Term("Shuffled labels", "a control whose probe is fitted on other positions' boards."),
    Term(
        "Loss",
        "the cross-entropy of the move that was played, in nats. On random games its floor is the "
        "loss of choosing evenly among the legal moves.",
        r"\bloss\b",
    ),
    Term("Legal mass", "the probability that the model gives to all the legal moves together."),
    Term(
        "KL from uniform",
        "how far the model's probabilities are from an even choice among the legal moves, in nats.",
    ),
    Term("MLP", "a network with one hidden layer. As a probe, it reads more than a linear one."),
    Term("F1", "the harmonic mean of precision and recall. The best is 1, or 100%.", r"\bF1\b"),
    Term("PCA", "principal component analysis, which finds the directions of most variance."),
    Term(
        "Top-N error",
        "the number of wrong moves. If a board has N legal moves, take the model's N likeliest, "
        "and count the illegal ones among them and the legal ones left out. 0 is perfect.",
    ),
    Term(
        "Reachable and arbitrary",
        "some legal game leads to a reachable board. An arbitrary board has any one disc changed.",
        r"\b(reachable|arbitrary) (board|case)",
    ),
    Term(
        "Calibration",
        "choosing an edit's layers and scale on some cases, before it is scored on others.",
        r"\bcalibrat",
    ),
    Term("Saliency", "how much a move's probability falls when each disc is flipped by an edit."),
    Term(
        "Patching",
        "running the model on one game with some activations taken from another.",
        r"\bpatch",
    ),
    Term(
        "Flanking line",
        "a run of the other side's discs that ends in one of the mover's, and makes a move legal.",
    ),
    Term("R²", "the share of a quantity's variance that is explained. The best is 1.", "R²"),
    Term(
        "Mean ablation",
        "replacing an activation with its mean over many positions, to see what is lost.",
        r"\bmean.ablat",
    ),
    Term(
        "Sparse autoencoder",
        "a network that learns, with no labels, to rebuild a layer's activations from a few "
        "active features.",
        r"\bautoencoder",
    ),
    Term("Coverage", "the F1 of the best single feature for each square and colour, averaged."),
    Term("Reconstruction", "the F1 of the board that the precise features spell out together."),
    Term(
        "Compression",
        "whether the model accepts the same continuations after two games that reach one board.",
    ),
    Term(
        "Distinction",
        "whether the model accepts different continuations after two different boards.",
    ),
)


class Glossary:
    """The terms that a page has yet to explain. Ask it about each text in reading order."""

    def __init__(self, terms: Iterable[Term] = TERMS) -> None:
        self._unexplained = {term.name.casefold(): term for term in terms}

    def first_used_in(self, *texts: str) -> list[Term]:
        """The terms that these texts are the first to use, and those that their meanings use."""
        found = []
        unread = [" ".join(texts)]
        while unread:
            for term in self._used_in(unread.pop(0)):
                del self._unexplained[term.name.casefold()]
                found.append(term)
                unread.append(term.meaning)
        return found

    def copy(self) -> "Glossary":
        """A glossary for a part of the page that a reader may open without reading the others."""
        return Glossary(self._unexplained.values())

    def _used_in(self, text: str) -> list[Term]:
        """The unexplained terms that the text uses, in the order of their first use."""
        positions = {}
        for term in self._unexplained.values():
            match = re.search(term.pattern or rf"\b{re.escape(term.name)}", text, re.IGNORECASE)
            if match:
                positions[term] = match.start()
        return sorted(positions, key=positions.__getitem__)
