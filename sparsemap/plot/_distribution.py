"""The likeliest structures of a distribution, as a table with a bar for each probability."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sparsemap._backends.dispatch import to_numpy
from sparsemap._base.arrays import Numbers
from sparsemap._ext.base.tolerances import ACCURACY
from sparsemap._items import Index, Item, Labels, batch_index
from sparsemap._networkx import tree_graph
from sparsemap.distribution import Distribution
from sparsemap.plot._canvas import CERTAIN, DOUBTFUL, Canvas, centres, ink, tint
from sparsemap.plot._labels import SMALL, as_number, width_of
from sparsemap.plot._spans import spans_of
from sparsemap.solution import Solution

ROW, BAR, NUMBER = 22.0, 90.0, 34.0
CELL_SIZE = 10.0
OFF = "\N{MIDDLE DOT}"


def distribution(
    source: Distribution | Solution,
    words: Labels = None,
    columns: Labels = None,
    *,
    top: int = 8,
    item: Index = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the likeliest structures of a mixture as a table, with a row and a probability bar for each.

    Each column belongs to a word, and shows its head, tag, match, brackets or value in each structure. Orange marks
    where a structure differs from the likeliest one.

    Args:
        source: A `Distribution`, or a `Solution` that has one. The solution of a graph with several factors has none.
        words: Labels for the first axis of an item's scores.
        columns: Labels for the second axis, such as the tags or a matching's columns. For a labelled tree or for
            segments, it holds the names of their labels.
        top: How many structures to list. One more row adds up the rest.
        item: Which item of a batch to draw.
        ax: The axes to draw on. By default, a new figure is made.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib import pyplot
        >>> from sparsemap import Matching, plot
        >>> solution = Matching([[1.0, 0.0], [0.0, 0.0]]).solve()
        >>> ax = plot.distribution(solution, ["the", "cat"], ["le", "chat"])
        >>> [text.get_text() for text in ax.texts]
        ['probability', 'the', 'cat', '.75', 'le', 'chat', '.25', 'chat', 'le']
        >>> pyplot.close(ax.figure)
    """
    if not isinstance(source, Distribution | Solution):
        raise TypeError(f"expected a Distribution or a Solution, not a {type(source).__name__}")
    if top < 1:
        raise ValueError(f"top must be at least 1, not {top}")
    source = source.distribution() if isinstance(source, Solution) else source
    factor, place = source.description, batch_index(source.batch_shape, item)
    parts, probabilities = structures_of(source, place)
    items = [Item(structure, source.batch_shape, place, factor.family, factor) for structure in parts[:top]]
    header = items[0].labels(0, words, "words")
    if words is None and factor.family == "DepTree":
        header = {row: row + 1 for row in header}
    table = [_cells(structure, header, columns) for structure in items]

    widths = [
        max(width_of(word), *(width_of(cells[i], CELL_SIZE) for cells in table)) + 16
        for i, word in enumerate(header.values())
    ]
    rest = probabilities[top:]
    summary = f"{len(rest)} more" if len(rest) else ""
    shares = [*probabilities[:top], rest.sum()][: len(table) + bool(len(rest))]
    xs, width = centres(widths, BAR + NUMBER), BAR + NUMBER + max(sum(widths), width_of(summary))
    canvas = Canvas(ax, width, ROW * (len(shares) + 1))
    canvas.text(0, ROW * (len(shares) + 0.5), "probability", SMALL, ha="left", color=ink(0.65))
    for x, word in zip(xs, header.values(), strict=True):
        canvas.text(x, ROW * (len(shares) + 0.5), word)
    for row, share in enumerate(shares):
        y, listed = ROW * (len(shares) - row - 0.5), row < len(table)
        canvas.line([(0, y + ROW / 2), (width, y + ROW / 2)], 0.6, ink(0.12 if row else 0.6))
        length = max(BAR * share / max(shares), 0.5)
        canvas.box(length / 2, y, length, 11, CERTAIN if listed else ink(0.3), radius=1.5)
        canvas.text(length + 4, y, as_number(share), SMALL, ha="left")
        if not listed:
            canvas.text(BAR + NUMBER + 8, y, summary, SMALL, ha="left", color=ink(0.65))
            continue
        for x, room, cell, first in zip(xs, widths, table[row], table[0], strict=True):
            if cell != first:
                canvas.box(x, y, room - 6, ROW - 5, tint(DOUBTFUL, 0.25))
            canvas.text(x, y, cell, CELL_SIZE, color=ink(0.5 if row and cell == first else 1.0))
    return canvas.ax


def structures_of(source: Distribution, place: tuple[int, ...]) -> tuple[Numbers, Numbers]:
    """The parts and probabilities of one item's possible structures, likeliest first."""
    probabilities = to_numpy(source.probabilities).astype(np.float64)
    own = np.flatnonzero(to_numpy(source.batch_index) == np.ravel_multi_index(place, source.batch_shape))
    order = own[np.argsort(-probabilities[own], kind="stable")][: np.count_nonzero(probabilities[own] > ACCURACY)]
    return to_numpy(source.parts[order.tolist()]), probabilities[order]


def _cells(structure: Item, header: dict[int, Any], columns: Labels) -> list[str]:
    """What one structure does with each word."""
    parts = structure.marginals
    if structure.family == "DepTree":
        heads = {0: "root"} | {row + 1: word for row, word in _told_apart(header, 1).items()}
        arcs = sorted(tree_graph(structure, None, columns).edges(data="relations", default=()), key=lambda arc: arc[1])
        return [" ".join([heads[head], *(f"({name})" for name in relations)]) for head, _, relations in arcs]
    if structure.family in ("SpanTree", "Segments"):
        return _brackets(structure, header, columns)
    if columns is not None and parts.ndim != 2:
        assert structure.factor is not None
        raise ValueError(f"{structure.factor.name} takes one list of labels here")
    if parts.ndim == 2 and np.isin(parts, (0, 1)).all():
        names = _told_apart(structure.labels(1, columns, "column labels"), 0)
        return [", ".join(names[j] for j in np.flatnonzero(parts[i]).tolist()) or OFF for i in header]
    return [" ".join(f"{value:g}" if value else OFF for value in parts[i].ravel()) for i in header]


def _brackets(structure: Item, header: dict[int, Any], labels: Labels) -> list[str]:
    """Each word, with the spans that it opens and closes. Without a label, the span of one word says nothing."""
    cells = {word: str(name) for word, name in header.items()}
    for span in sorted(spans_of(structure, labels), key=lambda span: span.last - span.first):
        if span.label is not None or span.first < span.last:
            cells[span.first] = ("[" if span.label is None else f"[{span.label} ") + cells[span.first]
            cells[span.last] += "]"
    return list(cells.values())


def _told_apart(labels: dict[int, Any], first: int) -> dict[int, str]:
    """A label that repeats gets its position, counted from `first`."""
    counts = Counter(map(str, labels.values()))
    return {i: f"{label}:{i + first}" if counts[str(label)] > 1 else str(label) for i, label in labels.items()}
