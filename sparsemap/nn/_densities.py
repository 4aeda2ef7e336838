"""Continuous softmax and sparsemax: the expectations of Gaussian bases under a density on the line or the plane.

The score of a point t is ``-(t - mean)' inv(covariance) (t - mean) / 2``. Its softmax is a Gaussian, whose expectations
have a closed form. Its sparsemax is a truncated parabola or paraboloid (Martins et al., 2020). For that, a change of
coordinates makes each basis the standard normal density, and `_parabolas` takes the integral.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from sparsemap._backends.torch_values import largest
from sparsemap._base.arrays import broadcasts_to
from sparsemap._base.precision import widest_type
from sparsemap.nn._parabolas import Point, Triangle, normal, parabola, paraboloid


def continuous_softmax(mean: Tensor, covariance: Tensor, centres: Any, basis_covariances: Any) -> Tensor:
    """Average Gaussian basis functions under a Gaussian density, on the line or on the plane.

    This is the core of `ContinuousAttention`, for bases of your own. A *basis* is a normalised Gaussian bump. For each
    of `n` bases, the result is its expected value at a point drawn from the density.

    The result is differentiable in all four arguments. It is computed in float64, on the CPU if the device lacks that
    type.

    Args:
        mean: The density's mean, `(...)` on the line or `(..., 2)` on the plane.
        covariance: Its variance `(...)`, or its covariance matrix `(..., 2, 2)`.
        centres: The bases' means, `(n,)` on the line or `(n, 2)` on the plane.
        basis_covariances: The bases' variances `(n,)`, or their covariance matrices `(n, 2, 2)`. They broadcast, so one
            can serve all bases.

    Returns:
        The expected values, `(..., n)`, with the dtype and device of `mean`.

    Examples:
        The variances add up to 1, so these are values of the standard normal density.

        >>> import torch
        >>> from sparsemap import nn
        >>> nn.continuous_softmax(torch.tensor(0.0), torch.tensor(0.5), centres=[0.0, 1.0], basis_covariances=0.5)
        tensor([0.3989, 0.2420])
    """
    on_line, offsets, spread, bases = _read(mean, covariance, centres, basis_covariances)
    if on_line:
        deviation = (spread + bases).sqrt()
        return _like_mean(normal(offsets / deviation) / deviation, mean)
    factor = _cholesky(spread + bases)
    x, y = _whiten(factor, *offsets.unbind(-1))
    return _like_mean(normal(x) * normal(y) / (factor[0] * factor[2]), mean)


def continuous_sparsemax(mean: Tensor, covariance: Tensor, centres: Any, basis_covariances: Any) -> Tensor:
    """Average Gaussian basis functions under a density that is zero outside an interval or an ellipse.

    This is `continuous_softmax` with a truncated parabola in place of the Gaussian. At a point `t`, the density is
    `max(peak - (t - mean) @ inv(covariance) @ (t - mean) / 2, 0)`, with the peak that makes it integrate to 1. So
    `covariance` sets its shape, but is not its actual covariance. On the line, it reaches
    `(1.5 * covariance) ** (1 / 3)` to either side of the mean.

    On the plane, the integral is numerical. For ellipses whose radius is from 1e-6 to 3,000 standard deviations of a
    basis, it is tested to within 1e-7 of the largest result. `ContinuousAttention` is faster there than this function,
    because its grid of bases shares the work.

    Args:
        mean: The density's centre, `(...)` on the line or `(..., 2)` on the plane.
        covariance: A positive number `(...)`, or a positive definite matrix `(..., 2, 2)`. A larger one widens the
            density.
        centres: The bases' means, `(n,)` on the line or `(n, 2)` on the plane.
        basis_covariances: The bases' variances `(n,)`, or their covariance matrices `(n, 2, 2)`. They broadcast, so one
            can serve all bases.

    Returns:
        The expected values, `(..., n)`, with the dtype and device of `mean`. They are differentiable in all four
        arguments.

    Examples:
        Very narrow bases read off the density itself, which here is `0.75 * (1 - t ** 2)`.

        >>> import torch
        >>> from sparsemap import nn
        >>> nn.continuous_sparsemax(torch.tensor(0.0), torch.tensor(2 / 3), centres=[0.0, 0.6], basis_covariances=1e-6)
        tensor([0.7500, 0.4800])
    """
    on_line, offsets, spread, bases = _read(mean, covariance, centres, basis_covariances)
    if on_line:
        deviation, half_width = bases.sqrt(), (1.5 * spread) ** (1 / 3)
        return _like_mean(parabola(offsets / deviation, half_width / deviation) / deviation, mean)
    basis, (top, cross, bottom) = _cholesky(bases), _support(spread)
    axes = *_whiten(basis, top, cross), bottom / basis[2]
    return _like_mean(paraboloid(_whiten(basis, *offsets.unbind(-1)), axes) / (basis[0] * basis[2]), mean)


def sparsemax_on_grid(mean: Tensor, covariance: Any, rows: Any, columns: Any, widths: Any) -> Tensor:
    """`continuous_sparsemax` for round bases of each width at each row and column, which share most of the work."""
    mean, covariance, rows, columns, widths = in_float64(mean, covariance, rows, columns, widths)
    _check_density(mean, covariance, on_line=False)
    widths = widths[:, None, None]
    x, y = mean[..., None, None, None, :].unbind(-1)
    top, cross, bottom = (entry / widths for entry in _support(covariance[..., None, None, None, :, :]))
    responses: Tensor = (
        paraboloid(((x - rows[:, None]) / widths, (y - columns) / widths), (top, cross, bottom)) / widths**2
    )
    return responses.flatten(-3)


def _read(mean: Tensor, covariance: Tensor, centres: Any, bases: Any) -> tuple[bool, Tensor, Tensor, Tensor]:
    """Whether this is the line; then the mean less each centre and both covariances, with an axis for the bases."""
    mean, covariance, centres, bases = in_float64(mean, covariance, centres, bases)
    on_line = centres.ndim == 1
    if not on_line and centres.shape[1:] != (2,):
        raise ValueError(f"centres must have shape (n,) or (n, 2), not {tuple(centres.shape)}")
    _check_density(mean, covariance, on_line)
    _check_covariance(bases, "basis_covariances", centres, on_line)
    if on_line:
        return on_line, mean[..., None] - centres, covariance[..., None], bases
    return on_line, mean[..., None, :] - centres, covariance[..., None, :, :], bases


def in_float64(mean: Tensor, *others: Any) -> list[Tensor]:
    """On the mean's device, or on the host if that has no float64."""
    device = mean.device if widest_type(mean) == torch.float64 else "cpu"
    return [
        value.to(device).double()
        if isinstance(value, Tensor)
        else torch.as_tensor(value, dtype=torch.float64, device=device)
        for value in (mean, *others)
    ]


