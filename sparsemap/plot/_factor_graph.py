"""A factor graph, as boxes for factors and pills for variables."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.path import Path

from sparsemap import _networkx
from sparsemap._arrays import Numbers
from sparsemap._networkx import Graph, Index, Labels
from sparsemap.graph import FactorGraph
from sparsemap.plot._canvas import CERTAIN, Canvas, color_of, ink, paper, tint
from sparsemap.plot._labels import SMALL, as_number, width_of

MOST_NODES = 400
SIZE, EDGE, CLEARANCE = 10.0, 74.0, 18.0
BENDS = np.array([0, 0.2, -0.2, 0.35, -0.35, 0.5, -0.5, 0.7, -0.7])


def factor_graph(graph: FactorGraph, names: Labels = None, *, item: Index = None, ax: Axes | None = None) -> Axes:
    """Draw each factor as a dark box, joined to its variables; dashed lines lead to negated ones.

    Once the graph is solved, variables show their values: blue if on, orange if in doubt, and blank if off.

    Args:
        graph: with at most 400 variables and factors. Each slice of a factor, and each pair, is a box.
        names: for each variable array, in order of creation: a name, or labels in the array's shape.
        item: whose values to show, in a batch.
    """
    if not isinstance(graph, FactorGraph):
        raise TypeError(f"expected a FactorGraph, not a {type(graph).__name__}")
    network = None if graph._size > MOST_NODES else _networkx.factor_graph(graph, names, item)
    if network is None or not 0 < len(network) <= MOST_NODES:
        raise ValueError(f"a picture holds 1 to {MOST_NODES} variables and factors; for more, use to_networkx()")
    nodes = network.nodes
    sizes = np.array(
        [(max(width_of(nodes[n]["label"], SIZE) + 14, 30), 30 if "value" in nodes[n] else 20) for n in nodes]
    )
    points = _separated(_layout(network), sizes + CLEARANCE)
    points -= (points - sizes / 2).min(0)
    canvas = Canvas(ax, *(points + sizes / 2).max(0))
    numbers = {node: number for number, node in enumerate(nodes)}
    for one, other, negated in network.edges(data="negated"):
        curve = _route(numbers[one], numbers[other], points, sizes).tolist()
        canvas.line(curve, 1.0, ink(0.45), [Path.MOVETO, Path.CURVE3, Path.CURVE3], linestyle="--" if negated else "-")
    for node, (x, y), (width, height) in zip(nodes.values(), points.tolist(), sizes.tolist(), strict=True):
        value = node.get("value")
        if node["bipartite"]:
            canvas.box(x, y, width, height, ink(0.78), radius=2)
            canvas.text(x, y, node["label"], SIZE, color=paper())
        elif value is None:
            canvas.box(x, y, width, height, paper(), radius=10, edgecolor=CERTAIN, linewidth=1.2)
            canvas.text(x, y, node["label"], SIZE)
        else:
            color = color_of(value) if value else ink(0.35)
            canvas.box(
                x, y, width, height, tint(color, 0.35 * min(abs(value), 1)), radius=12, edgecolor=color, linewidth=1.2
            )
            canvas.text(x, y + 5.5, node["label"], SIZE, color=ink(1.0 if value else 0.6))
            canvas.text(x, y - 7, as_number(value), SMALL, color=ink(1.0 if value else 0.6))
    return canvas.ax


def _layout(network: Graph) -> Numbers:
    """Points whose distances follow the graph's, by stress majorisation, with the long side horizontal."""
    hops = _networkx.distances(network)
    hops = np.minimum(hops, hops[np.isfinite(hops)].max() + 1)  # parts that nothing joins lie just out of reach
    n = len(hops)
    weights = (1 - np.eye(n)) / np.maximum(hops, 1) ** 2
    inverse = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1 / n)
    rng = np.random.default_rng(0)
    attempts = []
    for _ in range(math.ceil(MOST_NODES / max(n, 40))):
        points = rng.normal(size=(n, 2))
        for _ in range(200):
            distances = np.linalg.norm(points[:, None] - points, axis=-1)
            pull = weights * hops / np.maximum(distances, 1e-9)
            points = inverse @ (pull.sum(1)[:, None] * points - pull @ points)
        attempts.append(((weights * (distances - hops) ** 2).sum(), points))
    best = min(attempts, key=lambda attempt: attempt[0])[1]
    turned: Numbers = EDGE * best @ np.linalg.svd(best)[2].T
    return turned


def _separated(points: Numbers, sizes: Numbers) -> Numbers:
    """Push overlapping boxes apart, each pair along the axis where that takes less. Growth ensures an end."""
    reach = (sizes[:, None] + sizes) / 2
    while True:
        offsets = points[:, None] - points
        depths = reach - np.abs(offsets)
        overlapping = (depths.min(-1) > 0) & ~np.eye(len(points), dtype=bool)
        if not overlapping.any():
            return points
        easier = depths == depths.min(-1, keepdims=True)
        points = 1.01 * points + (0.3 * np.sign(offsets) * (depths + 1) * easier * overlapping[..., None]).sum(1)


def _route(start: int, end: int, points: Numbers, sizes: Numbers) -> Numbers:
    """The flattest Bézier curve that passes behind the fewest boxes, where it would seem to end at them."""
    first, last = points[start], points[end]
    controls = (first + last) / 2 + BENDS[:, None] * (last - first)[::-1] * (1, -1)
    controls = controls.clip(0, (points + sizes / 2).max(0))
    t = np.linspace(0, 1, 24)[:, None, None]
    curves = (1 - t) ** 2 * first + 2 * t * (1 - t) * controls + t**2 * last
    behind = (np.abs(curves[:, :, None] - points) < sizes / 2 + 3).all(-1).any(0)
    return np.array([first, controls[behind.sum(1).argmin()], last])
