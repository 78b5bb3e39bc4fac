"""Which of another model's tokens stands for which square, and what comes before the first move.

A model's weights leave these things open, and one choice of them all is a "reading".
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from othello.data.numberings import numbering
from othello.data.vocabulary import PAD_TOKEN, VOCAB_SIZE
from othello.engine.rules import STANDARD, Rules
from othello.engine.symmetry import SYMMETRIES, TRANSPOSE
from othello.support.errors import require

SMALL_BOARD = Rules(board_size=6)
N_PLAYABLE = len(STANDARD.possible_moves)
"""The fewest tokens with which a model can play on 8 x 8."""
TEXT_SIZE = 1000
"""A larger vocabulary is taken to be one of text, unless the model shows that it is not."""
_LEFT_TO_RIGHT = np.arange(64).reshape(8, 8)[:, ::-1].flatten()


class Vocabulary(NamedTuple):
    """A model's own list of its tokens, which `read_vocabulary` makes."""

    squares: tuple[tuple[int, int], ...]
    """Pairs of a square and its token."""
    padding: int | None = None
    """A token that is no square, to stand for our padding."""
    source: str = ""
    """The file that it came from, for messages."""


class Reading(NamedTuple):
    """One way to interpret another model's weights."""

    tokens: str
    """The name of the numbering of the moves."""
    n_heads: int
    transpose: bool = False
    """Whether the board's rows and columns are swapped."""
    shift: int = 0
    """The number of extra special tokens before all the others. No flag sets this: it is tried
    only so that the error can say what is wrong."""
    mirror: bool = False
    """Whether the board is reflected left to right, so that the first player starts on d4 and e5.
    The model's squares are mirrored first, and then transposed."""
    start_token: int | None = None
    """The token that the model expects before the first move."""
    vocabulary: Vocabulary | None = None
    """If given, it takes the place of the numbering."""
    rules: Rules = STANDARD
    is_compact: bool = False
    """Whether the numbering counts only the squares of the 6 x 6 board, and not the whole grid."""
    activation: str | None = None
    """The MLP's activation, if it is not the one that the file states or its layout implies."""

    def token_of_square(self) -> dict[int, int]:
        """The model's token for each of our squares that it has."""
        if self.vocabulary is not None:
            token_of = dict(self.vocabulary.squares)
        else:
            first = numbering(self.tokens).first + self.shift
            squares = numbered_squares(self.tokens, self.is_compact)
            token_of = {square: token for token, square in enumerate(squares, start=first)}
        return {self._our_square(square): token for square, token in token_of.items()}

    def _our_square(self, square: int) -> int:
        if self.mirror:
            square = _LEFT_TO_RIGHT[square]
        if self.transpose:
            square = SYMMETRIES[TRANSPOSE, square]
        return int(square)

    @property
    def end(self) -> int:
        """One more than the highest token of a square."""
        return max(self.token_of_square().values()) + 1

    def padding(self, n_tokens: int) -> int | None:
        """The token that stands for our padding, in a model with this many tokens, if it has one.

        In a numbering it is token 0 if the squares start later, and else the token after them.
        """
        if self.vocabulary is not None:
            token = self.vocabulary.padding
        elif numbering(self.tokens).first > 0:
            token = 0
        else:
            token = self.end
        if token is None or token >= n_tokens:
            return None
        return token

    def input_table(self) -> np.ndarray:
        """(65,): the model's token for each of ours, to look up its inputs.

        Padding maps to the model's token 0, whatever that means to the model: padding comes only
        after a game's end, where nothing is scored.
        """
        table = np.zeros(VOCAB_SIZE, np.int64)
        for square, token in self.token_of_square().items():
            table[1 + square] = token
        return table

    def token_map(self, n_tokens: int) -> dict[int, int]:
        """The model's token for each of our tokens that it has, padding included."""
        token_of = {1 + square: token for square, token in self.token_of_square().items()}
        padding = self.padding(n_tokens)
        if padding is not None:
            token_of[PAD_TOKEN] = padding
        return token_of

    def to_json(self) -> dict[str, Any]:
        """The mirror, the start token and the vocabulary, each only if this reading has it."""
        record: dict[str, Any] = {}
        if self.mirror:
            record["mirror"] = True
        if self.start_token is not None:
            record["start_token"] = self.start_token
        if self.vocabulary is not None:
            token_of = dict(self.vocabulary.squares)
            record["vocabulary"] = [token_of.get(square) for square in range(64)]
        return record


def numbered_squares(tokens: str, is_compact: bool) -> list[int]:
    """The squares that the numbering named `tokens` counts, in order."""
    squares: list[int] = numbering(tokens).squares.tolist()
    if is_compact:
        return [square for square in squares if square in SMALL_BOARD.squares]
    return squares


def is_compact(rules: Rules, n_tokens: int) -> bool:
    """Whether a model with this many tokens must be numbering the 6 x 6 board alone."""
    return rules.board_size == 6 and n_tokens < N_PLAYABLE


def require_token(token: Any, n_tokens: int, name: str) -> None:
    """Refuse a value that is not one of a model's tokens. `name` is what the user calls it."""
    is_whole = isinstance(token, int | np.integer) and not isinstance(token, bool)
    require(
        is_whole and 0 <= token < n_tokens,
        f"{name} must be one of the model's tokens, 0 to {n_tokens - 1}, not {token!r}",
    )


def stated_start(settings: Mapping[str, Any]) -> int | None:
    """The start token that a config names. It proves nothing: it is often set and never used."""
    token = settings.get("bos_token_id")
    return token if isinstance(token, int) else None
