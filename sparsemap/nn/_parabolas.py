"""The expectation of the standard normal density under a truncated parabola or paraboloid.

Under a parabola it has a closed form in the error function (Martins et al., 2020), which a Taylor series replaces where
the parabola is narrow. A paraboloid is cut into parallel chords, each of which holds a parabola. The integral over the
chords is by the midpoint rule if the ellipse is small, and by Gauss-Legendre quadrature near the origin if it is large.
"""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from sparsemap._backends.torch_values import largest, places_of
from sparsemap._ext.base.tolerances import (
    CHORDS_PER_RADIUS,
    GAUSS_NODES,
    LEAST_CHORDS,
    NARROW_PARABOLA,
    NORMAL_REACH,
    PARABOLA_TERMS,
)
from sparsemap._ext.base.tuning import MIDPOINT_RULE_RADIUS

NODES, WEIGHTS = np.polynomial.legendre.leggauss(GAUSS_NODES)
LOG_PEAK = -math.log(2 * math.pi) / 2

Point = tuple[Tensor, Tensor]
Triangle = tuple[Tensor, Tensor, Tensor]  # These are entries 11, 21 and 22 of a lower-triangular matrix.


def normal(x: Tensor) -> Tensor:
    return torch.addcmul(torch.tensor(LOG_PEAK, dtype=x.dtype, device=x.device), x, x, value=-0.5).exp()


def parabola(centre: Tensor, half_width: Tensor, share: Tensor | float = 1.0) -> Tensor:
    """Under the parabola on ``centre ± half_width``, lowered until only this share of its width is left."""
    narrow = half_width < NARROW_PARABOLA
    # Mirrored into the right tail, where erfc keeps its relative accuracy. abs() would lose the curvature at 0.
    middle = centre * torch.copysign(torch.tensor(math.sqrt(0.5), dtype=centre.dtype), centre.detach())
    full = half_width.masked_fill(narrow, 1) * math.sqrt(0.5)
    low, high = middle - full * share, middle + full * share
    ends = (high * torch.exp(-low * low) - low * torch.exp(-high * high)) / math.sqrt(math.pi)
    wide = (ends - (0.5 + low * high) * (low.erfc() - high.erfc())) * (0.375 * math.sqrt(0.5) / full**3)
    if not largest(narrow):
        return wide
    return torch.where(narrow, _narrow_parabola(centre, half_width.masked_fill(~narrow, 0) * share) * share**3, wide)


def _narrow_parabola(centre: Tensor, half_width: Tensor) -> Tensor:
    """Taylor's series: the normal's derivatives are Hermite polynomials, and the parabola's moments are known."""
    total, even, odd = torch.ones_like(centre), torch.ones_like(centre), centre
    for order in range(2, 2 * PARABOLA_TERMS + 1, 2):
        even = centre * odd - (order - 1) * even
        odd = centre * even - order * odd
        total = total + even * (3 / ((order + 1) * (order + 3) * math.factorial(order)) * half_width**order)
    return total * normal(centre)


def paraboloid(centre: Point, axes: Triangle) -> Tensor:
    """Under the paraboloid on the ellipse that `axes` makes of the unit disc.

    Each chord across the ellipse holds a parabola, which leaves one integral, over the chords. If the centre's two
    coordinates broadcast to a grid, its rows share their parabolas.
    """
    along, shear, across = (entry.detach() for entry in axes)
    radius = (torch.hypot(along + across, shear) + torch.hypot(along - across, shear)) / 2
    sharing = math.prod(np.broadcast_shapes(centre[0].shape, centre[1].shape)) / max(centre[1].numel(), 1)
    small = radius <= MIDPOINT_RULE_RADIUS * sharing
    responses = _over_chords(centre, axes, *_even_angles(largest(radius.masked_fill(~small, 0)), radius.device))
    if not (largest(~small) and responses.numel()):
        return responses
    large = places_of(~small.expand_as(responses))
    x, y, along, shear, across = (value.expand_as(responses)[large] for value in (*centre, *axes))
    centre, axes = _along_major_axis((x, y), (along, shear, across))
    rule = _angles_within_reach(*(value.detach() for value in (*centre, axes[0], axes[2])))
    return torch.where(small, responses, responses.index_put(large, _over_chords(centre, axes, *rule)))


def _over_chords(centre: Point, axes: Triangle, angles: Tensor, weights: Tensor) -> Tensor:
    """A chord's position on the first axis is the sine of its angle."""
    x, y, along, shear, across = (value[..., None] for value in (*centre, *axes))
    position, share = angles.sin(), angles.cos()
    heights = normal(x + along * position) * (8 / (3 * math.pi) * weights * share)
    return torch.einsum("...k,...k->...", heights, parabola(y + shear * position, across, share))


def _even_angles(radius: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """The midpoint rule. The integrand is periodic and entire, so its error falls as exp(-2 (count / radius)^2)."""
    count = math.ceil(CHORDS_PER_RADIUS * radius + LEAST_CHORDS)
    angles = (torch.arange(count, dtype=torch.float64, device=device) - (count - 1) / 2) * (math.pi / count)
    return angles, torch.full_like(angles, math.pi / count)


def _along_major_axis(centre: Point, axes: Triangle) -> tuple[Point, Triangle]:
    """The same ellipse, rotated about the origin."""
    # Any rotation leaves the value unchanged, so this one needs no gradient, which for a circle it would not have.
    a, b, d = (entry.detach() for entry in axes)
    angle = torch.atan2(2 * a * b, a * a - b * b - d * d) / 2
    cos, sin = angle.cos(), angle.sin()
    centre, (a, b) = ((cos * x + sin * y, cos * y - sin * x) for x, y in (centre, axes[:2]))
    c, d = sin * axes[2], cos * axes[2]
    major = torch.hypot(a, c)
    # The shear is zero, but its gradient is not.
    return centre, (major, (a * b + c * d) / major, (a * d - b * c) / major)


def _angles_within_reach(x: Tensor, y: Tensor, major: Tensor, minor: Tensor) -> tuple[Tensor, Tensor]:
    """Gauss's rule for the chords that come within reach of the origin, in two panels.

    The first ends halfway, or sooner where the chords' ends leave the reach. So no panel spans more than twice the
    reach in either direction, however large the ellipse is.
    """
    last = ((y.abs() - NORMAL_REACH) / minor).clamp(0, 1).acos()
    start, stop = (
        ((bound - x.abs()) / major).clamp(-1, 1).asin().clamp(-last, last) for bound in (-NORMAL_REACH, NORMAL_REACH)
    )
    split = -((y.abs() + NORMAL_REACH) / minor).clamp(max=1).acos()
    middle = (start + stop) / 2
    split = torch.where((start < split) & (split < middle.clamp(max=0)), split, middle)
    lows, highs = torch.stack([start, split], -1)[..., None], torch.stack([split, stop], -1)[..., None]
    radii = (highs - lows) / 2
    nodes, weights = (torch.as_tensor(table, device=x.device) for table in (NODES, WEIGHTS))
    angles = torch.addcmul(lows + radii, radii, nodes).flatten(-2)
    return torch.where(x[..., None] < 0, -angles, angles), (radii * weights).flatten(-2)
