"""A board as an SVG picture, for notebooks."""

from collections.abc import Collection

_SIDE, _MARGIN = 30, 18


def board_svg(symbols: str, moves: Collection[int], caption: str) -> str:
    """`symbols` are a diagram's 64. Each of `moves` gets a spot."""

    def middle(index: int) -> int:
        return _MARGIN + _SIDE * index + _SIDE // 2

    def text(x: int, y: int, words: object) -> str:
        return f'<text x="{x}" y="{y}">{words}</text>'

    width, parts = _MARGIN + 8 * _SIDE + 4, []
    for square, symbol in enumerate(symbols):
        if symbol == "#":
            continue
        x, y = middle(square % 8), middle(square // 8)
        corner = f'x="{x - _SIDE // 2}" y="{y - _SIDE // 2}"'
        parts.append(f'<rect {corner} width="{_SIDE}" height="{_SIDE}" fill="#E3ECE6"/>')
        if symbol != "." or square in moves:
            radius, fill = {"X": (12, "#1A1A1A"), "O": (12, "white"), ".": (3, "#999")}[symbol]
            parts.append(f'<circle cx="{x}" cy="{y}" r="{radius}" fill="{fill}"/>')
    labels = [text(middle(i), 12, letter) for i, letter in enumerate("abcdefgh")]
    labels += [text(8, middle(i) + 4, i + 1) for i in range(8)]
    labels.append(text(middle(3) + _SIDE // 2, width + 12, caption))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{width + 18}" '
        'font-family="sans-serif" font-size="12" text-anchor="middle">'
        '<rect width="100%" height="100%" fill="white"/>'
        f'<g stroke="#888">{"".join(parts)}</g>{"".join(labels)}</svg>'
    )
