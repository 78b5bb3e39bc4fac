"""Reads a model's vocabulary, in the forms in which tokenizers and training scripts save it."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from models.exchange.tokens import SMALL_BOARD, Vocabulary, numbered_squares
from othello.data.numberings import NUMBERINGS, numbering
from othello.engine.notation import NAMES, SQUARES
from othello.engine.rules import Rules
from othello.support.errors import OthelloError, require
from othello.support.text import decode

VocabularySource = str | os.PathLike[str] | Mapping[Any, Any] | Sequence[Any]
"""The path of a vocabulary file, or the dict or list that such a file would hold."""
Label = str | int
"""What a vocabulary calls a token: a name in lower case, or a number."""
Naming = dict[Label, int]
"""One way to label the squares: the square that each label stands for."""

FILE_NAMES = ("vocab.json", "tokenizer.json", "vocab.txt")
"""The names under which tokenizers save a vocabulary beside the weights."""
_BY_ID_KEYS = ("itos", "id_to_token", "id2token", "idx2token", "idx_to_token")
"""The keys of a table that goes from ids to tokens."""
_TABLE_KEYS = ("model", "vocab", "vocabulary", "stoi", "token_to_id", "token2id", *_BY_ID_KEYS)
"""The keys under which a file may hold its table of tokens."""
_WORD_MARKS = re.compile(r"^[\s▁Ġ]+|(</w>|\s)+$")
"""What SentencePiece and byte-pair tokenizers add to a word to mark its start or its end."""
_FORMS = 'Give {"a1": 1, "b1": 2, ...}, a list of the tokens in order, or a tokenizer.json.'
_N_SQUARES_SHOWN = 5


def read_vocabulary(
    source: VocabularySource, rules: Rules, tokens: str | None = None
) -> Vocabulary:
    """The token of each square, for a model that plays under `rules`.

    Squares are labelled by name or by number. `tokens` is the numbering of such numbers, and is
    needed only if several numberings fit. Any other label is a special token.
    """
    name = str(source) if isinstance(source, str | os.PathLike) else ""
    try:
        content = _load(Path(name).expanduser()) if name else source
        entries = [(_label(text), token) for text, token in _entries(content)]
        naming = _choose_naming({label for label, _ in entries}, rules, tokens)
        return Vocabulary(_square_tokens(entries, naming), _padding(entries, naming), name)
    except OthelloError as error:
        raise OthelloError(f"{name or 'the vocabulary'}: {error}") from None


def _load(path: Path) -> Any:
    """A JSON file's content, or the lines of a text file that has one token on each line."""
    require(path.is_file(), "no such vocabulary file")
    text = str(decode(path.read_bytes()))
    if path.suffix.lower() == ".txt":
        return text.splitlines()
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except OthelloError:  # a ValueError too, but its message is already fit for the user
        raise
    except (ValueError, RecursionError) as error:
        raise OthelloError(f"it is not valid JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        require(
            table.setdefault(key, value) is value or table[key] == value, f"it has {key!r} twice"
        )
    return table


def _entries(content: Any) -> list[tuple[Any, int]]:
    """Pairs of a token's text and its id, from any of the forms."""
    if isinstance(content, Mapping):
        for key in _TABLE_KEYS:
            table = content.get(key)
            if key in _BY_ID_KEYS and isinstance(table, Mapping) and all(map(_is_id, table)):
                return [(text, int(_label(token))) for token, text in table.items()]
            if isinstance(table, Mapping | list):
                return _entries(table) + _added_tokens(content)
        return _table_entries(content)
    require(isinstance(content, list | tuple), f"it holds no list or table of tokens. {_FORMS}")
    # A Unigram tokenizer lists each token with its score.
    texts = [item[0] if isinstance(item, list | tuple) and item else item for item in content]
    has_ids = all(isinstance(item, list | tuple) and _ends_in_id(item) for item in content)
    if has_ids and len({item[1] for item in content}) == len(content):
        return [(text, token) for text, token in content]
    return [(text, token) for token, text in enumerate(texts)]


def _ends_in_id(item: Sequence[Any]) -> bool:
    return len(item) == 2 and isinstance(item[1], int) and item[1] >= 0


def _added_tokens(tokenizer: Mapping[str, Any]) -> list[tuple[Any, int]]:
    """The tokens that a tokenizer.json lists apart from its model's vocabulary."""
    added = tokenizer.get("added_tokens")
    if not isinstance(added, list):
        return []
    table = {item.get("content"): item.get("id") for item in added if isinstance(item, dict)}
    return _table_entries(table)


def _table_entries(table: Mapping[Any, Any]) -> list[tuple[Any, int]]:
    """A table maps tokens to ids, as in Hugging Face, unless only its keys can be the ids."""
    keys_are_ids = all(map(_is_id, table))
    values_are_ids = all(map(_is_id, table.values()))
    values_are_text = all(isinstance(value, str) for value in table.values())
    if keys_are_ids and (values_are_text or not values_are_ids):
        return [(text, int(_label(token))) for token, text in table.items()]
    for text, token in table.items():
        require(_is_id(token), f"{text!r} has {token!r:.40} for its id. {_FORMS}")
    return [(text, int(_label(token))) for text, token in table.items()]


