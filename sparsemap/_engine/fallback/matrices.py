"""The core's program as SciPy matrices, for the solvers that are written in Python."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sparsemap._base.arrays import Numbers
from sparsemap._ext.driver.driver import Export


class Rows(NamedTuple):
    """A multiplier lies between `lowest` and `highest`, which are the prices of the two ways to violate its row."""

    matrix: Any
    bound: Numbers
    lowest: Numbers
    highest: Numbers
    leeway: Numbers  # The violation that rounding in the caller's numbers explains.


class Counts(NamedTuple):
    """The blocks that bound their sum."""

    matrix: Any
    lower: Numbers
    upper: Numbers


def read_rows(export: Export, size: int) -> Rows:
    starts, entries, constraints = export.rows()
    matrix = sparse.csr_array((entries["coefficient"].copy(), entries["index"].copy(), starts), (len(starts) - 1, size))
    matrix.sum_duplicates()
    return Rows(matrix, *(constraints[name] for name in Rows._fields[1:]))


def read_counts(export: Export, size: int) -> Counts:
    starts, ends, lower, upper = np.array(export.counts(), int).reshape(-1, 4).T
    offsets = np.append(0, np.cumsum(ends - starts))
    columns = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], ends - starts)
    matrix = sparse.csr_array((np.ones(len(columns)), columns, offsets), (len(starts), size))
    return Counts(matrix, lower.astype(float), upper.astype(float))


def diagonal(values: Numbers) -> Any:
    return sparse.dia_array((values[None], [0]), (len(values), len(values))).tocsc()


class Hull:
    """A block that only an oracle describes, as mixtures: of the cells of its tables, or of the known vertices.

    Each mixture covers a run of `length` variables. `vertices` has a row for each cell or vertex, over the run of
    the mixture that `owners` names.
    """

    def __init__(self, export: Export, number: int, start: int, end: int) -> None:
        self.export, self.number, self.span = export, number, slice(start, end)
        self._known: set[bytes] = set()
        tables = export.tables(number)
        self.complete = tables is not None
        starts, parts, gains = tables or (np.zeros(1, int), np.zeros((0, 1), int), np.empty((1, 0)))
        self.starts, self.length = start + starts, end - start - starts[-1]
        self.owners, cells = np.nonzero(gains > -np.inf)
        self.gains, columns = gains[self.owners, cells], parts[cells].ravel()
        offsets = np.arange(len(cells) + 1) * parts.shape[1]
        self.vertices = sparse.csr_array((np.ones(len(columns)), columns, offsets), (len(cells), self.length))

    def extend(self, scores: Numbers) -> bool:
        """Add the vertices of the block's optimum under these scores, and return whether any is new."""
        found = self.export.search(self.number, scores[self.span])
        if found is None:
            return False
        keys = [vertex.tobytes() + gain.tobytes() for vertex, gain in zip(*found, strict=True)]
        new = np.array([key not in self._known for key in keys])
        self._known.update(keys)
        self.vertices = sparse.vstack([self.vertices, sparse.csr_array(found[0][new])], format="csr")
        self.gains, self.owners = np.append(self.gains, found[1][new]), np.zeros(self.vertices.shape[0], int)
        return bool(new.any())


def link_hulls(hulls: list[Hull], size: int) -> tuple[Any, Any, Numbers]:
    """Equations for each mixture: it gives the variables of its run, and its probabilities sum to one.

    Returns their columns for the variables and for the probabilities, and their right side.
    """
    entries = [(np.empty(0), np.empty(0, int), np.empty(0, int))]
    totals, row, column = [np.empty(0, int)], 0, size
    for hull in hulls:
        firsts, run = row + (hull.length + 1) * np.arange(len(hull.starts)), np.arange(hull.length)
        cells, count = hull.vertices.tocoo(), len(hull.gains)
        entries += [
            (-np.ones(firsts.size * run.size), (firsts[:, None] + run).ravel(), (hull.starts[:, None] + run).ravel()),
            (cells.data, firsts[hull.owners[cells.row]] + cells.col, column + cells.row),
            (np.ones(count), firsts[hull.owners] + hull.length, column + np.arange(count)),
        ]
        totals.append(firsts + hull.length)
        row, column = firsts[-1] + hull.length + 1, column + count
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    matrix, right = sparse.csc_array((values, (rows, columns)), (row, column)), np.zeros(row)
    right[np.concatenate(totals)] = 1
    return matrix[:, :size], matrix[:, size:], right
