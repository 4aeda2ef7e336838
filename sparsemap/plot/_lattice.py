"""A tag sequence's marginals, as a lattice."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from sparsemap._arrays import Numbers
from sparsemap._networkx import Index, Item, Labels, read_item
from sparsemap.factors.sequence import Sequence
from sparsemap.plot._canvas import Canvas, centres, color_of, ink, tint
from sparsemap.plot._labels import SMALL, as_number, is_certain, width_of

ROW, FLOOR, RADIUS = 32.0, 20.0, 8.0
MOST_TAGS = 12  # with more, only those that have mass get a row


def lattice(
    marginals: Any, words: Labels = None, tags: Labels = None, *, item: Index = None, ax: Axes | None = None
) -> Axes:
    """Draw a disc for each tag of each word, with its marginal as area. Those in doubt are orange, with their number.

    Lines show the transitions, as thick as their marginals. From an array or a graph's solution these are known,
    and drawn, only where at least one of two neighbours has a certain tag.

    Args:
        marginals: a `Solution` of a `Sequence` or of a graph with one, or an array ``(..., n, k)``.
        words: of this sequence, with or without its padding.
        tags: the k tags' names. Of more than 12, those that no word has are left out.
        item: which sequence of a batch.
    """
    chosen = read_item(marginals, item, Sequence)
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
    for before, after in itertools.pairwise(below):
        steps = _steps(chosen, before, after)
        for first, second in np.argwhere(steps).tolist():
            weight = min(steps[first, second], 1.0)
            ends = [(xs[before], ys[first]), (xs[after], ys[second])]
            canvas.line(ends, 0.5 + 2.5 * weight, tint(color_of(weight), 0.3 + 0.4 * weight), zorder=1 + weight)
    for position, tag, weight in chosen.entries():
        radius = max(RADIUS * math.sqrt(min(weight, 1.0)), 1.5)
        canvas.patch(Circle((xs[position], ys[tag]), radius, facecolor=color_of(weight), linewidth=0, zorder=3))
        if not is_certain(weight):
            canvas.text(xs[position], ys[tag] + radius + 6, as_number(weight), SMALL, color=color_of(weight))
    return canvas.ax


def _steps(item: Item, before: int, after: int) -> Numbers:
    """The marginals of the transitions between two neighbours, or zeros if they are not known."""
    first, second = item.marginals[before], item.marginals[after]
    steps: Numbers = np.outer(first, second) * is_certain(max(first.max(), second.max()))
    return steps
