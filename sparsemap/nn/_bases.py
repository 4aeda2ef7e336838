"""A grid of Gaussian bases: their expectations under a density, and their fit to the states."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from torch import Tensor

from sparsemap._base.arrays import Numbers, Shape
from sparsemap.nn._densities import continuous_softmax, continuous_sparsemax, sparsemax_on_grid

DENSITIES = {"softmax": continuous_softmax, "sparsemax": continuous_sparsemax}


class Bases(NamedTuple):
    grid: Shape
    widths: tuple[float, ...]

    @property
    def size(self) -> int:
        return math.prod(self.grid) * len(self.widths)

    def points_and_variances(self) -> tuple[Numbers, Numbers]:
        points = _cell_centres(self.grid)
        return np.tile(points, (len(self.widths), 1)), np.repeat(np.square(self.widths), len(points))

    def expectations(self, density: str, mean: Tensor, covariance: Tensor) -> Tensor:
        if len(self.grid) == 2 and density == "sparsemax":
            rows, columns = (_cell_centres((count,))[:, 0] for count in self.grid)
            return sparsemax_on_grid(mean, covariance, rows, columns, self.widths)
        points, variances = self.points_and_variances()
        bases = (points[:, 0], variances) if len(self.grid) == 1 else (points, variances[:, None, None] * np.eye(2))
        return DENSITIES[density](mean, covariance, *bases)


def _cell_centres(extent: Shape) -> Numbers:
    centres: Numbers = (np.indices(extent).reshape(len(extent), math.prod(extent)).T + 0.5) / extent
    return centres


@lru_cache(maxsize=512)
def ridge_solution(bases: Bases, ridge: float, extent: Shape) -> Numbers:
    """The (positions, bases) matrix from states to coefficients. It is shared, and must never be changed."""
    points, variances = bases.points_and_variances()
    distances = np.square(_cell_centres(extent)[:, None] - points).sum(-1)
    design = np.exp(-distances / (2 * variances)) / (2 * math.pi * variances) ** (len(extent) / 2)
    # Wide bases are nearly dependent, and the normal equations would square the condition number.
    left, singular, right = np.linalg.svd(design, full_matrices=False)
    solution: Numbers = left * (singular / (singular**2 + ridge)) @ right
    return solution


def padded_solutions(bases: Bases, ridge: float, real: Numbers) -> Numbers:
    """Each item's ridge solution on its real positions, which are flattened, with zeros for the others."""
    rank = len(bases.grid)
    batch, sides = real.shape[:-rank], [real] if rank == 1 else [real.any(-1), real.any(-2)]
    extents = np.stack([side.sum(-1) for side in sides], -1)
    shares = np.zeros((*batch, math.prod(real.shape[-rank:]), bases.size))
    for item in np.ndindex(batch):
        shares[item][real[item].ravel()] = ridge_solution(bases, ridge, tuple(extents[item].tolist()))
    return shares
