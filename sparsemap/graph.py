"""Factor graphs: LP-SparseMAP over factors that share variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from sparsemap import _format1
from sparsemap._backends import dispatch
from sparsemap._base import stored
from sparsemap._base.arrays import (
    Array,
    Shape,
    as_scores,
    as_setting,
    check_not_boolean,
    like,
    positions_of,
)
from sparsemap._base.eager import eager
from sparsemap._engine.forms import CompactForm
from sparsemap._engine.gold import Piece, Role
from sparsemap._engine.model import Model
from sparsemap._engine.options import LINEAR, Options, checked_options
from sparsemap._engine.readers import find_nearest, find_valid
from sparsemap._engine.solve import Task
from sparsemap._store import VariableStore
from sparsemap.factors.arguments import gold_piece, is_array, model_of, parts_piece
from sparsemap.factors.base import Factor
from sparsemap.factors.logic import BitVector, clamp
from sparsemap.solution import Solution
from sparsemap.variables import Variables

AnyFactor = TypeVar("AnyFactor", bound=Factor)


class FactorGraph:
    """A set of scored variables, and factors that constrain them together. This is LP-SparseMAP.

    Create variables with `variable_from`, build factors on them in place of scores, `add` the factors, and `solve`. The
    graph maximises the same objective as one factor does:

    ```text
    <scores, u> + <extra scores, v> - temperature / 2 * |u|^2
    ```

    For every factor, the marginals `u` of its variables must be a mixture of that factor's structures. The factors must
    agree on the variables that they share, but they need not come from one mixture of whole assignments. This is called
    the *LP relaxation*. Each variable is penalised once, and one that no factor touches lies in `[0, 1]`.

    **The variables of a factor.** Factors may overlap in any way, and a factor may use a variable more than once.

    - A factor over a vector, such as `Xor`, `Budget` or `Linear`, covers all the variables that it is given, whatever
      their shape. A list joins several arrays, as in `OrOut([u[0], v[:2], w[3]])`.
    - With `dim`, it stands for one factor for each vector along that axis. So `Xor(u, dim=1)` constrains each row of a
      matrix. This is much cheaper to build than a Python loop over the rows.
    - With `dim`, a list is joined along that axis, which is added to the arrays that lack it. For vectors `a`, `b` and
      `c`, `AndOut([a, b, c], dim=1)` makes each `c[i]` the AND of `a[i]` and `b[i]`. The other axes broadcast, so
      `Imply([a, v[0]], dim=1)` makes each of `a` imply `v[0]`.
    - A tree, matching, sequence or table whose variables have leading axes also stands for several factors, one for
      each index of those axes.

    **Batches.** With `batch_dims=1`, the first axis of all scores is the batch. Variables are indexed without that
    axis, and their `value` has it. Extra scores, such as transitions, may have the batch axes or be shared by all
    items.

    Where one object stands for several factors, `lengths` or a budget with only the batch axes holds one number for
    each item. To give one for each factor, include both kinds of axes, as in `(batch, factors)` or `(1, factors)`.

    **Padding.** A variable is padding if the mask of `variable_from` says so, or the `lengths` or `mask` of any factor.
    It is then off for all factors.

    - A factor that has nothing but padding is dropped. So is a pair that touches padding, and a table with a variable
      that is all padding.
    - Trees, matchings and sequences leave out their padded words, rows and columns.
    - `Imply`, `XorOut`, `OrOut` and `AndOut` are dropped if their last variable is padding. An earlier one that is
      padding counts as 0, even if it is negated. Their own `lengths` or `mask` removes variables before that, so the
      last one that it leaves becomes the output.
    - Any other factor applies to its real variables alone, whether or not the padding is negated. So `Or([a, b])`
      forces `a` on if `b` is padding. To have that rule dropped instead, write it as `Imply([~a, b])`.

    To keep a variable off without making it padding, give it a score of `-inf`.

    `TorchFactorGraph` is another name for this class, which takes NumPy arrays and tensors alike.

    Args:
        batch_dims: How many leading axes of all scores are batch axes.

    Examples:
        Each row takes exactly one column, and each column takes at most one row.

        >>> from sparsemap import AtMostOne, FactorGraph, Xor
        >>> graph = FactorGraph()
        >>> u = graph.variable_from([[2.0, 1.0], [1.0, 1.0]])
        >>> rows, columns = graph.add(Xor(u, dim=1)), graph.add(AtMostOne(u, dim=0))
        >>> solution = graph.solve()
        >>> u.value.round(2).tolist()
        [[0.75, 0.25], [0.25, 0.75]]
    """

    @eager
    def __init__(self, batch_dims: int = 0) -> None:
        check_not_boolean(batch_dims, "batch_dims")
        if not isinstance(batch_dims, (int, np.integer)) or batch_dims < 0:
            raise ValueError(f"batch_dims must be a whole number, not {batch_dims}")
        self._store = VariableStore(batch_dims)
        self._factors: list[Factor] = []

    @property
    def batch_dims(self) -> int:
        """How many leading axes of all scores are batch axes."""
        return self._store.batch_dims

    @eager
    def variable_from(self, scores: Any, mask: Any = None) -> Variables:
        """Create an array of variables with these scores.

        Args:
            scores: The graph's batch axes, followed by any shape. A score of `-inf` keeps its variable off.
            mask: Booleans that broadcast to the scores, False for padding. A padded variable is off for all factors.

        Returns:
            The new `Variables`, in the shape of the scores without the batch axes.

        Examples:
            >>> from sparsemap import FactorGraph
            >>> graph = FactorGraph(batch_dims=1)
            >>> u = graph.variable_from([[0.5, 2.0], [0.25, 2.0]], mask=[[True, True], [True, False]])
            >>> u.shape
            (2,)
            >>> graph.solve().marginals.round(2).tolist()
            [[0.5, 1.0], [0.25, 0.0]]
        """
        scores = as_scores(scores, "scores")
        dispatch.refuse_tracers(scores)
        if scores.ndim < self.batch_dims:
            raise ValueError(f"scores of shape {tuple(scores.shape)} lack the graph's {self.batch_dims} batch axes")
        variables = self.variable(tuple(scores.shape[self.batch_dims :]), mask)
        self._store.scores[-1] = scores
        return variables

    @eager
    def variable(self, shape: int | Sequence[int] = (), mask: Any = None) -> Variables:
        """Create an array of variables with scores of zero, such as the outputs of logic factors.

        They are penalised like all other variables.

        Args:
            shape: The shape of the array, without the batch axes. The default is a single variable.
            mask: Booleans that broadcast to the batch axes followed by `shape`, False for padding.

        Returns:
            The new `Variables`.

        Examples:
            >>> from sparsemap import FactorGraph, OrOut
            >>> graph = FactorGraph()
            >>> u, either = graph.variable_from([1.0, -1.0]), graph.variable()
            >>> gate = graph.add(OrOut([u, either]))
            >>> solution = graph.solve_map()
            >>> float(either.value)
            1.0
        """
        shape = tuple(shape) if isinstance(shape, (tuple, Sequence)) else (shape,)
        for size in shape:
            check_not_boolean(size, "shape")
        literals = self._store.add(shape, None if mask is None else as_setting(mask, "mask"))
        return Variables(self._store, literals, len(self._store.shapes) - 1)

    @eager
    def add(self, factor: AnyFactor) -> AnyFactor:
        """Add a factor to the graph.

        Args:
            factor: A factor that was built on this graph's variables.

        Returns:
            The same factor. Keep it to read its entry of `Solution.extra_marginals`, or to `update` its extra scores.

        Examples:
            >>> from sparsemap import FactorGraph, Pair
            >>> graph = FactorGraph()
            >>> u = graph.variable_from([0.5, 0.2])
            >>> both = graph.add(Pair(u[:1], u[1:], weights=0.4))
            >>> graph.solve().extra_marginals[both].round(2).tolist()
            [0.55]
        """
        if not isinstance(factor, Factor):
            raise TypeError(f"add() takes a sparsemap.Factor, not a {type(factor)}")
        if not self._owns(factor.scope):
            raise ValueError("add() takes a factor that was built on this graph's variables")
        self._factors.append(factor)
        return factor

    @eager
    def update(self, target: Variables | Factor, scores: Any, mask: Any = None) -> None:
        """Replace the scores of variables or the extra scores of a factor, to use the same graph again.

        The next solve uses the new scores. The size of the batch may change, if all the arrays that have batch axes
        agree on it by then.

        Args:
            target: A whole array of variables, as `variable_from` or `variable` returned it. Or a factor of this graph
                that has extra scores, such as the weights of a `Pair` or the transitions of a `Sequence`.
            scores: The new scores. For variables they have the batch axes, followed by the variables' shape.
            mask: A new mask for the variables, False for padding. None keeps the old mask. A factor takes no mask here.

        Examples:
            >>> from sparsemap import FactorGraph, Xor
            >>> graph = FactorGraph()
            >>> u = graph.variable_from([1.0, 0.5])
            >>> one = graph.add(Xor(u))
            >>> graph.update(u, [0.0, 0.2])
            >>> graph.solve().marginals.round(2).tolist()
            [0.4, 0.6]
        """
        if not self._owns(target.scope if isinstance(target, Factor) else target):
            raise ValueError("update() takes variables or a factor of this graph")
        scores = as_scores(scores, "scores")
        if isinstance(target, Factor):
            if mask is not None:
                raise ValueError("update() takes a mask only for variables; a factor keeps the padding that it has")
            target.replace_extra(scores)
            return
        if target.number is None:
            raise ValueError("update() takes the array that variable_from() or variable() returned, not a slice")
        if scores.ndim != self.batch_dims + target.ndim or scores.shape[self.batch_dims :] != target.shape:
            raise ValueError(
                f"scores need {self.batch_dims} batch axes and then the shape {target.shape}, not {tuple(scores.shape)}"
            )
        self._store.scores[target.number] = scores
        if mask is not None:
            self._store.masks[target.number] = as_setting(mask, "mask")

    @eager
    def solve(
        self, *, temperature: float = 1.0, method: str = "auto", tol: float | None = None, max_iter: int | None = None
    ) -> Solution:
        """Find the best marginals that all factors agree on, and set the `value` of all variables.

        Args:
            temperature: The weight of the penalty. A higher one gives denser marginals, and 0 is the same as
                `solve_map()`.
            method: `"auto"` or `"active-set"`, as in `Factor.solve`.
            tol: Stop sooner, at this error in units of the temperature, as in `Factor.solve`. None solves exactly.
            max_iter: The most steps in which the factors are brought to agree. A graph with one factor
                ignores it. Items that stop early have `Solution.converged` false, and a `ConvergenceWarning` is issued.

        Returns:
            A `Solution`. Its `marginals` are one array, or a tuple if the graph has several arrays of variables. Its
            `extra_marginals` are a dict keyed by factor.

        Raises:
            InfeasibleError: The factors conflict. The message names the item, and up to eight of the factors.
            ConvergenceError: The optimum cannot be found to 1e-6.

        Examples:
            >>> from sparsemap import FactorGraph, Imply, Xor
            >>> graph = FactorGraph()
            >>> u = graph.variable_from([1.0, 0.5, -1.0])
            >>> one = graph.add(Xor(u))
            >>> graph.solve().marginals.round(2).tolist()
            [0.75, 0.25, 0.0]
            >>> rule = graph.add(Imply(u[:2]))  # The first marginal may not exceed the second.
            >>> graph.solve().marginals.round(2).tolist()
            [0.5, 0.5, 0.0]
        """
        options = checked_options(temperature, method, tol, max_iter, 0.0)
        return self._solve(options if len(self._factors) > 1 or max_iter is None else options._replace(max_iter=None))

    @eager
    def solve_map(self, *, exact: bool = False, time_limit: float | None = None) -> Solution:
        """Maximise the score without a penalty, and set the `value` of all variables.

        By default this solves the LP relaxation, whose answer may be fractional. Where `Solution.integral` is true, the
        answer is the best 0/1 assignment, also called the MAP assignment.

        With `exact=True` it searches for the best 0/1 assignment, which is NP-hard in general. The answer is checked
        against your constraints in exact arithmetic, within the rounding that `Linear` describes. The HiGHS solver does
        the search if the graph has only logic, budget, linear, pair, matching, table and sequence factors. Other graphs
        use a slower branch and bound. Ctrl-C stops a search.

        Args:
            exact: Search for the best 0/1 assignment. All variables must lie in `[0, 1]`.
            time_limit: The seconds that the search may take, for the whole batch. It needs `exact=True`. An item that
                runs out of time gets the best assignment so far, with `Solution.converged` false and a
                `ConvergenceWarning`. Its `Solution.gap` is then the most that a better assignment could add to its
                value.

        Returns:
            A `Solution`, laid out as in `solve`. For the compact form of one factor, pass the `value` of its variables
            to its `to_compact`.

        Raises:
            InfeasibleError: The factors conflict, or with `exact=True`, no 0/1 assignment satisfies them all.
            ConvergenceError: Time ran out before any assignment was found, and rounding the relaxation does not give
                one. A search without a time limit also gives up, after 100,000 nodes.

        Examples:
            No two of three variables may be on together. The relaxation takes half of each.

            >>> from sparsemap import AtMostOne, FactorGraph
            >>> graph = FactorGraph()
            >>> u = graph.variable_from([1.0, 1.1, 1.2])
            >>> pairs = graph.add(AtMostOne([u[[0, 0, 1]], u[[1, 2, 2]]], dim=1))
            >>> graph.solve_map().marginals.round(2).tolist()
            [0.5, 0.5, 0.5]
            >>> graph.solve_map(exact=True).marginals.tolist()
            [0.0, 0.0, 1.0]
        """
        if time_limit is not None and not (exact and time_limit > 0):
            raise ValueError(f"time_limit needs exact=True and a positive number of seconds, not {time_limit!r}")
        return self._solve(LINEAR._replace(integral=True, time_limit=time_limit) if exact else LINEAR)

    @eager
    def loss(
        self,
        gold: Mapping[Variables, Any] | None = None,
        *,
        allowed: Mapping[Variables, Any] | None = None,
        margin: float | Mapping[Variables, Any] = 0.0,
        temperature: float = 1.0,
        reduction: str = "mean",
        method: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> Array:
        """Compute the LP-SparseMAP loss of the scores, given the annotated assignment, called *gold*.

        This is `Factor.loss` for a graph, with dicts keyed by variables. Together, `gold` and `allowed` must cover
        every variable. Full gold must satisfy every factor. For partial gold it is enough that some marginals satisfy
        every factor and agree with it.

        Args:
            gold: A dict from variables to their gold values, with -100 for an unknown entry. The values are 0/1 in the
                shape of the variables' `value`. If a factor, such as a tree, covers exactly those variables, they may
                be in its compact form instead. They may be fractional if the graph has a factor with real-valued parts,
                such as `Linear`.
            allowed: A dict from variables to booleans, False for the variables that gold cannot have on.
            margin: A cost that is added to the score of each variable that `gold` or `allowed` rules out. It is one
                number, or a dict from variables to numbers or arrays. Variables that the dict leaves out get no margin,
                and its keys cannot be negated.
            temperature: As in `solve`.
            reduction: `"mean"`, `"sum"` or `"none"`, over the items of the batch.
            method: As in `solve`.
            tol: As in `solve`.
            max_iter: The most iterations of the solver. Items that stop early cause a `ConvergenceWarning`.

        Returns:
            The loss, as a scalar, or with `reduction="none"` in the shape of the batch. With tensors it is
            differentiable.

        Raises:
            ValueError: Gold leaves out a variable, or is not valid. `is_valid` finds the items that are not.

        Examples:
            >>> from sparsemap import AtMostOne, FactorGraph, Xor
            >>> graph = FactorGraph()
            >>> u = graph.variable_from([[2.0, 1.0], [1.0, 1.0]])
            >>> rows, columns = graph.add(Xor(u, dim=1)), graph.add(AtMostOne(u, dim=0))
            >>> round(float(graph.loss({u: [[1, 0], [0, 1]]})), 3)  # The optimum is 2.125, and gold gets 2.
            0.125
            >>> round(float(graph.loss({u: [[0, 1], [-100, -100]]})), 3)  # The factors settle the second row.
            1.125
        """
        model, batch, arrays = self._prepare()
        pieces = self._annotation(model, gold, allowed)
        if isinstance(margin, Mapping) or is_array(margin):
            margins = self._entries(margin, "a margin that is not one number", "margins")
            if any((variables.literals < 0).any() for variables, _ in margins):
                raise ValueError("margin takes no negated variables: it is added to a variable that gold has off")
            pieces += [parts_piece(values, variables.literals, Role.MARGIN) for variables, values in margins]
            margin = 0.0
        options = checked_options(temperature, method, tol, max_iter, margin)
        return dispatch.loss(Task(model, batch, options, pieces), arrays, reduction)

    @eager
    def is_valid(
        self, gold: Mapping[Variables, Any] | None = None, *, allowed: Mapping[Variables, Any] | None = None
    ) -> Array:
        """Check for each item whether `loss` accepts its gold.

        Full gold must satisfy every factor. For partial gold it is enough that some marginals satisfy every factor and
        agree with it.

        Args:
            gold: A dict from variables to their gold values, as in `loss`.
            allowed: A dict from variables to booleans, as in `loss`.

        Returns:
            Booleans in the shape of the batch.

        Examples:
            >>> from sparsemap import AtMostOne, FactorGraph, Xor
            >>> graph = FactorGraph()
            >>> u = graph.variable_from([[2.0, 1.0], [1.0, 1.0]])
            >>> rows, columns = graph.add(Xor(u, dim=1)), graph.add(AtMostOne(u, dim=0))
            >>> bool(graph.is_valid({u: [[1, 0], [0, 1]]}))
            True
            >>> bool(graph.is_valid({u: [[1, 0], [1, 0]]}))  # The first column is used twice.
            False
        """
        model, batch, arrays = self._prepare()
        pieces = self._annotation(model, gold, allowed)
        return dispatch.decode(Task(model, batch, LINEAR, pieces, reader=find_valid), arrays)[0]

    @eager
    def nearest(self, gold: Mapping[Variables, Any]) -> dict[Variables, Array]:
        """Find the assignment that satisfies every factor and shares the most parts with gold.

        This is `Factor.nearest` for a graph. It takes a search, as `solve_map(exact=True)` does.

        Args:
            gold: A dict from variables to their gold values, as in `loss`. They need not be valid.

        Returns:
            A dict with the same keys. Each value is in the form in which gold gave it, 0/1 or compact.

        Examples:
            >>> from sparsemap import AtMostOne, FactorGraph, Xor
            >>> graph = FactorGraph()
            >>> u = graph.variable_from([[2.0, 1.0], [1.0, 1.0]])
            >>> rows, columns = graph.add(Xor(u, dim=1)), graph.add(AtMostOne(u, dim=0))
            >>> graph.nearest({u: [[1, 1], [1, 0]]})[u].astype(int).tolist()
            [[0, 1], [1, 0]]
        """
        model, batch, arrays = self._prepare()
        reader = partial(find_nearest, None if model.alone and model.factors[0].has_map else clamp)
        found = dispatch.decode(Task(model, batch, LINEAR, self._annotation(model, gold, None), reader=reader), arrays)
        first = next(array for array in arrays if array is not None)
        return {variables: like(first, values) for variables, values in zip(gold, found, strict=True)}

    @eager
    def to_networkx(self, names: Any = None, *, item: int | tuple[int, ...] | None = None) -> Any:
        """Export the variables and factors as a bipartite networkx graph.

        Args:
            names: A list with one entry for each array of variables. An entry is a name for the array, or labels in the
                array's shape. By default the arrays are called `u`, `v` and so on.
            item: The index of the item whose values to attach. Without it, a batch of several items gets no values.

        Returns:
            An undirected `networkx.Graph`. A variable is the node `("variable", array, *index)`, and has a `value` once
            the graph is solved. A factor is the node `("factor", number, index)`, where `index` counts the factors
            or pairs that one object stands for. Every node has a `label`, and every edge says whether its variable
            is `negated`.

        Examples:
            >>> from sparsemap import FactorGraph, Xor
            >>> graph = FactorGraph()
            >>> one = graph.add(Xor(graph.variable_from([1.0, 0.5])))
            >>> [label for _, label in graph.to_networkx(["choice"]).nodes(data="label")]
            ['choice[0]', 'choice[1]', 'Xor']
        """
        from sparsemap._networkx import factor_graph  # networkx is optional.

        return factor_graph(self._store, [factor.describe() for factor in self._factors], names, item)

    def __getstate__(self) -> stored.State:
        """The fields are the `store` of its variables, and the list of its `factors`."""
        fields = {"store": self._store, "factors": self._factors}
        return {**stored.other_attributes(self, ("_store", "_factors")), **stored.pack(fields)}

    def __setstate__(self, state: stored.State) -> None:
        fields = stored.unpack(self, _format1.upgrade_graph(self, state))
        if fields is not None:
            self._store, self._factors = fields["store"], fields["factors"]

    def __repr__(self) -> str:
        return f"FactorGraph({self._store.size} variables, {len(self._factors)} factors, batch_dims={self.batch_dims})"

    def _owns(self, variables: object) -> bool:
        return isinstance(variables, Variables) and variables.store is self._store

    def _prepare(self) -> tuple[Model, Shape, list[Array | None]]:
        """The model, the batch shape, and the arrays of scores and extra scores."""
        if not self._store.shapes:
            raise ValueError("the graph has no variables")
        return model_of(self._store, [factor.describe() for factor in self._factors])

    def _solve(self, options: Options) -> Solution:
        self._store.values = ()
        model, batch, arrays = self._prepare()
        task = Task(model, batch, options, clamp=clamp)
        outputs = dispatch.run(task, arrays)
        self._store.values = outputs.marginals[: model.layout.n_scores]
        free = None if self._factors else BitVector(np.empty(model.layout.size)).describe()
        return Solution(task, outputs, arrays, free)

    def _entries(self, given: Any, name: str, content: str) -> list[tuple[Variables, Any]]:
        if not isinstance(given, Mapping) or not all(map(self._owns, given)):
            raise ValueError(f"{name} must be a dict from this graph's variables to their {content}")
        return list(given.items())

    def _annotation(self, model: Model, gold: Any, allowed: Any) -> list[Piece]:
        pieces = []
        if gold is not None or allowed is None:
            pieces += [self._gold_for(model, *entry) for entry in self._entries(gold, "gold", "gold values")]
        if allowed is not None:
            masks = self._entries(allowed, "allowed", "boolean arrays")
            pieces += [parts_piece(mask, variables.literals, Role.ALLOWED) for variables, mask in masks]
        covered = np.zeros(self._store.size, bool)
        for piece in pieces:
            covered[positions_of(piece.literals)] = True
        if not covered.all():
            array, _ = model.layout.locate(int(covered.argmin()))
            raise ValueError(
                f"gold must cover every variable, but it lacks some of array {array}, whose shape is "
                f"{self._store.shapes[array]}; for unknown ones, give an array that holds -100"
            )
        return pieces

    def _gold_for(self, model: Model, variables: Variables, values: Any) -> Piece:
        """In the compact form of a factor over just these variables, if it is that, and otherwise as parts."""
        literals = variables.literals
        for factor in model.factors:
            form = factor.form
            if np.array_equal(factor.variables, literals) and form.recognises(values, self.batch_dims + literals.ndim):
                return gold_piece(values, form, factor.slices, literals)
        form = CompactForm(literals.shape, any(factor.form.valued for factor in model.factors))
        return gold_piece(values, form, (), literals)


def count_variables(graph: FactorGraph) -> int:
    return graph._store.size


TorchFactorGraph = FactorGraph
