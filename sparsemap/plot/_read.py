"""Reads one batch item from what a user passes to a plot."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsemap._backends.dispatch import to_numpy
from sparsemap._base.arrays import as_scores
from sparsemap._ext.base.tolerances import ACCURACY
from sparsemap._items import Index, Item, batch_index, item_of
from sparsemap.factors.base import Factor
from sparsemap.graph import FactorGraph
from sparsemap.solution import Solution
from sparsemap.variables import Variables


def read_item(source: Any, item: Index, *families: str) -> Item:
    """From marginals or a Solution. Of a graph's solution, it takes those under the only factor of these families."""
    if isinstance(source, Factor | FactorGraph | Variables):
        raise TypeError(f"expected marginals or a Solution, not a {type(source).__name__}; solve it first")
    if isinstance(source, Solution):
        return item_of(source.descriptions, source.marginals, tuple(source.value.shape), item, *families)
    marginals = as_scores(source, "marginals")
    if marginals.ndim < 2:
        raise ValueError(f"marginals need at least 2 axes, not the shape {tuple(marginals.shape)}")
    batch = tuple(marginals.shape[:-2])
    if item is None and math.prod(batch) > 1 and "DepTree" in families:
        raise ValueError(f"this is read as a batch of shape {batch}: pass item=, or for a labelled tree its Solution")
    place = batch_index(batch, item)
    values = to_numpy(marginals[place]).astype(np.float64)
    if not (np.isfinite(values) & (values >= -ACCURACY)).all():
        raise ValueError("marginals must be finite and not negative; if these are scores, solve them first")
    return Item(values.clip(0), batch, place, families[0])