def _is_id(value: Any) -> bool:
    label = _label(value)
    return isinstance(label, int) and label >= 0


def _label(text: Any) -> Label:
    """A token's text without its case and its word marks, or the whole number that it spells."""
    if isinstance(text, Real) and not isinstance(text, bool) and float(text).is_integer():
        return int(float(text))
    label = _WORD_MARKS.sub("", str(text)).lower()
    if re.fullmatch(r"-?[0-9]{1,9}", label):
        return int(label)
    return label


def _choose_naming(labels: set[Label], rules: Rules, tokens: str | None) -> Naming:
    """The naming that has a label for every move, and leaves the fewest numbers unexplained."""
    by_name = _square_names(rules)
    for naming in by_name:
        if not _missing(naming, labels, rules):
            return naming

    numbers = {label for label in labels if isinstance(label, int) and label >= 0}
    fitting = [
        (name, naming)
        for name, naming in _square_numbers(rules, tokens)
        if not _missing(naming, labels, rules)
    ]
    if not fitting:
        raise OthelloError(_why_none_fits(labels, rules))
    fewest = min(len(numbers - naming.keys()) for _, naming in fitting)
    best = [(name, naming) for name, naming in fitting if len(numbers - naming.keys()) == fewest]
    require(
        len(best) == 1,
        f"its tokens are numbers, which may be in the numbering {' or '.join(dict(best))}. "
        "Say which with --tokens (from Python, tokens=), or give the squares by name.",
    )
    return best[0][1]


def _square_names(rules: Rules) -> list[Naming]:
    """The squares by name. A 6 x 6 board is b2 to g7 here, but often a1 to f6 elsewhere."""
    ours: Naming = {name: square for name, square in SQUARES.items()}  # noqa: C416
    if rules.board_size == 8:
        return [ours]
    corner = SQUARES["b2"]
    return [ours, {NAMES[square - corner]: square for square in SMALL_BOARD.squares}]


def _square_numbers(rules: Rules, tokens: str | None) -> Iterable[tuple[str, Naming]]:
    """The squares by number, under each numbering's name: only `tokens`, if that is given."""
    is_small = rules.board_size == 6
    for name in [tokens] if tokens else NUMBERINGS:
        for is_compact in {False, is_small}:
            squares = numbered_squares(name, is_compact)
            yield name, dict(enumerate(squares, start=numbering(name).first))
    if tokens is None:
        for first in (0, 1):  # a row and a column as two digits, from 00 or from 11
            digits: Naming = {
                10 * (square // 8 + first) + square % 8 + first: square for square in range(64)
            }
            yield f"of two digits from {first}{first}", digits


def _missing(naming: Naming, labels: set[Label], rules: Rules) -> list[int]:
    """The moves that have no token under this naming."""
    named = {naming[label] for label in labels & naming.keys()}
    return [square for square in rules.possible_moves if square not in named]


def _why_none_fits(labels: set[Label], rules: Rules) -> str:
    small = Rules(rules.name, 6)
    namings = [*_square_names(small), *(naming for _, naming in _square_numbers(small, None))]
    is_few = len(labels) < len(rules.possible_moves) - _N_SQUARES_SHOWN
    if is_few and any(not _missing(naming, labels, small) for naming in namings):
        return (
            "it has only the squares of a 6 x 6 board. Pass --board_size 6 (to wrap_model, "
            "rules=Rules(board_size=6))."
        )
    if labels.isdisjoint(SQUARES):
        return f"its tokens are neither squares' names nor a whole numbering of them. {_FORMS}"
    missing = min((_missing(naming, labels, rules) for naming in _square_names(rules)), key=len)
    shown = ", ".join(NAMES[square] for square in missing[:_N_SQUARES_SHOWN])
    return f"it has no token for {len(missing)} of the squares that can be played, such as {shown}"


def _square_tokens(entries: list[tuple[Label, int]], naming: Naming) -> tuple[tuple[int, int], ...]:
    """Pairs of a square and its token. No square may have two tokens, or share its token."""
    token_of: dict[int, int] = {}
    for label, token in entries:
        if label in naming:
            first = token_of.setdefault(naming[label], token)
            require(first == token, f"{label!r} has two tokens, {first} and {token}")
    label_of = {token: label for label, token in entries if label in naming}
    for label, token in entries:
        other = label_of.get(token, label)
        require(other == label, f"{label!r} and {other!r} are both token {token}")
    return tuple(sorted(token_of.items()))


def _padding(entries: list[tuple[Label, int]], naming: Naming) -> int | None:
    """The special token that is called padding, or else the first special token."""
    special = {token: str(label) for label, token in entries if label not in naming}
    called_padding = [token for token, label in special.items() if "pad" in label]
    return min(called_padding or special, default=None)
