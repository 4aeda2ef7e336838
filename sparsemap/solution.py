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
    """The result of `Factor.solve`, `FactorGraph.solve` or `FactorGraph.solve_map`.

    Its arrays have the library, dtype and device of the scores. For scores in half precision, `value` and `gap` are
    float32. In shapes, `...` stands for the batch axes.

    With tensors, `marginals`, `extra_marginals` and `value` are differentiable. With NumPy arrays, `vjp`, `extra_vjp`
    and `constraint_vjp` compute the same gradients.

    The marginals are a piecewise linear function of the scores. Wherever that function has a derivative, the gradient
    is that derivative, even if structures tie. Where several linear pieces meet and there is no derivative, the
    gradient is that of one of the pieces.

    Examples:
        >>> from sparsemap import Xor
        >>> solution = Xor([1.0, 0.5, -1.0]).solve()
        >>> solution.marginals.round(2).tolist()
        [0.75, 0.25, 0.0]
        >>> round(float(solution.value), 4)  # The score is 0.875, and the penalty is 0.3125.
        0.5625
        >>> bool(solution.converged), bool(solution.integral)
        (True, False)
    """

    def __init__(
        self, task: Task, outputs: Outputs, inputs: Sequence[Array | None], free: Description | None = None
    ) -> None:
        # A graph without factors passes `free`, a factor that allows every assignment, for `distribution`.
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
        """Each part's total weight in the mixture of structures, in the shape of the scores.

        Padding gets 0. A graph with several arrays of variables gives a tuple, in the order in which they were created.
        """
        return self._present_scores(self._marginals)

    @property
    def extra_marginals(self) -> Any:
        """The marginals of the extra parts, such as transitions, siblings, pairs or the cells of a table.

        They have the batch axes, even if the items share their extra scores. Transitions that all positions share get
        their expected counts. If structures tie, the extra marginals need not be unique.

        A factor without extra scores gives None. A graph gives a dict, whose keys are the factors that have extra
        scores.
        """
        return self._present_extras(self._marginals)

    @property
    def value(self) -> Array:
        """The objective of each item, `(...)`: the score of the mixture less the penalty.

        Its gradient for the scores is the marginals.
        """
        return self._value

    @property
    def converged(self) -> Array:
        """Booleans of shape `(...)`, false only for the items that `max_iter` or `time_limit` stopped early."""
        return self._per_item(self._report[..., Column.STATUS] == int(Status.solved))

    @property
    def iterations(self) -> Array:
        """The solver's iterations for each item, `(...)`.

        What counts as one depends on the solver, so compare them only for the same kind of factor. A solver that finds
        the answer directly reports 0.
        """
        return self._per_item(cast(self._report[..., Column.ITERATIONS], library(self._report).int64))

    @property
    def gap(self) -> Array:
        """The duality gap of each item, `(...)`, which bounds how far `value` is from the optimum."""
        return self._per_item(self._report[..., Column.GAP] + 0)  # It is a copy, since backward needs the report.

    @property
    def integral(self) -> Array:
        """Booleans of shape `(...)`, true for the items whose marginals are all 0 or 1."""
        result: Array = True
        for marginals in self._marginals[: self._layout.n_scores]:
            whole = (marginals == 0) | (marginals == 1)
            for _ in range(whole.ndim - self._value.ndim):
                whole = whole.all(-1)
            result = whole & result
        return result

    @eager
    def distribution(self, seed: int | None = None) -> Distribution:
        """Write the marginals as a mixture of a few structures, with differentiable probabilities.

        You can then run any network on each structure, and take the exact expectation of its results.

        Many mixtures have the same marginals. The same scores always give the same mixture, but nearby scores can give
        other structures. So an expectation is only sure to be continuous in the scores if its values are linear in the
        parts.

        The list has enough structures to express every small change of the marginals, and for that some may have
        probability zero. The gradient of a linear expectation therefore equals the gradient through the marginals. Flat
        scores need many structures: up to about `n * n` for a tree of `n` words, times the number of labels. To get
        fewer, scale the scores up, lower the temperature, or use `Factor.topk_sparsemax`.

        Every factor has a distribution except `Transport`, `Linear`, and a `Knapsack` without `integral`. A graph has
        one if it has no factor, or a single factor over all its variables, none of them negated. The marginals of
        several factors need not be a mixture of whole structures.

        This method works under the `torch.func` transforms, except for `vmap` over the scores.

        Args:
            seed: A number from 0 up, which chooses another mixture with the same marginals at random.

        Returns:
            A `Distribution` with the structures of all items.

        Raises:
            ValueError: The factor or graph has no distribution.
            RuntimeError: The scores were changed in place after the solve, and this method needed to read them again.

        Examples:
            >>> from sparsemap import DepTree
            >>> tree = DepTree([[0.0, 0.0, 1.0], [1.0, 1.0, 0.0]])  # The tree [2, 0] scores 2, and [0, 1] scores 1.
            >>> mixture = tree.solve().distribution()
            >>> sorted(zip(mixture.structures.tolist(), mixture.probabilities.round(2).tolist()))
            [([0, 1], 0.25), ([2, 0], 0.75)]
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
        """Give one structure in the forward pass, and the gradient of the marginals in the backward pass.

        This is the straight-through estimator, for a next layer that needs a discrete input. The gradient is zero once
        the marginals are a single structure.

        By default the structure is the best one. For a graph of several factors, for `Linear` and for a `Knapsack`
        without `integral`, that is the best 0/1 assignment, which takes a search as in
        `FactorGraph.solve_map(exact=True)`. All variables must then lie in `[0, 1]`.

        Args:
            sample: Draw the structure from `distribution()` instead.
            seed: The seed or generator for that draw, as in `Distribution.sample`. It needs `sample=True`.

        Returns:
            The parts of one structure for each item, laid out like `marginals`.

        Examples:
            >>> import torch
            >>> from sparsemap import Xor
            >>> scores = torch.tensor([1.0, 0.5, -1.0], requires_grad=True)
            >>> choice = Xor(scores).solve().straight_through()
            >>> choice.tolist()
            [1.0, 0.0, 0.0]
            >>> choice[0].backward()
            >>> scores.grad.tolist()
            [0.5, -0.5, 0.0]
        """
        if seed is not None and not sample:
            raise ValueError("seed needs sample=True, since the best structure is not random")
        pairs = zip(self._sampled_parts(seed) if sample else self._best_parts(), self._marginals, strict=False)
        # The difference is exactly zero, so the parts stay whole.
        return self._present_scores([like(soft, hard) + (soft - detached(soft)) for hard, soft in pairs])

    @eager
    def vjp(self, grad: Any, extra_grad: Any = None) -> Any:
        """Compute the gradient for the scores, given a gradient for the marginals.

        This vector-Jacobian product is the backward pass for NumPy users. With tensors, autograd does it for you.

        Args:
            grad: The gradient of your objective for `marginals`, laid out like them.
            extra_grad: Its gradient for `extra_marginals`, laid out like them. None stands for zero.

        Returns:
            The gradient of your objective for the scores, laid out like `marginals`.

        Examples:
            >>> from sparsemap import Xor
            >>> solution = Xor([1.0, 0.5, -1.0]).solve()
            >>> solution.vjp([1.0, 0.0, 0.0]).round(2).tolist()  # The gradient of the first marginal.
            [0.5, -0.5, 0.0]
        """
        return self._present_scores(self._multiply(grad, extra_grad))

    @eager
    def extra_vjp(self, grad: Any, extra_grad: Any = None) -> Any:
        """Compute the gradient for the extra scores, such as transitions, given a gradient for the marginals.

        Args:
            grad: The gradient of your objective for `marginals`, laid out like them.
            extra_grad: Its gradient for `extra_marginals`, laid out like them. None stands for zero.

        Returns:
            The gradient for the extra scores, in the shape in which they were given, or None if the factor has none. A
            graph gives a dict keyed by factor.

        Examples:
            >>> from sparsemap import Pair
            >>> solution = Pair([0.5], [0.2], weights=[0.4]).solve()  # Both marginals are (0.5 + 0.2 + 0.4) / 2.
            >>> solution.extra_vjp([[1.0, 0.0]]).round(2).tolist()
            [0.5]
        """
        return self._present_extras(self._multiply(grad, extra_grad))

    @eager
    def constraint_vjp(self, grad: Any = None, extra_grad: Any = None, value_grad: Any = None) -> Any:
        """Compute the gradients for the numbers in the constraints of `Linear`, `Knapsack` and `Transport`.

        This is for NumPy users, as `vjp` is. It solves the problem once more. Each argument may be None, which stands
        for zero.

        Args:
            grad: The gradient of your objective for `marginals`, laid out like them.
            extra_grad: Its gradient for `extra_marginals`, laid out like them.
            value_grad: Its gradient for `value`, which broadcasts to `(...)`.

        Returns:
            A dict from the name of each argument of the factor, such as `"matrix"` or `"budget"`, to its gradient in
            the shape in which it was given. Bounds of `Linear` that were given as arrays have the keys
            `"lower bounds"` and `"upper bounds"`. A graph gives a dict of such dicts, keyed by factor.

        Examples:
            >>> from sparsemap import Knapsack
            >>> solution = Knapsack([3.0, 2.0], costs=[1.0, 2.0], budget=2.0).solve()
            >>> round(float(solution.constraint_vjp(value_grad=1.0)["budget"]), 2)  # The gain for each unit of budget.
            0.75
            >>> round(float(solution.constraint_vjp([0.0, 1.0])["budget"]), 2)  # The slope of the second marginal.
            0.5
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
        """Export one item's marginals as a networkx graph.

        This works for a `DepTree`, `Matching`, `Transport` or `Path`, and for a graph that has exactly one such factor.
        The `to_networkx` method of each of those factors describes the nodes and edges.

        Args:
            words: Labels for a tree's words, or for the rows of a matching or transport plan. For a path, a list or
                dict of labels, indexed by node.
            columns: Labels for the columns of a matching or transport plan, or the names of a labelled tree's labels.
            item: The index of the item in the batch, as a tuple if there are several batch axes. It is needed if the
                batch has more than one item.

        Returns:
            A networkx graph with an edge for each marginal that is not zero. The edge's `weight` is the marginal. Every
            node has a `label`, and padding is left out.

        Examples:
            >>> from sparsemap import DepTree
            >>> tree = DepTree([[0.0, 0.0, 1.0], [1.0, 1.0, 0.0]])  # The tree [2, 0] scores 2, and [0, 1] scores 1.
            >>> arcs = tree.solve().to_networkx(["dogs", "bark"])
            >>> arcs.nodes[2]["label"], round(arcs.edges[2, 1]["weight"], 2)
            ('bark', 0.75)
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
            raise ValueError(f"{factor.name} chooses real numbers and not whole parts, so it has no distribution")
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
