"""A board as an SVG picture, for notebooks."""

from collections.abc import Collection

# Sizes are in pixels.
_SQUARE_SIDE = 30
_MARGIN = 18
"""The room for the labels, above and to the left of the board, and for the caption below it."""
_WIDTH = _MARGIN + 8 * _SQUARE_SIDE + 4
_HEIGHT = _WIDTH + _MARGIN
_FONT_SIZE = 12
_CIRCLES = {"X": (12, "#1A1A1A"), "O": (12, "white"), ".": (3, "#999")}
"""The radius and colour of a black disc, a white disc and the dot that marks a legal move."""


def board_svg(symbols: str, moves: Collection[int], caption: str) -> str:
    """Draw the 64 `symbols` of a diagram as SVG text, with a dot on each square of `moves`."""
    shapes = "".join(_shapes(symbols, moves))
    labels = "".join(_labels(caption))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" '
        f'font-family="sans-serif" font-size="{_FONT_SIZE}" text-anchor="middle">'
        '<rect width="100%" height="100%" fill="white"/>'
        f'<g stroke="#888">{shapes}</g>{labels}</svg>'
    )


def _shapes(symbols: str, moves: Collection[int]) -> list[str]:
    """The SVG elements of the squares, the discs and the dots."""
    shapes = []
    for square, symbol in enumerate(symbols):
        if symbol == "#":  # off the board
            continue
        x, y = _centre(square % 8), _centre(square // 8)
        corner = f'x="{x - _SQUARE_SIDE // 2}" y="{y - _SQUARE_SIDE // 2}"'
        size = f'width="{_SQUARE_SIDE}" height="{_SQUARE_SIDE}"'
        shapes.append(f'<rect {corner} {size} fill="#E3ECE6"/>')
        if symbol != "." or square in moves:
            radius, fill = _CIRCLES[symbol]
            shapes.append(f'<circle cx="{x}" cy="{y}" r="{radius}" fill="{fill}"/>')
    return shapes


def _labels(caption: str) -> list[str]:
    """The SVG elements of the column letters, the row numbers and the caption."""
    labels = []
    for column, letter in enumerate("abcdefgh"):
        labels.append(_text(_centre(column), _FONT_SIZE, letter))
    for row, number in enumerate("12345678"):
        labels.append(_text(8, _centre(row) + 4, number))
    board_centre = _MARGIN + 4 * _SQUARE_SIDE
    labels.append(_text(board_centre, _WIDTH + _FONT_SIZE, caption))
    return labels


def _centre(index: int) -> int:
    """The coordinate of the middle of a row or column."""
    return _MARGIN + _SQUARE_SIDE * index + _SQUARE_SIDE // 2


def _text(x: int, y: int, words: str) -> str:
    return f'<text x="{x}" y="{y}">{words}</text>'
