"""A tag sequence's marginals, as a lattice."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from sparsemap._backends.dispatch import to_numpy
from sparsemap._base.arrays import Numbers
from sparsemap._items import Index, Item, Labels
from sparsemap.plot._canvas import Canvas, centres, color_of, ink, tint
from sparsemap.plot._distribution import structures_of
from sparsemap.plot._labels import as_number, is_certain, width_of
from sparsemap.plot._read import read_item
from sparsemap.solution import Solution

ROW, FLOOR, RADIUS = 32.0, 20.0, 8.0
MOST_TAGS = 12  # With more, only those that have mass get a row.


def lattice(
    marginals: Any, words: Labels = None, tags: Labels = None, *, item: Index = None, ax: Axes | None = None
) -> Axes:
    """Draw a tag sequence's marginals, with a column for each word and a row for each tag.

    Each tag of a word is a disc, whose area is its marginal. Tags in doubt are orange, and show their marginal as a
    number. Lines show the transitions, and are as thick as their marginals.

    All transitions are drawn for the solution of a `Sequence` alone, and for that of a graph whose `Sequence` has
    separate transition scores for each position. Other inputs hold only the tags' marginals. Those determine a
    transition only where one of its two words has a certain tag, so only these transitions are drawn.

    Args:
        marginals: The `Solution` of a `Sequence`, or of a graph with one, or an array `(..., n, num_tags)`.
        words: The sequence's words.
        tags: The tags' names. If there are more than 12 tags, those that no word has are left out.
        item: Which item of a batch to draw.
        ax: The axes to draw on. By default, a new figure is made.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib import pyplot
        >>> from sparsemap import Sequence, plot
        >>> solution = Sequence([[2.0, 0.0], [0.0, 0.5]], [[0.0, 0.0], [0.0, 0.0]]).solve()
        >>> ax = plot.lattice(solution, ["time", "flies"], ["NOUN", "VERB"])
        >>> sorted(text.get_text() for text in ax.texts)
        ['.25', '.75', 'NOUN', 'VERB', 'flies', 'time']
        >>> pyplot.close(ax.figure)
    """
    chosen = read_item(marginals, item, "Sequence")
    weights, below, beside = chosen.marginals, chosen.labels(0, words, "words"), chosen.labels(1, tags, "tags")
    if len(beside) > MOST_TAGS:
        beside = {tag: label for tag, label in beside.items() if weights[:, tag].any()}
    start = max(map(width_of, beside.values()), default=0) + 8
    widths = [max(width_of(word) + 14, 48) for word in below.values()]
    xs = dict(zip(below, centres(widths, start), strict=True))
    ys = dict(zip(reversed(beside), centres([ROW] * len(beside), FLOOR - 4), strict=True))
    canvas = Canvas(ax, start + sum(widths), FLOOR + ROW * len(beside))
    for position, word in below.items():
        canvas.text(xs[position], 5, word)
    for tag, label in beside.items():
        canvas.text(start - 8, ys[tag], label, ha="right")
        canvas.line([(start, ys[tag]), (start + sum(widths), ys[tag])], 0.6, ink(0.12), zorder=0)
    neighbours = list(itertools.pairwise(below))
    for (before, after), steps in zip(neighbours, _steps(marginals, chosen, neighbours), strict=True):
        for first, second in np.argwhere(steps).tolist():
            weight = min(steps[first, second], 1.0)
            ends = [(xs[before], ys[first]), (xs[after], ys[second])]
            canvas.line(ends, 0.5 + 2.5 * weight, tint(color_of(weight), 0.3 + 0.4 * weight), zorder=1 + weight)
    for position, tag, weight in chosen.entries():
        radius = max(RADIUS * math.sqrt(min(weight, 1.0)), 1.5)
        canvas.patch(Circle((xs[position], ys[tag]), radius, facecolor=color_of(weight), linewidth=0, zorder=3))
        if not is_certain(weight):
            canvas.caption(xs[position], ys[tag] + radius + 6, as_number(weight), color_of(weight))
    return canvas.ax


def _steps(source: Any, item: Item, neighbours: list[tuple[int, int]]) -> list[Numbers]:
    """The marginals of the transitions between each two neighbours, or zeros where they are not known."""
    if isinstance(source, Solution) and source.has_distribution:
        # Transitions that all positions share have only their total in `extra_marginals`.
        parts, probabilities = structures_of(source.distribution(), item.place)
        return [parts[:, before].T * probabilities @ parts[:, after] for before, after in neighbours]
    n, k = item.marginals.shape
    if item.factor is not None and item.factor.extras[-1].shape == (n - 1, k, k):
        steps = to_numpy(source.extra_marginals[item.factor.owner][item.place])
        return [steps[after - 1] for _, after in neighbours]
    weights = item.marginals
    return [np.outer(weights[a], weights[b]) * is_certain(weights[[a, b]].max()) for a, b in neighbours]
