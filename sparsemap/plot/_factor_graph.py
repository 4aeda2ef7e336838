"""A factor graph, as boxes for factors and pills for variables."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.path import Path

from sparsemap._items import Index, Labels
from sparsemap._networkx import distances
from sparsemap.graph import FactorGraph, count_variables
from sparsemap.plot._canvas import CERTAIN, Canvas, color_of, ink, paper, tint
from sparsemap.plot._labels import SMALL, as_number, width_of
from sparsemap.plot._placement import layout, route, separated

MOST_NODES = 400
SIZE, CLEARANCE = 10.0, 18.0


def factor_graph(graph: FactorGraph, names: Labels = None, *, item: Index = None, ax: Axes | None = None) -> Axes:
    """Draw a factor graph, with each factor as a dark box that is joined to its variables.

    A dashed line leads to a negated variable. Once the graph is solved, the variables show their values from the last
    solve. They are blue if on, orange if in doubt, and blank if off.

    A factor that is applied along an axis, such as `Xor(u, dim=1)`, gets one box for each row that it constrains. A
    `Pair` gets one box for each pair.

    Args:
        graph: A `FactorGraph` with at most 400 variables and boxes in all. For more, use its `to_networkx`.
        names: One entry for each array of variables, in the order of their creation. An entry is a name for the array,
            or labels in the array's shape.
        item: Which item's values to show. Without it, a batch of several items is drawn with no values.
        ax: The axes to draw on. By default, a new figure is made.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib import pyplot
        >>> from sparsemap import FactorGraph, Xor, plot
        >>> graph = FactorGraph()
        >>> drink = graph.variable_from([1.0, 0.5])
        >>> _ = graph.add(Xor(drink))
        >>> solution = graph.solve()
        >>> ax = plot.factor_graph(graph, [["tea", "coffee"]])
        >>> sorted(text.get_text() for text in ax.texts)
        ['.25', '.75', 'Xor', 'coffee', 'tea']
        >>> pyplot.close(ax.figure)
    """
    if not isinstance(graph, FactorGraph):
        raise TypeError(f"expected a FactorGraph, not a {type(graph).__name__}")
    network = None if count_variables(graph) > MOST_NODES else graph.to_networkx(names, item=item)
    if network is None or not 0 < len(network) <= MOST_NODES:
        raise ValueError(f"a picture holds 1 to {MOST_NODES} variables and factors; for more, use to_networkx()")
    nodes = network.nodes
    sizes = np.array(
        [(max(width_of(nodes[n]["label"], SIZE) + 14, 30), 30 if "value" in nodes[n] else 20) for n in nodes]
    )
    points = separated(layout(distances(network)), sizes + CLEARANCE)
    points -= (points - sizes / 2).min(0)
    canvas = Canvas(ax, *(points + sizes / 2).max(0))
    numbers = {node: number for number, node in enumerate(nodes)}
    for one, other, negated in network.edges(data="negated"):
        curve = route(numbers[one], numbers[other], points, sizes).tolist()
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
