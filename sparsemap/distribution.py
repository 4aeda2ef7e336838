"""A sparse distribution over structures."""

from __future__ import annotations

import math
import operator
from functools import cached_property
from typing import Any

import numpy as np

from sparsemap import _format1
from sparsemap._backends.dispatch import to_numpy
from sparsemap._base.arrays import Array, Shape, as_scores, cast, is_tensor, library, like
from sparsemap._base.eager import eager
from sparsemap._base.precision import widened, widest_type
from sparsemap._engine.description import Description


class Distribution:
    """A few structures for each batch item, flat over the batch, item by item.

    Attributes:
        probabilities: ``(count,)``, differentiable. Each item's sum to one.
        batch_index: ``(count,)``, the item of each structure, as an index into the flattened batch.
    """

    def __init__(
        self, factor: Description, batch: Shape, choices: Array, probabilities: Array, batch_index: Array
    ) -> None:
        self.description, self.batch_shape = factor, batch  # These are internal, for the plots.
        self._choices = choices
        self.probabilities, self.batch_index = probabilities, batch_index

    @cached_property
    def structures(self) -> Array:
        """``(count, *compact form)``."""
        form = self.description.form
        choices = self._choices if form.valued else self._choices.clip(form.blank)
        return like(self.probabilities, form.compact(choices))

    @cached_property
    def parts(self) -> Array:
        """Each structure shaped like one item's scores, or in a graph, like the factor's variables.

        Their expectation is the marginals, with the axis that a factor's `dim` names moved to the end.
        """
        parts = self.description.form.parts(like(self.probabilities, self._choices))
        return cast(parts.reshape((len(self), *self.description.variables.shape)), self.probabilities.dtype)

    @eager
    def expectation(self, values: Any) -> Array:
        """For each item, the mean of `values`, which has a leading axis with one entry for each structure."""
        if callable(values):
            raise ValueError("expectation() takes values, not a function: apply yours to `structures` or `parts` first")
        if isinstance(values, list | tuple) and any(map(is_tensor, values)):
            values = library(values[0]).stack(values)
        if is_tensor(values):
            values = self._adopt(values)
        values, weights, items = as_scores(values, "values"), self.probabilities, self.batch_index
        if values.ndim == 0 or len(values) != len(self):
            raise ValueError(
                f"values needs an entry for each of {len(self)} structures, not shape {tuple(values.shape)}"
            )
        if is_tensor(values) and not is_tensor(weights):
            weights, items = like(widened(values[:0]), weights), like(values, items)
        elif is_tensor(weights) and not is_tensor(values):
            values = like(widened(weights[:0]), values)
        # Hundreds of terms would stall a sum in half precision.
        terms = widened(weights).reshape((len(self), *[1] * (values.ndim - 1))) * widened(values)
        count, shape = math.prod(self.batch_shape), tuple(values.shape[1:])
        if is_tensor(terms):
            sums = terms.new_zeros((count, *shape)).index_add(0, items, terms)
        else:
            sums = np.add.reduceat(terms, np.searchsorted(items, np.arange(count)))
        dtype = library(terms).promote_types(weights.dtype, values.dtype)
        return cast(sums, dtype).reshape(self.batch_shape + shape)[()]

    @eager
    def entropy(self) -> Array:
        """For each item, in nats."""
        xp = library(self.probabilities)
        return self.expectation(0 - xp.log(xp.where(self.probabilities > 0, self.probabilities, 1)))

    @eager
    def sample(self, n: int | None = None, *, seed: Any = None) -> Array:
        """One structure for each item, laid out like `argmax`; with `n`, that many along a new first axis.

        `seed` is a number, or a generator of NumPy or torch. Without one, tensors follow ``torch.manual_seed``.
        """
        return self.description.to_caller(self.draw(self.structures, () if n is None else (operator.index(n),), seed))

    def draw(self, values: Array, draws: Shape, seed: Any) -> Array:
        """Internal: the `values` of sampled structures, with shape (*draws, *batch, ...)."""
        count, xp = math.prod(self.batch_shape), library(self.probabilities)
        if xp is not np and (seed is None or isinstance(seed, xp.Generator)):
            device = "cpu" if seed is None else seed.device
            dtype = widest_type(xp.empty(0, device=device))
            uniform = to_numpy(xp.rand((*draws, count), dtype=dtype, generator=seed, device=device))
        else:
            uniform = np.random.default_rng(seed).random((*draws, count))
        probabilities = to_numpy(self.probabilities).astype(np.float64)
        possible = np.flatnonzero(probabilities > 0)
        starts = np.searchsorted(to_numpy(self.batch_index)[possible], np.arange(count + 1))
        edges = np.append(0, np.cumsum(probabilities[possible]))
        points = edges[starts[:-1]] + uniform * np.diff(edges[starts])
        drawn = possible[np.clip(np.searchsorted(edges, points, "right") - 1, starts[:-1], starts[1:] - 1)]
        return values[like(self.probabilities, drawn)].reshape(draws + self.batch_shape + tuple(values.shape[1:]))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_format1.upgrade_distribution(state))

    def __len__(self) -> int:
        return len(self.probabilities)

    def __repr__(self) -> str:
        batch = f" over a batch of shape {self.batch_shape}" if self.batch_shape else ""
        return f"Distribution({len(self)} structures of {self.description.name}{batch})"

    def _adopt(self, values: Array) -> Array:
        """A tensor of values, on the probabilities' device and in a precision that it has."""
        model = self.probabilities if is_tensor(self.probabilities) else values
        if not (values.is_floating_point() or values.is_complex()):
            # torch's default dtype may be too narrow for whole numbers.
            return values.to(
                model.device, widest_type(model) if self.probabilities.itemsize > 4 else library(model).float32
            )
        return values.to(model.device, widest_type(model) if values.dtype == library(model).float64 else values.dtype)
