"""Applies --mirror, which swaps left and right, and finds out whether a file needs it."""

from collections.abc import Iterator, Sequence
from itertools import chain

from othello.engine.board import WHITE, other
from othello.records.limits import SAMPLE
from othello.records.notations.orientation import MIRROR
from othello.records.record import Block, Content, Game, Record
from othello.records.validate import validate

_Games = Record | Block


def oriented(items: Iterator[_Games], mirror: bool) -> tuple[Iterator[_Games], bool]:
    """The items, mirrored if `mirror` is set, and whether that setting is the wrong one.

    It is wrong if more of the first games are legal under the other setting.
    """
    first_items = _first_items(items)
    as_written = list(map(_shortened, first_items))
    as_mirrored = list(map(_mirrored_item, as_written))
    asked, opposite = (as_mirrored, as_written) if mirror else (as_written, as_mirrored)
    n_legal = _count_legal(asked)
    is_mostly_legal = 2 * n_legal >= sum(map(_count_games, asked))
    is_wrong = not is_mostly_legal and _count_legal(opposite) > n_legal

    all_items = chain(first_items, items)
    if mirror:
        return map(_mirrored_item, all_items), is_wrong
    return all_items, is_wrong


def mirror_advice(mirror: bool) -> str:
    """What to tell a user whose setting of --mirror is the wrong one for some games."""
    if mirror:
        return "the games have the standard start, so leave out --mirror"
    return (
        "the games are legal only if the first player starts on d4 and e5, the mirror image of "
        "the standard start. Pass --mirror to swap left and right"
    )


def _first_items(items: Iterator[_Games]) -> list[_Games]:
    """Take items until they hold `SAMPLE` games."""
    taken: list[_Games] = []
    n_games = 0
    for item in items:
        taken.append(item)
        n_games += _count_games(item)
        if n_games >= SAMPLE:
            break
    return taken


def _count_games(item: _Games) -> int:
    return len(item.games) if isinstance(item, Block) else 1


def _count_legal(items: Sequence[_Games]) -> int:
    return sum(len(checked.games) for checked in validate(items))


def _shortened(item: _Games) -> _Games:
    """A record as it is, or a copy of a block's first `SAMPLE` games."""
    if isinstance(item, Record):
        return item
    written = {index: content for index, content in item.written.items() if index < SAMPLE}
    return Block(item.first, item.games[:SAMPLE].copy(), written)


def _mirrored_item(item: _Games) -> _Games:
    if isinstance(item, Record):
        return Record(item.place, _mirrored(item.content))
    written = {index: _mirrored(content) for index, content in item.written.items()}
    return Block(item.first, MIRROR[item.games], written)


def _mirrored(content: Content) -> Content:
    if not isinstance(content, Game):
        return content
    colours = content.colours
    if colours and colours[0] == WHITE:  # White, too, starts on d4 and e5 if it plays first
        colours = bytes(map(other, colours))
    return Game(MIRROR[list(content.squares)].tobytes(), content.passes, colours)
