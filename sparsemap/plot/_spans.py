"""The marginals of constituents or segments, as bars over the words."""

from __future__ import annotations

from typing import Any, NamedTuple

from matplotlib.axes import Axes

from sparsemap._items import Index, Item, Labels
from sparsemap.plot._canvas import Canvas, centres, color_of, tint
from sparsemap.plot._labels import SMALL, as_number, is_certain, width_of
from sparsemap.plot._read import read_item
from sparsemap.solution import Solution

WORD_SIZE = 13.0
FLOOR, STOREY = 22.0, 20.0  # The height of the lowest bars, and the height between two of them.
INSET = 4.0  # A bar ends this far inside its words.


class Span(NamedTuple):
    first: int
    last: int
    label: Any  # None if spans have no labels.
    weight: float

    @property
    def caption(self) -> str:
        label = "" if self.label is None else str(self.label)
        return f"{label} {'' if is_certain(self.weight) else as_number(self.weight)}".strip()


def spans(
    solution: Solution,
    words: Labels = None,
    labels: Labels = None,
    *,
    item: Index = None,
    threshold: float = 0.0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the marginals of constituents or segments, as bars over the words.

    Each bar is as thick as its marginal. Spans in doubt are orange, and show their marginal as a number.

    Args:
        solution: The `Solution` of a `SpanTree` or of `Segments`, or of a graph with one. An array is not accepted,
            since it would not say which of the two layouts it has.
        words: The sentence's words.
        labels: Names for the spans' labels. A span gets a bar for each label in use, except a `SpanTree`'s null label.
        item: Which item of a batch to draw.
        threshold: Spans with a smaller marginal are left out.
        ax: The axes to draw on. By default, a new figure is made.

    Returns:
        The axes.

    Examples:
        >>> import numpy as np
        >>> from matplotlib import pyplot
        >>> from sparsemap import Segments, plot
        >>> scores = np.zeros((3, 2, 2))  # [first position, width - 1, label]
        >>> scores[0, 1, 1] = scores[2, 0, 0] = 5.0
        >>> ax = plot.spans(Segments(scores).solve(), ["New", "York", "sleeps"], ["O", "LOC"])
        >>> sorted(text.get_text() for text in ax.texts)
        ['LOC', 'New', 'O', 'York', 'sleeps']
        >>> pyplot.close(ax.figure)
    """
    if not isinstance(solution, Solution):
        raise TypeError(f"expected the Solution of a SpanTree or of Segments, not a {type(solution).__name__}")
    chosen = read_item(solution, item, "SpanTree", "Segments")
    below = chosen.labels(0, words, "words")
    storeys = _storeys([span for span in spans_of(chosen, labels) if span.weight >= threshold])
    room = {word: max(width_of(label, WORD_SIZE) + 16, 30) for word, label in below.items()}
    for span in storeys:
        covered = [word for word in room if span.first <= word <= span.last]
        for word in covered:
            room[word] = max(room[word], (width_of(span.caption, SMALL) + 3 * INSET) / len(covered))
    xs = dict(zip(room, centres(list(room.values())), strict=True))
    canvas = Canvas(ax, sum(room.values()), FLOOR + STOREY * (max(storeys.values(), default=-1) + 1))
    for word, label in below.items():
        canvas.text(xs[word], 8, label, WORD_SIZE)
    for span, storey in storeys.items():
        left, right = xs[span.first] - room[span.first] / 2 + INSET, xs[span.last] + room[span.last] / 2 - INSET
        y, strength = FLOOR + STOREY * storey + 2, min(span.weight, 1.0)
        color = tint(color_of(span.weight), 0.4 + 0.6 * strength)
        canvas.line([(left, y - 4), (left, y), (right, y), (right, y - 4)], 0.5 + 2.1 * strength, color)
        if span.caption:
            canvas.text((left + right) / 2, y + 6.5, span.caption, SMALL, color=color_of(span.weight))
    return canvas.ax


def spans_of(item: Item, labels: Labels) -> list[Span]:
    """The spans that are in use, without those of a null label."""
    assert item.factor is not None
    if labels is not None and item.marginals.ndim < 3:
        raise ValueError(f"{item.factor.name} takes one list of labels here, since its spans have none")
    names = item.labels(2, labels, "labels") if item.marginals.ndim == 3 else {}
    null_label, found = getattr(item.factor.form, "null_label", None), []
    for first, second, *label, weight in item.entries():
        if label != [null_label]:
            last = first + second if item.family == "Segments" else second
            found.append(Span(first, last, names[label[0]] if label else None, weight))
    return found


def _storeys(found: list[Span]) -> dict[Span, int]:
    """Each bar lies over those inside it, and shares its height with none that it overlaps."""
    storeys: dict[Span, int] = {}
    for span in sorted(found, key=lambda span: (span.last - span.first, -span.weight)):
        near = {other: storey for other, storey in storeys.items() if other[0] <= span.last and span.first <= other[1]}
        inside = [storey for other, storey in near.items() if span.first <= other.first and other.last <= span.last]
        storey = 1 + max(inside, default=-1)
        while storey in near.values():
            storey += 1
        storeys[span] = storey
    return storeys
