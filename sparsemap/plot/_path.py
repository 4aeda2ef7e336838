"""A path's marginals, on the edges of its graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch, Polygon
from matplotlib.path import Path
from scipy.spatial import KDTree

from sparsemap._base.arrays import Numbers
from sparsemap._items import Index, by_node
from sparsemap._networkx import layers
from sparsemap.plot._canvas import Canvas, color_of, ink, paper, tint
from sparsemap.plot._labels import as_number, is_certain, width_of
from sparsemap.plot._placement import along, boxes_over, controls_of
from sparsemap.plot._read import read_item
from sparsemap.solution import Solution

MOST_EDGES = 10_000
MOST_NAMED = 50  # A graph with more nodes has dots in place of their names.
SIZE, PILL, DOT, TIP = 10.0, 20.0, 3.0, 7.0
DOT_ROOM, PILL_ROOM = 17.0, 48.0  # Between two nodes. The latter holds a number and an arrow's tip.
CURVE = [Path.MOVETO, Path.CURVE3, Path.CURVE3]


def path(
    solution: Solution, labels: Any = None, *, positions: Any = None, item: Index = None, ax: Axes | None = None
) -> Axes:
    """Draw the nodes and edges of a `Path`, with each edge as thick as its marginal.

    Edges with a marginal of exactly zero are faint, so that the whole network stays visible. Masked edges are left out.
    If all nodes have labels, the edges get arrows, and those in doubt show their marginal as a number.

    Args:
        solution: The `Solution` of a `Path` with at most 10,000 edges, or of a graph with one. An array is not
            accepted, since it does not hold the edges. To draw the best path alone, solve at temperature 0.
        labels: A list or a dict, indexed by node. Nodes that a dict lacks are drawn as dots, so `{}` gives only dots.
            By default, up to 50 nodes show their own names or numbers, and more are all dots.
        positions: Each node's `(x, y)`, as a dict or an array indexed by node. Any unit will do, and y points up. By
            default the nodes stand in columns, and all edges run from left to right.
        item: Which item of a batch to draw.
        ax: The axes to draw on. By default, a new figure is made.

    Returns:
        The axes.

    Examples:
        The two routes have equal scores. The direct one has fewer edges, so it gets the larger weight, 2/3.

        >>> from matplotlib import pyplot
        >>> from sparsemap import Path, plot
        >>> solution = Path([1.0, 0.5, 0.5], [(0, 2), (0, 1), (1, 2)]).solve()
        >>> ax = plot.path(solution, ["home", "park", "work"], positions=[(0, 0), (1, 1), (2, 0)])
        >>> sorted(text.get_text() for text in ax.texts)
        ['.33', '.33', '.67', 'home', 'park', 'work']
        >>> pyplot.close(ax.figure)
    """
    if not isinstance(solution, Solution):
        raise TypeError(f"expected a Solution, which knows the edges, not a {type(solution).__name__}; solve a Path")
    chosen = read_item(solution, item, "Path")
    edges = chosen.edges()
    if len(edges) > MOST_EDGES:
        raise ValueError(f"a picture holds at most {MOST_EDGES} edges, not {len(edges)}; for more, use to_networkx()")
    if not edges:
        return Canvas(ax, 0, 0).ax
    nodes = list(dict.fromkeys(node for edge in edges.values() for node in edge))
    places = {node: place for place, node in enumerate(nodes)}
    ends = [(places[tail], places[head]) for tail, head in edges.values()]
    if labels is None:
        labels = {node: node for node in nodes} if len(nodes) <= MOST_NAMED else {}
    names = by_node(labels, nodes, "labels")
    sizes = np.array([(max(width_of(names[n], SIZE) + 12, PILL), PILL) if n in names else (DOT, DOT) for n in nodes])
    detailed = len(names) == len(nodes)
    room = sizes.max(0) + (PILL_ROOM if detailed else DOT_ROOM)
    if positions is None:
        points = room * _in_columns(ends)
    else:
        points = _read_positions(positions, nodes)
        points *= max(_zoom(points, DOT + DOT_ROOM), _zoom(points[[places[node] for node in names]], room))
    curves = _curves(ends, points, sizes)
    extent = np.concatenate([points - sizes / 2, points + sizes / 2, *along(curves, np.linspace(0, 1, 9))])
    points, curves = points - extent.min(0), curves - extent.min(0)

    canvas, weights = Canvas(ax, *np.ptp(extent, axis=0)), chosen.marginals[list(edges)].clip(0, 1)
    if not weights.all():  # Most edges of a large graph are zero, and one line for them all is much faster.
        unused = curves[weights == 0]
        canvas.line(unused.reshape(-1, 2).tolist(), 0.6, ink(0.15), CURVE * len(unused), zorder=0)
    for curve, (_, head), weight in zip(curves, ends, weights.tolist(), strict=True):
        color = tint(color_of(weight), 0.45 + 0.55 * weight) if weight else ink(0.15)
        if detailed:
            curve, tip = _arrow(curve, sizes[head], 2 + 2.5 * weight)
            canvas.patch(Polygon(tip, facecolor=color, linewidth=0, zorder=1 + weight))
        if weight:
            canvas.line(curve.tolist(), 0.9 + 3.1 * weight, color, CURVE, zorder=1 + weight, capstyle="round")
        if detailed and weight and not is_certain(weight):
            x, y = along(curve, 0.55)
            canvas.caption(x, y, as_number(weight), color_of(weight))
    dots = [Path.circle(point, DOT / 2) for node, point in zip(nodes, points, strict=True) if node not in names]
    if dots:
        canvas.patch(PathPatch(Path.make_compound_path(*dots), facecolor=ink(0.3), linewidth=0, zorder=0.5))
    for node, name in names.items():
        (x, y), (width, height) = points[places[node]], sizes[places[node]]
        canvas.box(x, y, width, height, paper(), radius=6, edgecolor=ink(0.45), linewidth=1.0)
        canvas.text(x, y, name, SIZE)
    return canvas.ax


def _in_columns(ends: list[tuple[int, int]]) -> Numbers:
    """Each column is sorted by the mean height of the nodes that lead to it, which undoes most crossings."""
    columns = layers(ends)
    points = np.zeros((sum(map(len, columns)), 2))
    for x, tails in enumerate(columns):
        heights = {node: points[before, 1].mean() if before else 0.0 for node, before in tails.items()}
        for row, node in enumerate(sorted(heights, key=heights.__getitem__, reverse=True)):
            points[node] = x, (len(heights) - 1) / 2 - row
    return points


def _read_positions(positions: Any, nodes: list[Hashable]) -> Numbers:
    given = by_node(positions, nodes, "positions")
    for node in nodes:
        if node not in given:
            raise ValueError(f"positions has no entry for the node {node!r}")
        if np.shape(given[node]) != (2,) or not np.isfinite(np.asarray(given[node], np.float64)).all():
            raise ValueError(f"the position of the node {node!r} must be two finite numbers, not {given[node]!r}")
    points = np.array(list(given.values()), np.float64)
    if (points == points[0]).all():
        raise ValueError("positions puts all nodes in one place")
    return points


def _zoom(points: Numbers, room: Numbers | float) -> float:
    """The scale that gives each point its room. A few very close points get less, or they would dwarf the rest."""
    cells = np.unique(points, axis=0) / room
    if len(cells) < 2:
        return 0.0
    gaps = KDTree(cells).query(cells, k=[2], p=np.inf)[0]
    return float(1 / max(gaps.min(), np.median(gaps) / 2))


def _curves(ends: list[tuple[int, int]], points: Numbers, sizes: Numbers) -> Numbers:
    """Bézier curves, as (edges, 3, 2). They bend around other nodes, and away from edges with the same ends."""
    tree, counts = KDTree(points), Counter(ends)
    choices = {}
    for (tail, head), count in counts.items():
        first, last = points[tail], points[head]
        steps = np.arange(1, count + 9)
        controls = controls_of(first, last, (steps // 2) * (-1.0) ** steps * min(0.4, 2 / count))
        near = list(set(tree.query_ball_point((first + last) / 2, np.hypot(*(last - first)) / 2)) - {tail, head})
        hidden = boxes_over(first, controls, last, points[near], sizes[near])
        choices[tail, head] = iter(controls[hidden.argsort(kind="stable")])
    return np.array([(points[tail], next(choices[tail, head]), points[head]) for tail, head in ends])


def _arrow(curve: Numbers, box: Numbers, half_width: float) -> tuple[Numbers, Numbers]:
    """The curve cut short, and the corners of a tip that leads on from there to the box at its end."""
    times = np.linspace(0, 1, 400)
    samples = along(curve, times)
    point = samples[(np.abs(samples - curve[2]) <= box / 2 + 1).all(1).argmax()]
    cut = (np.hypot(*(samples - point).T) <= TIP).argmax()
    across = (point - samples[cut])[::-1] * (1, -1) * half_width / TIP
    shorter = np.array([curve[0], curve[0] + times[cut] * (curve[1] - curve[0]), samples[cut]])
    return shorter, np.array([point, samples[cut] + across, samples[cut] - across])
