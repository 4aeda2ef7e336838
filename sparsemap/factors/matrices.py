"""The forms in which a constraint's matrix can come. Each is a `MatrixForm`, and gives the core CSR arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsemap._backends.dispatch import to_numpy
from sparsemap._base.arrays import Array, Numbers, Shape, expand, is_tensor, library, like, sum_to, take_along_rows
from sparsemap._engine.settings import SettingValues

Compressed = tuple[Numbers, Numbers, Numbers]  # Where each row starts, and the columns and entries; see `LinearOracle`.


def is_sparse(matrix: Any) -> bool:
    if is_tensor(matrix):
        return bool(matrix.layout != library(matrix).strided)
    return hasattr(matrix, "tocsr")


class Dense:
    """The setting is the matrix."""

    def __init__(self, name: str, shape: Shape) -> None:
        self.name, self.shape = name, shape

    def compress(self, settings: SettingValues) -> Compressed:
        """Entries that are zero in every item are left out."""
        entries, n = settings.numbers(self.name, self.shape), self.shape[-1]
        places = np.flatnonzero(entries != 0 if entries.shape[:2] == (1, 1) else entries.any((0, 1)))
        starts = np.searchsorted(places, n * np.arange(math.prod(self.shape[:-1]) + 1)).astype(np.int32)
        kept = entries if len(places) == entries.shape[-1] else entries.take(places, -1)
        return starts, (places % max(n, 1)).astype(np.int32), kept

    def outer(self, rows: Array, parts: Array, shape: Shape) -> Array:
        if len(shape) > 2:
            return sum_to(rows[..., None] * parts[..., None, :], shape)
        count = math.prod(parts.shape[:-1])
        return sum_to(rows.reshape(count, rows.shape[-1]).T @ parts.reshape(count, parts.shape[-1]), shape)

    def products(self, matrix: Array, rows: Array, parts: Array) -> tuple[Array, Array]:
        matrix = matrix if matrix.ndim > 1 else matrix[None]
        return (parts[..., None, :] @ matrix.mT)[..., 0, :], (rows[..., None, :] @ matrix)[..., 0, :]


class OneRow(Dense):
    """The setting is the matrix's only row, and that row's bounds have no axis for it."""

    def outer(self, rows: Array, parts: Array, shape: Shape) -> Array:
        return sum_to(rows[..., None] * parts, shape)

    def products(self, matrix: Array, rows: Array, parts: Array) -> tuple[Array, Array]:
        return (matrix * parts).sum(-1), matrix * rows[..., None]


class Sparse:
    """The setting is the stored entries, row by row, as ``(..., entries)``. Matrices with fewer end in unused zeros.

    Attributes:
        entries: that setting, in the matrix's library.
    """

    def __init__(self, matrix: Any) -> None:
        """A SciPy matrix must be in canonical CSR form."""
        self.shape, self._indices, self._places = tuple(matrix.shape), None, np.empty(0, np.intp)
        if not is_tensor(matrix):
            self.entries, self.starts, self.columns = matrix.data, matrix.indptr, matrix.indices
            return
        from sparsemap._backends.torch_values import constant_values  # NumPy users never load torch.

        matrix = matrix.to_sparse_coo().coalesce()
        self.entries, self._indices = matrix.values(), matrix.indices()
        indices = constant_values(self._indices)
        if matrix.dense_dim() or not ((indices >= 0) & (indices < np.array(self.shape)[:, None])).all():
            raise ValueError(f"a sparse matrix must have no dense axes, and only indices within its shape {self.shape}")
        (*items, rows, columns), leading, m = indices, self.shape[:-2], self.shape[-2]
        owners = np.ravel_multi_index(items, leading) if leading else np.zeros(len(rows), np.intp)
        lengths = np.bincount(owners * m + rows, minlength=math.prod(leading) * m).reshape(*leading, m)
        self.starts = np.concatenate([np.zeros((*leading, 1), int), lengths.cumsum(-1)], -1)
        counts = self.starts[..., -1].ravel()
        shape = (*leading, int(counts.max(initial=0)))
        self._places = owners * shape[-1] + np.arange(len(rows)) - (counts.cumsum() - counts)[owners]
        self.columns = np.zeros(shape, np.int32)
        self.columns.flat[self._places] = columns
        if leading:
            blank = self.entries.new_zeros(math.prod(shape))
            self.entries = blank.index_put((like(blank, self._places),), self.entries).reshape(shape)

    def compress(self, settings: SettingValues) -> Compressed:
        size = self.columns.shape[-1:]
        starts = settings.indices("starts", self.starts.shape[-1:])
        return starts, settings.indices("columns", size), settings.numbers("matrix", size)

    def outer(self, rows: Array, parts: Array, shape: Shape) -> Array:
        by_row, by_column = self._indices_like(parts)
        return sum_to(take_along_rows(rows, by_row) * take_along_rows(parts, by_column), shape)

    def products(self, matrix: Array, rows: Array, parts: Array) -> tuple[Array, Array]:
        by_row, by_column = self._indices_like(parts)
        along, across = matrix * parts.gather(-1, by_column), matrix * rows.gather(-1, by_row)
        zeros = library(rows).zeros_like
        return zeros(rows).scatter_add(-1, by_row, along), zeros(parts).scatter_add(-1, by_column, across)

    def as_given(self, entries: Array) -> Any:
        """A sparse matrix with the same pattern and these entries."""
        if self._indices is None:
            from scipy import sparse  # It is slow to import.

            return sparse.csr_array((to_numpy(entries), self.columns.copy(), self.starts.copy()), self.shape)
        values = like(self.entries, to_numpy(entries).ravel()[self._places])
        return library(values).sparse_coo_tensor(self._indices, values, self.shape, check_invariants=False)

    def add_axes(self, count: int) -> None:
        """Let a matrix for each item serve all of its slices."""
        index = (..., *[None] * count, slice(None))
        self.entries, self.starts, self.columns = self.entries[index], self.starts[index], self.columns[index]

    def _indices_like(self, model: Array) -> tuple[Array, Array]:
        """The row and the column of each entry, for all of the model's leading axes."""
        size, last = self.columns.shape[-1], max(self.shape[-2] - 1, 0)
        starts = self.starts.reshape(-1, self.shape[-2] + 1)
        found = [np.searchsorted(own[1:], np.arange(size), "right") for own in starts]
        rows, shape = np.array(found, np.int64).reshape(self.columns.shape).clip(0, last), (*model.shape[:-1], size)
        return expand(like(model, rows), shape), expand(like(model, self.columns.astype(np.int64)), shape)
