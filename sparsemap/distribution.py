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
    """A sparse distribution over structures, for each item of a batch.

    `Solution.distribution` and `Factor.topk_sparsemax` return one. Items can have different numbers of structures, so
    all the structures are in one flat list: first those of item 0, then those of item 1, and so on. Below, `count` is
    the length of that list, which `len(distribution)` gives.

    Attributes:
        probabilities: `(count,)`, the probability of each structure. Those of one item sum to one. With tensors they
            are differentiable, to any order.
        batch_index: `(count,)`, the item of each structure, as an index into the flattened batch.

    Examples:
        >>> from sparsemap import Xor
        >>> mixture = Xor([[1.0, 0.5], [0.0, 3.0]]).topk_sparsemax(2)
        >>> mixture.structures.tolist()
        [[1, 0], [0, 1], [0, 1]]
        >>> mixture.probabilities.round(2).tolist()
        [0.75, 0.25, 1.0]
        >>> mixture.batch_index.tolist()
        [0, 0, 1]
    """

    def __init__(
        self, factor: Description, batch: Shape, choices: Array, probabilities: Array, batch_index: Array
    ) -> None:
        self.description, self.batch_shape = factor, batch  # These are internal, for the plots.
        self._choices = choices
        self.probabilities, self.batch_index = probabilities, batch_index

    @cached_property
    def structures(self) -> Array:
        """The structures in the factor's compact form, along a first axis of length `count`.

        Padding holds 0, or -1 in a `Matching` and a labelled `SpanTree`.
        """
        form = self.description.form
        choices = self._choices if form.valued else self._choices.clip(form.blank)
        return like(self.probabilities, form.compact(choices))

    @cached_property
    def parts(self) -> Array:
        """The structures as parts, along a first axis of length `count`.

        Each has the shape of one item's scores, or in a graph, of the factor's variables. If the factor has a `dim`,
        that axis comes last. For a distribution from `Solution.distribution`, their expectation is the marginals.
        """
        parts = self.description.form.parts(like(self.probabilities, self._choices))
        return cast(parts.reshape((len(self), *self.description.variables.shape)), self.probabilities.dtype)

    @eager
    def expectation(self, values: Any) -> Array:
        """Average one value for each structure, weighted by the probabilities, within each item.

        Args:
            values: An array `(count, *shape)` with a value for each structure, such as a network's output on
                `structures` or `parts`. A list of tensors is stacked. Tensors may be on another device than the scores.

        Returns:
            The expectation for each item, `(..., *shape)`, where `...` is the batch. With tensors, gradients reach both
            the values and the scores.

        Examples:
            >>> from sparsemap import DepTree
            >>> tree = DepTree([[0.0, 0.0, 1.0], [1.0, 1.0, 0.0]])  # The tree [2, 0] scores 2, and [0, 1] scores 1.
            >>> mixture = tree.solve().distribution()  # Their probabilities are 0.75 and 0.25.
            >>> values = [10.0 if heads[0] == 0 else 2.0 for heads in mixture.structures]
            >>> round(float(mixture.expectation(values)), 2)
            4.0
        """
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
        """Compute the Shannon entropy of each item's probabilities.

        Returns:
            The entropies in nats, with the shape of the batch. With tensors they are differentiable.

        Examples:
            >>> from sparsemap import Xor
            >>> mixture = Xor([1.0, 0.5]).solve().distribution()  # The probabilities are 0.75 and 0.25.
            >>> round(float(mixture.entropy()), 3)
            0.562
        """
        xp = library(self.probabilities)
        return self.expectation(0 - xp.log(xp.where(self.probabilities > 0, self.probabilities, 1)))

    @eager
    def sample(self, n: int | None = None, *, seed: Any = None) -> Array:
        """Draw structures for each item. A structure of probability zero is never drawn.

        Args:
            n: How many independent draws to make for each item. None makes one, and adds no axis.
            seed: A number, a NumPy `Generator`, or for tensors a `torch.Generator`. With None, tensors follow
                `torch.manual_seed`, and NumPy arrays use a fresh, unseeded generator.

        Returns:
            Structures in compact form, laid out like the result of `Factor.argmax`. With `n`, they have a new first
            axis of that length. They have no gradient.

        Examples:
            >>> from sparsemap import Xor
            >>> mixture = Xor([1.0, 0.5, -1.0]).solve().distribution()  # The marginals are [0.75, 0.25, 0].
            >>> draws = mixture.sample(1000, seed=0)
            >>> draws.shape
            (1000, 3)
            >>> draws.any(0).tolist()
            [True, True, False]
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
