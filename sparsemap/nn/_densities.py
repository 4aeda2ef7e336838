"""Continuous softmax and sparsemax: the expectations of Gaussian bases under a density on the line or the plane."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsemap._arrays import broadcasts_to

NARROW = 0.05  # in basis deviations: for a smaller half-width the closed form cancels, and a series takes over
SERIES_TERMS = 4
REACH = 6.5  # in basis deviations: a basis is below 1e-9 of its peak beyond this
NODES, WEIGHTS = np.polynomial.legendre.leggauss(20)
LOG_PEAK = -math.log(2 * math.pi) / 2  # of the standard normal density

Point = tuple[Tensor, Tensor]
Triangle = tuple[Tensor, Tensor, Tensor]  # entries 11, 21 and 22 of a lower-triangular matrix


def continuous_softmax(mean: Tensor, covariance: Tensor, centres: Any, basis_covariances: Any) -> Tensor:
    """The expectation of each of n normalised Gaussian bases under the density N(mean, covariance), as ``(..., n)``.

    On the line, `mean` and `covariance` (the variance) are ``(...)``, and the bases' arguments are ``(n,)``. On the
    plane they are ``(..., 2)``, ``(..., 2, 2)``, ``(n, 2)`` and ``(n, 2, 2)``; basis covariances broadcast.
    The work is done in float64, and the result is differentiable in all four arguments.
    """
    on_line, offsets, spread, bases = _read(mean, covariance, centres, basis_covariances)
    if on_line:
        deviation = (spread + bases).sqrt()
        return (_normal(offsets / deviation) / deviation).to(_result_type(mean))
    factor = _cholesky(spread + bases)
    x, y = _whiten(factor, *offsets.unbind(-1))
    return (_normal(x) * _normal(y) / (factor[0] * factor[2])).to(_result_type(mean))


def continuous_sparsemax(mean: Tensor, covariance: Tensor, centres: Any, basis_covariances: Any) -> Tensor:
    """As `continuous_softmax`, under the density ``max(0, peak - (t - mean)' inv(covariance) (t - mean) / 2)``.

    This truncated parabola or paraboloid is zero outside an interval or an ellipse. `covariance` sets its shape,
    but is not the covariance of the density.
    """
    on_line, offsets, spread, bases = _read(mean, covariance, centres, basis_covariances)
    if on_line:
        deviation, half_width = bases.sqrt(), (1.5 * spread) ** (1 / 3)
        return (_parabola(offsets / deviation, half_width / deviation) / deviation).to(_result_type(mean))
    basis, (top, cross, bottom) = _cholesky(bases), _cholesky(spread)
    stretch = (4 / (math.pi * top * bottom)) ** 0.25  # the square root of twice the peak
    axes = _whiten(basis, stretch * top, stretch * cross), _whiten(basis, torch.zeros_like(top), stretch * bottom)
    responses = _paraboloid(_whiten(basis, *offsets.unbind(-1)), *axes) / (basis[0] * basis[2])
    return responses.to(_result_type(mean))


def _read(mean: Tensor, covariance: Tensor, centres: Any, bases: Any) -> tuple[bool, Tensor, Tensor, Tensor]:
    """Whether this is the line; then the mean less each centre and both covariances, with an axis for the bases."""
    mean, covariance, centres, bases = (
        torch.as_tensor(value, dtype=torch.float64, device=mean.device) for value in (mean, covariance, centres, bases)
    )
    on_line = centres.ndim == 1
    if not on_line and centres.shape[1:] != (2,):
        raise ValueError(f"centres must have shape (n,) or (n, 2), not {tuple(centres.shape)}")
    if not on_line and mean.shape[-1:] != (2,):
        raise ValueError(f"on the plane, mean must have shape (..., 2), not {tuple(mean.shape)}")
    for name, value, points in (("covariance", covariance, mean), ("basis_covariances", bases, centres)):
        shape = tuple(points.shape) + (() if on_line else (2,))
        if not broadcasts_to(tuple(value.shape), shape) or not (on_line or value.shape[-2:] == (2, 2)):
            raise ValueError(f"{name} must have shape {shape}, not {tuple(value.shape)}")
        if ((value if on_line else torch.minimum(value[..., 0, 0], _determinant(value))) <= 0).any():
            raise ValueError(f"{name} must be positive{'' if on_line else ' definite'}")
    if on_line:
        return on_line, mean[..., None] - centres, covariance[..., None], bases
    return on_line, mean[..., None, :] - centres, covariance[..., None, :, :], bases


def _result_type(mean: Tensor) -> torch.dtype:
    return mean.dtype if mean.is_floating_point() else torch.get_default_dtype()


def _off_diagonal(matrix: Tensor) -> Tensor:
    """The mean of the two, which makes the gradient symmetric."""
    return (matrix[..., 0, 1] + matrix[..., 1, 0]) / 2


def _determinant(matrix: Tensor) -> Tensor:
    return matrix[..., 0, 0] * matrix[..., 1, 1] - _off_diagonal(matrix).square()


def _cholesky(matrix: Tensor) -> Triangle:
    top = matrix[..., 0, 0].sqrt()
    return top, _off_diagonal(matrix) / top, _determinant(matrix).sqrt() / top


def _whiten(factor: Triangle, x: Tensor, y: Tensor) -> Point:
    x = x / factor[0]
    return x, (y - factor[1] * x) / factor[2]


def _normal(x: Tensor) -> Tensor:
    return torch.addcmul(x.new_tensor(LOG_PEAK), x, x, value=-0.5).exp()


def _parabola(centre: Tensor, half_width: Tensor) -> Tensor:
    """The expectation of the standard normal density, under the parabola on ``centre ± half_width``."""
    half_width = half_width.expand_as(centre)
    narrow = half_width < NARROW
    # Mirrored into the right tail, where erfc keeps its relative accuracy. abs() would lose the curvature at 0.
    root_half = torch.full_like(centre, math.sqrt(0.5))
    middle, reach = centre * root_half.copysign(centre.detach()), half_width.masked_fill(narrow, 1) * root_half
    low, high = middle - reach, middle + reach
    ends = (high * torch.exp(-low.square()) - low * torch.exp(-high.square())) / math.sqrt(math.pi)
    wide = (ends - (0.5 + low * high) * (low.erfc() - high.erfc())) / reach**3 * (0.375 * math.sqrt(0.5))
    index = narrow.nonzero(as_tuple=True)
    return wide.index_put(index, _narrow_parabola(centre[index], half_width[index])) if len(index[0]) else wide


def _narrow_parabola(centre: Tensor, half_width: Tensor) -> Tensor:
    """Taylor's series: the normal's derivatives are Hermite polynomials, and the parabola's moments are known."""
    total, even, odd = torch.ones_like(centre), torch.ones_like(centre), centre
    for order in range(2, 2 * SERIES_TERMS + 1, 2):
        even = centre * odd - (order - 1) * even
        odd = centre * even - order * odd
        total = total + 3 / ((order + 1) * (order + 3) * math.factorial(order)) * even * half_width**order
    return total * _normal(centre)


def _paraboloid(centre: Point, first: Point, second: Point) -> Tensor:
    """The expectation of the standard normal density, under the paraboloid on an ellipse with these semi-diameters.

    Each chord across the ellipse holds a parabola, which leaves one integral, along the major axis.
    """
    # Any rotation leaves the value unchanged, so this one needs no gradient, which for a circle it would not have.
    (a, b), (c, d) = ((x.detach(), y.detach()) for x, y in (first, second))
    angle = torch.atan2(2 * (a * b + c * d), a * a + c * c - b * b - d * d) / 2
    cos, sin = angle.cos(), angle.sin()
    (along, across), (a, b), (c, d) = ((cos * x + sin * y, cos * y - sin * x) for x, y in (centre, first, second))
    major = torch.hypot(a, c)
    shear, minor = (a * b + c * d) / major, (a * d - b * c) / major  # the shear is zero, but its gradient is not
    angles, weights = _quadrature(along.detach(), across.detach(), major.detach(), minor.detach())
    position, chord = angles.sin(), angles.cos()
    chords = _parabola(torch.addcmul(across[..., None], shear[..., None], position), minor[..., None] * chord)
    heights = _normal(torch.addcmul(along[..., None], major[..., None], position))
    return 8 / (3 * math.pi) * (chords * heights * (weights * chord.square().square())).sum(-1)


def _quadrature(along: Tensor, across: Tensor, major: Tensor, minor: Tensor) -> tuple[Tensor, Tensor]:
    """Nodes and weights for the angle whose sine is the position on the major axis.

    They cover only the chords that come within reach of the basis, in two panels that meet where the chords' ends
    do. So no panel spans more than twice the reach in either direction, however large the ellipse is.
    """
    last = ((across.abs() - REACH) / minor).clamp(0, 1).acos()
    start, stop = (((bound - along.abs()) / major).clamp(-1, 1).asin().clamp(-last, last) for bound in (-REACH, REACH))
    split = -((across.abs() + REACH) / minor).clamp(max=1).acos()
    split = torch.where((start < split) & (split < stop.clamp(max=0)), split, (start + stop) / 2)
    lows, highs = torch.stack([start, split], -1)[..., None], torch.stack([split, stop], -1)[..., None]
    radii = (highs - lows) / 2
    angles = torch.addcmul(lows + radii, radii, along.new_tensor(NODES)).flatten(-2)
    return torch.where(along[..., None] < 0, -angles, angles), (radii * along.new_tensor(WEIGHTS)).flatten(-2)
