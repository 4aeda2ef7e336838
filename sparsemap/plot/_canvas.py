"""A picture that is laid out in points, and shrinks as a whole to fit its axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.patches import BoxStyle, FancyBboxPatch, Patch, PathPatch
from matplotlib.path import Path

from sparsemap.plot._labels import SIZE, SMALL, font_for, is_certain, printable, width_of

# Blue and orange stay apart under the common kinds of colour blindness.
CERTAIN, DOUBTFUL = "#2b6ca3", "#d9660b"
MARGIN = 8.0
MAX_INCHES = 40
MAX_ZOOM = 1.25  # Text and lines grow by at most this in axes that are larger than the picture needs.

Color = tuple[float, float, float]
Point = tuple[float, float]


def color_of(weight: float) -> str:
    return CERTAIN if is_certain(weight) else DOUBTFUL


def paper() -> Color:
    color = to_rgba(rcParams["figure.facecolor"])
    return color[:3] if color[3] else (1.0, 1.0, 1.0)


def tint(color: Any, strength: float) -> Color:
    """From the background at 0 to the colour at 1. Unlike transparency, it hides what lies below."""
    red, green, blue = (back + strength * (front - back) for back, front in zip(paper(), to_rgb(color), strict=True))
    return red, green, blue


def ink(strength: float = 1.0) -> Color:
    return tint(rcParams["text.color"], strength)


class Canvas(Artist):
    """Spans 0 to `width` and 0 to `height`. It is drawn first, and then sizes text and lines for the axes' scale."""

    def __init__(self, ax: Axes | None, width: float, height: float) -> None:
        super().__init__()
        if ax is None:
            from matplotlib import pyplot  # It picks a backend, so callers with their own axes do without.

            inches = (width + 2 * MARGIN) / 72, (height + 2 * MARGIN) / 72
            shrink = min(1.0, MAX_INCHES / max(inches))
            ax = pyplot.figure(figsize=(shrink * inches[0], shrink * inches[1])).add_axes((0, 0, 1, 1))
        self.ax = ax
        self._sizes: list[tuple[Callable[[float], object], float]] = []
        ax.set(xlim=(-MARGIN, width + MARGIN), ylim=(-MARGIN, height + MARGIN), aspect="equal", xticks=[], yticks=[])
        ax.set_axis_off()
        self.set(zorder=-math.inf, in_layout=False)
        ax.add_artist(self)

    def draw(self, renderer: Any) -> None:
        (left, _), (right, _) = self.ax.transData.transform([(0, 0), (1, 0)])
        zoom = min(MAX_ZOOM, abs(right - left) * 72 / self.ax.figure.dpi)
        for resize, size in self._sizes:
            resize(zoom * size)

    def text(self, x: float, y: float, label: Any, size: float = SIZE, **style: Any) -> None:
        """Unless `va` is given, lower-case letters are centred on y, so that neighbours share a baseline."""
        content = printable(label)
        text = self.ax.text(
            x,
            y if "va" in style else y - 0.33 * size,
            content,
            fontproperties=font_for(content, size),
            usetex=False,
            parse_math=False,
            in_layout=False,
            **{"ha": "center", "va": "baseline", "zorder": 5, **style},
        )
        self._sizes.append((text.set_fontsize, size))

    def caption(self, x: float, y: float, label: str, color: Any) -> None:
        """Small text that hides the lines behind it."""
        self.box(x, y, width_of(label, SMALL) + 4, SMALL + 1, paper())
        self.text(x, y, label, SMALL, color=color)

    def patch(self, patch: Patch) -> None:
        patch.set_in_layout(False)
        self.ax.add_artist(patch)
        self._sizes.append((patch.set_linewidth, patch.get_linewidth()))

    def line(self, points: Sequence[Point], width: float, color: Any, codes: Any = None, **style: Any) -> None:
        self.patch(PathPatch(Path(points, codes), fill=False, linewidth=width, edgecolor=color, **style))

    def box(self, x: float, y: float, width: float, height: float, color: Any, radius: float = 3, **style: Any) -> None:
        """A rounded box, centred on (x, y)."""
        shape = BoxStyle.Round(pad=0, rounding_size=min(radius, width / 2, height / 2))
        corner, style = (x - width / 2, y - height / 2), {"linewidth": 0, "zorder": 4, **style}
        self.patch(FancyBboxPatch(corner, width, height, boxstyle=shape, facecolor=color, **style))


def centres(widths: Sequence[float], start: float = 0.0) -> list[float]:
    """Of cells that lie side by side."""
    return [start + end - width / 2 for end, width in zip(itertools.accumulate(widths), widths, strict=True)]