def _check_density(mean: Tensor, covariance: Tensor, on_line: bool) -> None:
    if not on_line and mean.shape[-1:] != (2,):
        raise ValueError(f"on the plane, mean must have shape (..., 2), not {tuple(mean.shape)}")
    _check_covariance(covariance, "covariance", mean, on_line)


def _check_covariance(value: Tensor, name: str, points: Tensor, on_line: bool) -> None:
    shape, value = tuple(points.shape) + (() if on_line else (2,)), value.detach()
    if not broadcasts_to(tuple(value.shape), shape) or not (on_line or value.shape[-2:] == (2, 2)):
        raise ValueError(f"{name} must have shape {shape}, not {tuple(value.shape)}")
    if largest((value if on_line else torch.minimum(value[..., 0, 0], _determinant(*_entries(value)))) <= 0):
        raise ValueError(f"{name} must be positive{'' if on_line else ' definite'}")


def _like_mean(responses: Tensor, mean: Tensor) -> Tensor:
    return responses.to(mean.dtype if mean.is_floating_point() else torch.get_default_dtype()).to(mean.device)


def _entries(matrix: Tensor) -> Triangle:
    """Off the diagonal, the mean of the two, which makes the gradient symmetric."""
    top, upper, lower, bottom = matrix.flatten(-2).unbind(-1)
    return top, (upper + lower) / 2, bottom


def _determinant(top: Tensor, cross: Tensor, bottom: Tensor) -> Tensor:
    return top * bottom - cross * cross


def _cholesky(matrix: Tensor) -> Triangle:
    entries = _entries(matrix)
    top = entries[0].sqrt()
    return top, entries[1] / top, _determinant(*entries).sqrt() / top


def _support(covariance: Tensor) -> Triangle:
    """The map from the unit disc to the ellipse on which the paraboloid is positive."""
    top, cross, bottom = _cholesky(covariance)
    stretch = (math.pi / 4 * top * bottom) ** -0.25  # This is the square root of twice the peak.
    return stretch * top, stretch * cross, stretch * bottom


def _whiten(factor: Triangle, x: Tensor, y: Tensor) -> Point:
    x = x / factor[0]
    return x, (y - factor[1] * x) / factor[2]
