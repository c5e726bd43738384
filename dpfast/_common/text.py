"""Reports that read the same in a terminal and in a notebook."""

from __future__ import annotations

import html
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

WIDTH = 100


class Grid(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Heading(NamedTuple):
    text: str


Block = str | Heading | Grid


class Report:
    """A result that shows itself as headings, paragraphs and tables."""

    def _blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(map(_plain, self._blocks())).strip("\n")

    def _repr_html_(self) -> str:
        # The classes tell MathJax to leave a "$" in a column's name alone.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_html, self._blocks()))}</div>'


def printable(name: Any, width: int = 24) -> str:
    """Return a user's name for something as one short line, with no control characters."""
    text = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(name))
    return text if len(text) <= width else f"{text[: width - 9]}...{text[-6:]}"


def listed(items: Sequence[Any], show: Callable[[Any], str] = repr, most: int = 12) -> str:
    shown = ", ".join(map(show, items[:most]))
    return f"{shown}, ..." if len(items) > most else shown


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def interval(mean: float, lower: float, upper: float) -> str:
    """Write an estimate with as many digits as its interval warrants."""
    size, width = max(abs(lower), abs(upper), abs(mean)), upper - lower
    if not (math.isfinite(size) and width > 0):
        return f"{mean:.4g}"
    last = math.floor(math.log10(width / 3)) - 1  # the place of the last digit shown
    if -7 < last < 7 and size < 1e15:
        style = f"z.{max(0, -last)}f"
    else:
        style = f".{min(16, max(2, math.floor(math.log10(size)) - last + 1))}g"
    return f"{mean:{style}} [{lower:{style}}, {upper:{style}}]"


def _plain(block: Block) -> str:
    if isinstance(block, Heading):
        return f"\n{block.text}"
    if isinstance(block, Grid):
        lines = [block.header, *block.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        pads = [str.ljust] + [str.rjust] * (len(widths) - 1)
        return "\n".join(
            "".join(f"  {pad(cell, width)}" for pad, cell, width in zip(pads, line, widths, strict=True))
            for line in lines
        )
    return textwrap.fill(block, WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)


def _html(block: Block) -> str:
    if isinstance(block, Heading):
        return _tag("h4", block.text)
    if isinstance(block, Grid):
        head = "".join(_tag("th", cell) for cell in block.header)
        body = "".join(f"<tr>{''.join(_tag('td', cell) for cell in row)}</tr>" for row in block.rows)
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return _tag("p", block)


def _tag(name: str, text: str) -> str:
    return f"<{name}>{html.escape(text)}</{name}>"
