"""Sparsemax with penalties that give groups of entries the same probability."""

from __future__ import annotations

from sparsemap._base.arrays import Array
from sparsemap.mappings._numbers import finite_number
from sparsemap.mappings._rows import Rows


def _pooled(kind: str, rows: Rows, penalty: float) -> Array:
    if finite_number(penalty, "penalty") < 0:
        raise ValueError(f"penalty must be at least 0, not {penalty}")
    return rows.map(kind, (float(penalty),)) if penalty > 0 else rows.map("entmax", (2.0,))


def fusedmax(x: Array, penalty: float, dim: int = -1, *, mask: Array = None) -> Array:
    """Argmin of ``|p - x|^2 / 2 + penalty * sum(|p[i + 1] - p[i]|)`` over the simplex along `dim`.

    Runs of neighbours share a probability. Masked and ``-inf`` scores are cut out of the row, so the entries on
    either side of them are neighbours.
    """
    return _pooled("fusedmax", Rows(x, dim, mask), penalty)


def oscarmax(x: Array, penalty: float, dim: int = -1, *, mask: Array = None) -> Array:
    """Argmin of ``|p - x|^2 / 2 + penalty * sum(max(p[i], p[j]) for i < j)`` over the simplex along `dim`.

    Entries with similar scores share a probability, wherever they are in the row.
    """
    return _pooled("oscarmax", Rows(x, dim, mask), penalty)
