"""The result of a solve."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparsemap import _format1
from sparsemap._backends.dispatch import as_constant, backend_of, run, to_numpy
from sparsemap._base.arrays import (
    Array,
    Numbers,
    as_scores,
    cast,
    check_shape,
    detached,
    expand,
    is_tensor,
    library,
    like,
    sum_to,
)
from sparsemap._base.eager import eager
from sparsemap._engine.constraint_gradients import constraint_gradients
from sparsemap._engine.description import Description, JoinOrder
from sparsemap._engine.mixtures import Mixtures, Saved
from sparsemap._engine.options import LINEAR
from sparsemap._engine.solve import Outputs, Task, backward
from sparsemap._ext.driver.driver import Column, Status
from sparsemap._items import item_of
from sparsemap.distribution import Distribution


class Solution:
    """Marginals and their objective value, in the library, precision and device of the scores.

    With tensors, `marginals`, `extra_marginals` and `value` are differentiable. For scores in half precision,
    `value` and `gap` are float32.
    """

    def __init__(
        self, task: Task, outputs: Outputs, inputs: Sequence[Array | None], free: Description | None = None
    ) -> None:
        """A graph without factors passes `free`, a factor that allows every assignment, for `distribution`."""
        model = task.model
        self._task, self._layout, self._inputs, self._free = task, model.layout, inputs, free
        self._marginals, self._value, self._report, self._faces = outputs
        self._lone = None if model.in_graph else model.factors[0]

    @property
    def descriptions(self) -> Sequence[Description]:
        """Internal: the factors that were solved, for the plots."""
        return self._task.model.factors

    @property
    def has_distribution(self) -> bool:
        """Internal: whether the marginals are a mixture of one factor's structures."""
        return self._free is not None or (self._task.model.alone and self.descriptions[0].has_map)

    @property
    def marginals(self) -> Array:
        """Shaped like the scores. A graph with several variable arrays gives a tuple, in order of creation."""
        return self._present_scores(self._marginals)

    @property
    def extra_marginals(self) -> Any:
        """Marginals of the transitions, pairs or table cells, for each batch item; None if there are none.

        Transitions that all positions share get their expected counts. A graph gives a dict keyed by factor.
        """
        return self._present_extras(self._marginals)

    @property
    def value(self) -> Array:
        """For each item, the score of the marginals less the penalty. Its gradient is the marginals."""
        return self._value

    @property
    def converged(self) -> Array:
        """For each item; false only where `max_iter` or `time_limit` cut the solver short."""
        return self._per_item(self._report[..., Column.STATUS] == int(Status.solved))

    @property
    def iterations(self) -> Array:
        """For each item: vertices tried by the active set, or Newton steps."""
        return self._per_item(cast(self._report[..., Column.ITERATIONS], library(self._report).int64))

    @property
    def gap(self) -> Array:
        """For each item, the duality gap."""
        return self._per_item(self._report[..., Column.GAP] + 0)  # It is a copy, since backward needs the report.

    @property
    def integral(self) -> Array:
        """For each item, whether every marginal is 0 or 1."""
        result: Array = True
        for marginals in self._marginals[: self._layout.n_scores]:
            whole = (marginals == 0) | (marginals == 1)
            for _ in range(whole.ndim - self._value.ndim):
                whole = whole.all(-1)
            result = whole & result
        return result

    @eager
    def distribution(self, seed: int | None = None) -> Distribution:
        """The few structures whose mixture is the marginals, with differentiable probabilities.

        The mixture is not unique. The same scores give the same one, and a `seed` chooses another at random. It
        spans the whole face of the optimum, if need be with structures of probability zero, so the gradient of a
        linear expectation is the one through the marginals.
        """
        if seed is not None and operator.index(seed) < 0:
            raise ValueError(f"seed must not be negative, but is {seed}")
        task, factor, marginals = self._task, self._only_factor(), self._marginals[: self._layout.n_scores]
        first, settings = marginals[0], [setting.array for setting in task.settings]
        for each in task.model.candidates:  # They move the structures themselves.
            settings[each.setting] = as_constant(settings[each.setting], f"{each.parameter.name} in a distribution")

        def find(arrays: Sequence[Any], threads: int) -> Mixtures:
            value, report, faces, *inputs = arrays[len(marginals) :]
            eps = float(library(first).finfo(first.dtype).eps)
            saved = Saved(value, report, faces, arrays[: len(marginals)], inputs, eps)
            return Mixtures(task, factor, None if seed is None else hash(seed) % 2**29, saved, threads)

        arrays = [*marginals, self._value, self._report, self._faces, *self._inputs, *settings]
        probabilities, mixtures = backend_of(first).decompose(find, len(marginals), *arrays)
        return Distribution(factor, task.batch, mixtures.choices, probabilities, like(first, mixtures.batch_index))

    @eager
    def straight_through(self, sample: bool = False, seed: Any = None) -> Any:
        """One structure's parts for each item, laid out like `marginals` and with their gradient.

        The structure is the best one, which in a graph takes a search, as in ``solve_map(exact=True)``. With `sample`
        it is drawn from `distribution`, with a `seed` as in `Distribution.sample`.
        """
        if seed is not None and not sample:
            raise ValueError("seed needs sample=True, since the best structure is not random")
        pairs = zip(self._sampled_parts(seed) if sample else self._best_parts(), self._marginals, strict=False)
        # The difference is exactly zero, so the parts stay whole.
        return self._present_scores([like(soft, hard) + (soft - detached(soft)) for hard, soft in pairs])

    @eager
    def vjp(self, grad: Any, extra_grad: Any = None) -> Any:
        """The gradient for the scores, given one for `marginals` and perhaps one for `extra_marginals`.

        This is the backward pass for NumPy users. Arguments and result are laid out like those attributes.
        """
        return self._present_scores(self._multiply(grad, extra_grad))

    @eager
    def extra_vjp(self, grad: Any, extra_grad: Any = None) -> Any:
        """As `vjp`, but the gradient for the transitions, pair weights or table, in the shape that they were given."""
        return self._present_extras(self._multiply(grad, extra_grad))

    @eager
    def constraint_vjp(self, grad: Any = None, extra_grad: Any = None, value_grad: Any = None) -> Any:
        """As `vjp`, but the gradients for the numbers of the constraints, such as the matrix and sides of `Linear`.

        `value_grad` is a gradient for `value`. The result is a dict from each argument's name to a gradient in the
        shape that it was given, and a graph gives such a dict for each factor. This solves the problem once more.

        Example:
            >>> solution = sparsemap.Knapsack([3.0, 2.0], [1.0, 2.0], 2.0).solve()
            >>> float(solution.constraint_vjp(value_grad=1.0)["budget"])
            0.75
        """
        if grad is None and self._layout.n_scores > 1:
            grad = [None] * self._layout.n_scores
        task, vectors = self._task, self._vectors(grad, extra_grad)
        if value_grad is not None:
            value_grad = to_numpy(as_scores(value_grad, "value_grad"))
            check_shape(value_grad, task.batch, "value_grad")
        arrays = [None if array is None else to_numpy(array) for array in self._inputs]
        settings = [to_numpy(setting.array) for setting in task.settings]
        threads = backend_of(self._value).threads()
        found: dict[object, dict[str, Any]] = {}
        for each, gradient in constraint_gradients(task, arrays, settings, vectors, value_grad, threads):
            setting, gradient = task.settings[each.setting], like(self._value, gradient)
            if each.parameter.as_given is not None:
                gradient = each.parameter.as_given(gradient)
            elif setting.given is not None:
                gradient = gradient.reshape(setting.given)
            found.setdefault(self.descriptions[each.factor].owner, {})[each.parameter.name] = gradient
        return found if self._lone is None else found.get(self._lone.owner, {})

    @eager
    def to_networkx(self, words: Any = None, columns: Any = None, *, item: int | tuple[int, ...] | None = None) -> Any:
        """The marginals of one item's tree, matching or path, as the `weight` of a networkx graph's edges.

        `words` label a tree's words or a matching's rows, and `columns` a matching's columns or a tree's relations.
        For a path, `words` is a list or dict of labels, indexed by node.
        """
        from sparsemap._networkx import structure_graph  # networkx is optional.

        families = "DepTree", "Matching", "Transport", "Path"
        chosen = item_of(self.descriptions, self.marginals, tuple(self._value.shape), item, *families)
        return structure_graph(chosen, words, columns)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_format1.upgrade_solution(state))

    def __repr__(self) -> str:
        arrays = self.marginals if self._layout.n_scores > 1 else [self.marginals]
        facts = ["marginals of shape " + ", ".join(str(tuple(array.shape)) for array in arrays)]
        if not is_tensor(self._report):  # Under torch.func the values cannot be read.
            facts.append(f"{sum(int((array != 0).sum()) for array in arrays)} non-zero")
            stopped = np.count_nonzero(self._report[..., Column.STATUS] != Status.solved)
            facts.append(f"{stopped} not converged" if stopped else "converged")
        return f"Solution({', '.join(facts)})"

    def _best_parts(self) -> Sequence[Array]:
        task, marginals = self._task, self._marginals
        if not task.options.integral:
            real_valued = task.model.alone and self.descriptions[0].join_order == JoinOrder.REAL_VALUED
            search = not (self.has_distribution or real_valued)
            if search and task.clamp is None:
                raise ValueError("this solution was stored by an older version: solve its factor or graph again")
            best = replace(task, options=LINEAR._replace(integral=search or self._free is not None))
            marginals = run(best, [None if array is None else detached(array) for array in self._inputs]).marginals
        return [detached(array) for array in marginals[: self._layout.n_scores]]

    def _sampled_parts(self, seed: Any) -> Sequence[Array]:
        mixture, batch, layout = self.distribution(), self._task.batch, self._layout
        parts = mixture.draw(mixture.parts, (), seed).reshape((*batch, layout.size))
        parts = parts[..., like(parts, np.argsort(mixture.description.variables, axis=None))]
        ends = np.cumsum([0, *map(math.prod, layout.shapes[: layout.n_scores])]).tolist()
        return [parts[..., ends[i] : ends[i + 1]].reshape(batch + layout.shapes[i]) for i in range(layout.n_scores)]

    def _only_factor(self) -> Description:
        if self._free is not None:
            return self._free
        if not self._task.model.alone:
            raise ValueError(
                "a graph has a distribution only with no factor, or with a single one (not one for each slice) over "
                "all its variables, none negated: the marginals of several factors need not be a mixture of structures"
            )
        (factor,) = self.descriptions
        if not factor.has_map:
            raise ValueError(f"{factor.name} has fractional vertices, and so no distribution")
        return factor

    def _per_item(self, values: Array) -> Array:
        """From the host to the value's library and device, which may have no float64."""
        return like(self._value, np.asarray(values) if is_tensor(self._value) and not is_tensor(values) else values)

    def _present_scores(self, arrays: Sequence[Array]) -> Any:
        if self._lone is not None:
            return self._lone.to_caller(arrays[0])
        return arrays[0] if self._layout.n_scores == 1 else tuple(arrays[: self._layout.n_scores])

    def _extra_indices(self) -> dict[object, int]:
        """For each factor that has extra scores, the index of its main ones among the arrays."""
        indices, end = {}, self._layout.n_scores
        for factor in self.descriptions:
            end += len(factor.extras)
            if factor.extras:
                indices[factor.owner] = end - 1
        return indices

    def _present_extras(self, arrays: Sequence[Array]) -> Any:
        extras = {factor: arrays[index] for factor, index in self._extra_indices().items()}
        return extras if self._lone is None else extras.get(self._lone.owner)

    def _vectors(self, grad: Any, extra_grad: Any) -> list[Numbers | None]:
        n_scores, indices = self._layout.n_scores, self._extra_indices()
        given = dict(enumerate([grad] if n_scores == 1 else grad))
        if len(given) != n_scores:
            raise ValueError(f"grad must hold one array for each of the {n_scores} variable arrays")
        if not isinstance(extra_grad, Mapping):
            extra_grad = {None if self._lone is None else self._lone.owner: extra_grad}
        for factor, array in extra_grad.items():
            if array is not None:
                if factor not in indices:
                    raise ValueError("extra_grad must be laid out like extra_marginals")
                given[indices[factor]] = array
        vectors: list[Numbers | None] = [None] * len(self._marginals)
        for index, array in given.items():
            if array is not None:
                vector, shape = to_numpy(as_scores(array, "grad")), tuple(self._marginals[index].shape)
                if self._lone is not None and self._lone.axis != -1 and index == 0:
                    check_shape(vector, tuple(self.marginals.shape), "grad")
                    vector = self._lone.from_caller(np.broadcast_to(vector, self.marginals.shape))
                check_shape(vector, shape, "grad")
                vectors[index] = expand(vector, shape)
        return vectors

    def _multiply(self, grad: Any, extra_grad: Any) -> list[Array]:
        products = backward(
            self._layout,
            np.ascontiguousarray(to_numpy(self._report)),
            to_numpy(self._faces),
            self._vectors(grad, extra_grad),
            backend_of(self._value).threads(),
        )
        return [
            like(marginals, product if given is None else sum_to(product, tuple(given.shape)))
            for product, given, marginals in zip(products, self._inputs, self._marginals, strict=True)
        ]
