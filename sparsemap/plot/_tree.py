"""A dependency tree's marginals, as arcs over the sentence."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.patches import Polygon
from matplotlib.path import Path

from sparsemap._items import Index, Labels
from sparsemap._networkx import tree_graph
from sparsemap.plot._canvas import Canvas, centres, color_of, tint
from sparsemap.plot._labels import SMALL, as_number, is_certain, width_of
from sparsemap.plot._read import read_item

WORD_SIZE = 13.0
FLOOR, STOREY = 20.0, 19.0  # The height at which arcs end, and the height between two of them.
PORT = 9.0  # The distance between the ends of arcs at one word.
BRIDGE = 40.0  # The length of the shortest arc, unless a caption needs more.


class Arc(NamedTuple):
    head: int  # 0 for the root
    dependent: int
    weight: float
    relation: Any = None

    @property
    def caption(self) -> str:
        relation = "" if self.relation is None else str(self.relation)
        return f"{relation} {'' if is_certain(self.weight) else as_number(self.weight)}".strip()

    @property
    def span(self) -> tuple[int, int]:
        return min(self.head, self.dependent), max(self.head, self.dependent)


def tree(
    marginals: Any,
    words: Labels = None,
    relations: Labels = None,
    *,
    item: Index = None,
    threshold: float = 0.0,
    ax: Axes | None = None,
) -> Axes:
    """Draw a dependency tree's marginals, as arcs over the sentence.

    Each arc runs from head to dependent, and is as thick as its marginal. Arcs in doubt are orange, and show their
    marginal as a number.

    Args:
        marginals: The `Solution` of a `DepTree`, or of a graph with one. For an unlabelled tree, an array `(..., n, n)`
            or `(..., n, n + 1)` will do, laid out as `DepTree` takes its scores.
        words: The sentence's words.
        relations: Names for the labels of a labelled tree. Each label in use gets an arc of its own.
        item: Which item of a batch to draw.
        threshold: Arcs with a smaller marginal are left out.
        ax: The axes to draw on. By default, a new figure is made.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib import pyplot
        >>> from sparsemap import DepTree, plot
        >>> ax = plot.tree(DepTree([[0.0, 1.0], [0.0, 0.0]]).solve(), ["birds", "sing"])
        >>> sorted(text.get_text() for text in ax.texts)
        ['.25', '.75', 'birds', 'root .25', 'root .75', 'sing']
        >>> pyplot.close(ax.figure)
    """
    graph = tree_graph(read_item(marginals, item, "DepTree"), words, relations)
    labels = {word: label for word, label in graph.nodes(data="label") if word}
    arcs = [
        Arc(head, dependent, weight, relation)
        for head, dependent, edge in graph.edges(data=True)
        for relation, weight in edge.get("relations", {None: edge["weight"]}).items()
        if weight >= threshold
    ]
    bridge = max([BRIDGE, *(width_of(arc.caption, SMALL) + 20 for arc in arcs)])
    storeys = _storeys(arcs)
    ports = {word: _ports(word, storeys) for word in labels}
    widths = [max(width_of(labels[w], WORD_SIZE) + 16, PORT * max(len(ports[w]) - 1, 1) + bridge) for w in labels]
    places = dict(zip(labels, centres(widths), strict=True))
    canvas = Canvas(ax, sum(widths), FLOOR + STOREY * max(storeys.values(), default=0) + 14)

    def end_at(word: int, arc: Arc) -> float:
        return places[word] + PORT * (ports[word].index(arc) - (len(ports[word]) - 1) / 2)

    for word, label in labels.items():
        canvas.text(places[word], 8, label, WORD_SIZE)
    ends = {arc: [end_at(word, arc) for word in (arc.head, arc.dependent) if word] for arc in arcs}
    for arc, storey in storeys.items():
        top = FLOOR + STOREY * storey + 3
        _draw_arc(canvas, ends[arc], top, arc.weight)
        if arc.head:
            legs = [x for other in arcs if storeys[other] > storey for x in ends[other]]
            caption, spot = arc.caption, (_clear_spot(min(ends[arc]), max(ends[arc]), legs, bridge - 20), top)
        else:
            caption = arc.caption if arc.relation is not None else arc._replace(relation="root").caption
            spot = ends[arc][0], top + 4
        if caption:
            canvas.caption(*spot, caption, color_of(arc.weight))
    return canvas.ax


def _clear_spot(left: float, right: float, legs: list[float], room: float) -> float:
    """The middle of an arc, or if higher arcs come down through it there, the middle of its widest free stretch."""
    middle = (left + right) / 2
    if all(abs(x - middle) > room / 2 + 4 for x in legs):
        return middle
    stops = [left, *sorted(x for x in legs if left < x < right), right]
    start, end = max(itertools.pairwise(stops), key=lambda gap: gap[1] - gap[0])
    return (start + end) / 2 if end - start > room else middle


def _storeys(arcs: list[Arc]) -> dict[Arc, int]:
    """Each arc passes over those inside it, and shares its height with none that it crosses. Root arcs are highest."""
    storeys: dict[Arc, int] = {}
    for arc in sorted((arc for arc in arcs if arc.head), key=lambda arc: (arc.span[1] - arc.span[0], -arc.weight)):
        left, right = arc.span
        spans = [(*other.span, storey) for other, storey in storeys.items()]
        storey = 1 + max((height for start, end, height in spans if left <= start and end <= right), default=0)
        taken = {height for start, end, height in spans if start < right and left < end}
        while storey in taken:
            storey += 1
        storeys[arc] = storey
    top = max(storeys.values(), default=0) + 1
    for arc in sorted((arc for arc in arcs if not arc.head), key=lambda arc: arc.weight):
        storeys[arc] = top + sum(other.span == arc.span for other in storeys)
    return storeys


def _ports(word: int, storeys: dict[Arc, int]) -> list[Arc]:
    """The arcs that end at a word, from left to right, so that they do not cross there: the highest in the middle."""

    def place(arc: Arc) -> float:
        return 0 if not arc.head else (1 if arc.span[0] == word else -1) / storeys[arc]

    return sorted((arc for arc in storeys if word in arc.span), key=place)


def _draw_arc(canvas: Canvas, ends: list[float], top: float, weight: float) -> None:
    strength = min(weight, 1.0)
    color, thickness, barb = tint(color_of(weight), 0.4 + 0.6 * strength), 0.5 + 2.1 * strength, 2.2 + 1.8 * strength
    neck, layer = FLOOR + 2 * barb, 1 + strength
    start, end = ends[0], ends[-1]
    if len(ends) == 1:
        canvas.line([(end, top), (end, neck - 0.5)], thickness, color, zorder=layer)
    else:
        bend = min(11.0, abs(end - start) / 2)
        step = bend if start < end else -bend
        up = [(start, FLOOR), (start, top - bend), (start, top), (start + step, top)]
        down = [(end - step, top), (end, top), (end, top - bend), (end, neck - 0.5)]
        corner = [Path.LINETO, Path.CURVE3, Path.CURVE3]
        canvas.line(up + down, thickness, color, [Path.MOVETO, *corner, *corner, Path.LINETO], zorder=layer)
    arrow = [(end, FLOOR - 1), (end - barb, neck), (end + barb, neck)]
    canvas.patch(Polygon(arrow, facecolor=color, linewidth=0, zorder=layer))
