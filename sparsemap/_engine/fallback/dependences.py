"""How the dense method's solution depends on the bounds that are parameters.

Its face has an orthonormal basis in place of the tight rows, so one bound moves all rows of the face.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparsemap._base.arrays import Numbers
from sparsemap._engine.fallback.matrices import Rows
from sparsemap._ext.driver.driver import Export


class Sides(NamedTuple):
    """One entry for each of the dense method's rows that has a parameter."""

    rows: Numbers
    lower: Numbers  # The parameters, or -1.
    upper: Numbers
    scales: Numbers  # A parameter moves its bound by this.
    variables: Numbers  # Those whose own bounds are among the rows.


def tracked_sides(export: Export, rows: Rows, allowed: Numbers) -> Sides:
    """The last rows are the lower and then the upper bounds of the `allowed` variables."""
    tracked, n, count = export.tracked(), len(allowed), len(rows.bound)
    own, bounds = tracked[tracked["row"] >= 0], tracked[tracked["row"] < 0]
    variables, joined = np.searchsorted(allowed, bounds["variable"]), np.concatenate([own, bounds, bounds])
    places = np.concatenate([own["row"], count - 2 * n + variables, count - n + variables])
    return Sides(places, joined["lower"], joined["upper"], joined["scale"], variables)


def add_dependences(
    export: Export, sides: Sides, rows: Rows, multipliers: Numbers, tight: Numbers, mix: Numbers
) -> None:
    """Each `tight` row is a `mix` of the face's rows."""
    units = np.ones(len(rows.bound))
    units[sides.rows] = sides.scales
    used = np.abs(mix).sum(1) > 0
    tight, mix = tight[used], mix[used]
    # Only where rows are redundant do their units matter, since the least gradient is that in the caller's.
    if len(mix) == mix.shape[1]:
        inverse = np.linalg.inv(mix) * units[tight]
    else:
        inverse = np.linalg.pinv(mix / units[tight, None], 0)
    moves = dict(zip(tight.tolist(), np.ascontiguousarray(inverse.T), strict=True))
    for row, lower, upper, scale in zip(*(each.tolist() for each in sides[:4]), strict=True):
        equal = rows.lowest[row] < 0 < rows.highest[row]
        parameter, opposite = (
            (upper, lower) if (multipliers[row] >= 0 if equal else rows.highest[row] > 0) else (lower, upper)
        )
        export.depend(parameter, opposite if equal else -1, scale * multipliers[row], moves.get(row, np.empty(0)))
