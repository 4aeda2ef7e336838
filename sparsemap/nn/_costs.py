"""A layer's margin, which may depend on the gold class and on the predicted one."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsemap._backends.dispatch import as_constant, to_numpy
from sparsemap._engine.forms import MISSING
from sparsemap.nn._inputs import as_tensor


def read_margin(margin: Any, classes: int) -> Any:
    """A number as it is, or a checked copy in NumPy. A buffer outside the state dict would not survive loading."""
    if np.ndim(margin) == 0:
        return margin
    if getattr(margin, "is_meta", False):
        raise ValueError("margin is on the meta device, which holds no values: make it a list or a NumPy array")
    costs = to_numpy(as_constant(margin, "margin")).astype(np.float64)
    if costs.shape not in ((classes,), (classes, classes)):
        raise ValueError(
            f"margin must be a number, class weights of shape ({classes},), or costs of shape ({classes}, {classes}) "
            f"as [gold, predicted], not of shape {costs.shape}"
        )
    if not ((costs >= 0) & (costs < np.inf)).all():
        raise ValueError("margin must be finite and not negative")
    return costs


def margin_repr(margin: Any) -> str:
    return f"margin={'...' if np.ndim(margin) else margin}"


def margins_for(margin: Any, classes: int, gold: Tensor | None, allowed: Tensor | None) -> Any:
    """The cost of each class at each position. Where gold may be several classes, the least of their costs counts."""
    if np.ndim(margin) == 0 or (gold is None and allowed is None):
        return margin
    costs = as_tensor(read_margin(margin, classes), "margin").reshape(classes, -1)
    ambiguous = None
    if allowed is not None:
        ambiguous = torch.where(allowed.cpu().bool()[..., None], costs, costs.max()).amin(-2)
    if gold is None:
        return ambiguous
    known = costs[gold.cpu().long().clamp(0, classes - 1)]
    return known if ambiguous is None else torch.where(gold.cpu()[..., None] == MISSING, ambiguous, known)
