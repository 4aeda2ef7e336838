"""A matching, a transport plan, an alignment or an attention map, as a grid."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from sparsemap._base.arrays import Numbers
from sparsemap._items import Index, Labels, factors_of
from sparsemap.plot._canvas import CERTAIN, Canvas, ink, paper
from sparsemap.plot._labels import SIZE, SMALL, as_number, width_of
from sparsemap.plot._read import read_item
from sparsemap.solution import Solution

MOST_NUMBERED = 24  # A grid with more rows or columns has small cells and a colour key.
GRIDS = ("Matching", "Alignment", "Transport")
GAP, KEY = 6.0, 52.0


def matching(
    marginals: Any, rows: Labels = None, columns: Labels = None, *, item: Index = None, ax: Axes | None = None
) -> Axes:
    """Draw a matrix of weights as a shaded grid: a matching, an alignment, a transport plan or an attention map.

    Exact zeros are blank, and any other weight shows, however small. Shades run from 0 to 1, or for a `Transport` from
    0 to its largest weight. A grid of up to 24 rows and columns shows its weights as numbers. A larger one has a colour
    key.

    Args:
        marginals: A `Solution` whose marginals are a matrix, or an array `(..., n, m)` such as attention weights.
        rows: Labels for the rows.
        columns: Labels for the columns.
        item: Which matrix of a batch to draw. With several batch axes it is a tuple, such as `(sentence, head)`.
        ax: The axes to draw on. By default, a new figure is made.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib import pyplot
        >>> from sparsemap import Matching, plot
        >>> ax = plot.matching(Matching([[1.0, 0.0], [0.0, 0.0]]).solve(), ["the", "cat"], ["le", "chat"])
        >>> sorted(text.get_text() for text in ax.texts)
        ['.25', '.25', '.75', '.75', 'cat', 'chat', 'le', 'the']
        >>> pyplot.close(ax.figure)
    """
    if isinstance(marginals, Solution) and len(factors_of(marginals.descriptions, GRIDS)) != 1:
        marginals = marginals.marginals  # Any matrix can be read as an attention map.
        if isinstance(marginals, tuple):
            raise ValueError("the graph has several variable arrays; pass the value of one")
    chosen = read_item(marginals, item, *GRIDS)
    left, top = chosen.sides(rows, columns)
    weights = chosen.marginals[np.ix_(list(left), list(top))]
    numbered = max(weights.shape) <= MOST_NUMBERED
    cell = 28.0 if numbered else 14.0
    start = max(map(width_of, left.values()), default=0) + GAP
    end, height, longest = start + cell * len(top), cell * len(left), max(map(width_of, top.values()), default=0)
    upright = longest <= cell - 3
    canvas = Canvas(ax, end + (0 if numbered else KEY), height + GAP + (SIZE if upright else longest))
    for i, label in enumerate(left.values()):
        canvas.text(start - GAP, height - cell * (i + 0.5), label, ha="right")
    for j, label in enumerate(top.values()):
        x = start + cell * (j + 0.5)
        if upright:
            canvas.text(x, height + GAP + SIZE / 3, label)
        else:
            canvas.text(
                x + SIZE / 3, height + GAP, label, ha="left", va="baseline", rotation=90, rotation_mode="anchor"
            )
    if not weights.size:
        return canvas.ax
    full = (weights.max() or 1.0) if chosen.family == "Transport" else 1.0
    _shade(canvas, weights / full, (start, end, 0, height))
    for x in np.linspace(start, end, len(top) + 1).tolist():
        canvas.line([(x, 0), (x, height)], 0.6, ink(0.12))
    for y in np.linspace(0, height, len(left) + 1).tolist():
        canvas.line([(start, y), (end, y)], 0.6, ink(0.12))
    if numbered:
        for i, j in np.argwhere(weights).tolist():
            x, y, weight = start + cell * (j + 0.5), height - cell * (i + 0.5), weights[i, j]
            number = as_number(weight) if 0.1 <= full < 10 else _as_mass(weight)
            canvas.text(x, y, number, SMALL, color="white" if weight > 0.7 * full else ink())
    else:
        bottom = max(height - 100, 0)
        _shade(canvas, np.linspace(1, 0, 64)[:, None], (end + 12, end + 22, bottom, height))
        canvas.text(end + 26, height - 3, _as_mass(full), SMALL, ha="left")
        canvas.text(end + 26, bottom + 3, "0", SMALL, ha="left")
    return canvas.ax


def _as_mass(weight: float) -> str:
    """At most five characters, for all but extreme sizes."""
    if 10 <= weight < 1e4:
        return f"{weight:.0f}"
    if 1e-3 <= weight < 10:
        return f"{weight:.2g}".removeprefix("0")
    return f"{weight:.0e}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def _shade(canvas: Canvas, weights: Numbers, extent: tuple[float, float, float, float]) -> None:
    strength = np.where(weights > 0, 0.1 + 0.9 * weights.clip(0, 1), 0)[..., None]
    colors = (1 - strength) * paper() + strength * to_rgb(CERTAIN)
    xs, ys = np.linspace(*extent[:2], weights.shape[1] + 1), np.linspace(*extent[2:], len(weights) + 1)
    canvas.ax.pcolormesh(xs, ys, colors[::-1].clip(0, 1), shading="flat", zorder=0, rasterized=weights.size > 2500)
