"""What all factors share: solving alone, joining a graph, and being stored."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from sparsemap import _format1
from sparsemap._backends import dispatch
from sparsemap._backends.dispatch import as_constant, as_parameter
from sparsemap._base import stored
from sparsemap._base.arrays import (
    Array,
    Numbers,
    Shape,
    as_scores,
    as_setting,
    check_not_boolean,
    check_shape,
    detached,
    expand,
    library,
    like,
    move_axis,
)
from sparsemap._base.eager import eager
from sparsemap._base.tables import cached_if_small
from sparsemap._engine.batch import Clamp
from sparsemap._engine.description import Description, Extra, OracleInputs
from sparsemap._engine.forms import CompactForm
from sparsemap._engine.gold import Piece, Role
from sparsemap._engine.layout import check_size
from sparsemap._engine.model import Model
from sparsemap._engine.options import LINEAR, checked_options
from sparsemap._engine.readers import find_nearest, find_valid, write_compact, write_parts
from sparsemap._engine.settings import Setting, SettingValues
from sparsemap._engine.solve import Reader, Task
from sparsemap._engine.structures import decode_best
from sparsemap.distribution import Distribution
from sparsemap.factors.arguments import gold_piece, is_array, model_of, parts_piece
from sparsemap.factors.k_best import k_best, k_best_sparsemax
from sparsemap.solution import Solution
from sparsemap.variables import Variables


class Factor:
    """The base class of all factors. A factor holds scores and a kind of structure.

    A *structure* is one discrete answer, such as a tree. It is made of *parts*, such as arcs, and each part has a
    score. A score of `-inf` forbids its part. Some factors also have *extra scores*, such as those of the transitions
    between tags.

    A structure can be written in two ways. As parts, it is an array in the shape of the scores, usually of 0 and 1. The
    *compact form* is the short way, such as one head for each word. Each factor describes its own compact form, and
    `to_parts` and `to_compact` convert between the two.

    A factor that is built on an array solves alone. The leading axes of the array, written `...` in shapes, are the
    batch, and each problem in the batch is an *item*. Results have the library, dtype and device of the scores, and
    lists count as NumPy arrays. The values of the scores are checked when the factor is solved, not when it is built.

    A factor that is built on the `Variables` of a `FactorGraph` is added to that graph, and you solve the graph. Of the
    methods here, only `to_parts` and `to_compact` then work.

    Do not build a `Factor` itself. For a new kind of structure, use `Custom`.

    Examples:
        >>> from sparsemap import Factor, Xor
        >>> factor = Xor([1.0, 0.5, -1.0])  # Exactly one of three variables is on.
        >>> isinstance(factor, Factor)
        True
        >>> factor.argmax().tolist()
        [1, 0, 0]
        >>> factor.solve().marginals.round(2).tolist()
        [0.75, 0.25, 0.0]
    """

    # A subclass's constructor checks its arguments and keeps them, by `_attach`, `_add_extra`, `_set` and the
    # attributes in `_options`. Its `describe` derives all else from those, so they are all that a pickle holds.
    _options: ClassVar[Mapping[str, str]] = {}  # For the stored name of each option, the attribute that holds it.
    _valued = False  # Whether its vertices hold other numbers than 0 and 1.
    _clamp: Clamp | None = None  # A factor with fractional vertices needs this to find 0/1 ones.

    scope: Variables | None = None  # In a graph, its variables, with shape (*slices, *item).
    _scores: Array = None  # Otherwise its scores, with shape (*batch, *item).
    _item: Shape  # The shape of one structure's parts.
    _batch: Shape  # In a graph only constructors have this, because the batch may change.
    _slices: Shape = ()
    _axis = -1  # The axis of the caller's scores that was moved to the end.
    _extras: tuple[Extra, ...] = ()
    _settings: dict[str, Setting]

    @eager
    def solve(
        self, *, temperature: float = 1.0, method: str = "auto", tol: float | None = None, max_iter: int | None = None
    ) -> Solution:
        """Find the sparse mixture of structures that is best for the scores.

        A *mixture* is a weighted average of structures. Its *marginals* `u` are each part's total weight, and its
        *extra marginals* `v` are the same for extra parts, such as transitions. Over all mixtures, this maximises::

            sum(scores * u) + sum(extra scores * v) - temperature / 2 * sum(u ** 2)

        The last term is the *penalty*. At a positive temperature it makes the marginals unique, and continuous in the
        scores. Unless the scores are nearly equal, most marginals are exactly zero.

        Args:
            temperature: The weight of the penalty. A higher one mixes more structures. At 0 the marginals are the best
                structure, and their gradient for the scores is zero.
            method: `"auto"` takes the fastest exact solver for this factor. `"active-set"` takes the general one, which
                adds one structure at a time to the mixture. Both give the same marginals.
            tol: Stop sooner, once the error is this small, in units of the temperature. Depending on the solver, the
                error bounds how far the objective is below its optimum, or how far the constraints are violated. None
                solves exactly. So does a non-projective `DepTree` on its own, where stopping saves little.
            max_iter: Stop after this many iterations. Items that have not converged by then have `Solution.converged`
                false, and a `ConvergenceWarning` is issued. Their marginals may violate the constraints.

        Returns:
            A `Solution`, with the marginals and the value of the objective.

        Raises:
            ValueError: A score outside the padding is NaN or `+inf`.
            InfeasibleError: No structure meets the constraints and avoids the forbidden parts.
            ConvergenceError: The optimum cannot be found to 1e-6.

        Examples:
            >>> from sparsemap import Xor
            >>> factor = Xor([1.0, 0.5, -1.0])
            >>> factor.solve().marginals.round(3).tolist()
            [0.75, 0.25, 0.0]
            >>> factor.solve(temperature=2.0).marginals.round(3).tolist()
            [0.625, 0.375, 0.0]
            >>> factor.solve(temperature=0.0).marginals.tolist()
            [1.0, 0.0, 0.0]
        """
        model, arrays = self._alone()
        task = Task(model, self._batch, checked_options(temperature, method, tol, max_iter, 0.0), clamp=self._clamp)
        return Solution(task, dispatch.run(task, arrays), arrays)

    @eager
    def argmax(self) -> Array:
        """Find the structure with the highest score, also called the MAP structure.

        Returns:
            The best structure of each item, in compact form, as 64-bit integers. It has no gradient.

        Examples:
            >>> from sparsemap import Matching
            >>> Matching([[1.0, 3.0], [2.0, 1.0]]).argmax().tolist()  # The column of each row.
            [1, 0]
        """
        model, arrays = self._alone()
        (factor,) = model.factors
        (choices,) = dispatch.decode(Task(model, self._batch, LINEAR, decoder=decode_best), arrays)
        return factor.to_caller(factor.form.compact(choices))

    @eager
    def topk(self, k: int) -> tuple[Array, Array]:
        """List the `k` structures with the highest scores, best first.

        This needs parts that are 0 or 1, and a compiled oracle. So it works for every factor except `Transport`,
        `Linear`, `Ranking`, a `Knapsack` without `integral`, and a `Custom` whose oracle is written in Python or
        returns real numbers.

        Args:
            k: How many structures to list for each item, at least 1.

        Returns:
            A pair of the structures and their scores. The structures are in compact form, with an axis of length `k`
            after the batch axes. For a factor with a `dim`, that axis of the scores comes last. The scores are
            `(..., k)`, and differentiable. If an item has fewer than `k` structures, the remaining ones hold -1 and
            score `-inf`.

        Examples:
            >>> from sparsemap import DepTree
            >>> trees, scores = DepTree([[0.0, 0.0, 1.0], [1.0, 1.0, 0.0]]).topk(3)
            >>> trees.tolist()  # Two words have only two trees.
            [[2, 0], [0, 1], [-1, -1]]
            >>> scores.tolist()
            [2.0, 1.0, -inf]
        """
        check_not_boolean(k, "k")
        model, arrays = self._alone()
        choices, scores = k_best(model, self._batch, arrays, k)
        form = model.factors[0].form
        structures = form.compact(choices.clip(form.blank))
        missing = (scores == -math.inf).reshape(tuple(scores.shape) + (1,) * (structures.ndim - scores.ndim))
        return library(scores).where(missing, -1, structures), scores

    @eager
    def topk_sparsemax(self, k: int, *, temperature: float = 1.0) -> Distribution:
        """Find a distribution over at most `k` structures, by sparsemax over the scores of the `k` best.

        Here the penalty is on the structures' probabilities, whereas `solve` has it on the marginals. The cost is that
        of `topk`, however flat the scores are. The result jumps where the `k`-th best structure and the next one swap
        places. If an item ends up with fewer than `k` structures, its result equals sparsemax over all its structures.

        This works for the same factors as `topk`.

        Args:
            k: The most structures that an item may have, at least 1.
            temperature: A positive number that divides the structures' scores. A higher one gives more even
                probabilities.

        Returns:
            A `Distribution` over the structures that have a positive probability, best first within each item.

        Examples:
            >>> from sparsemap import DepTree
            >>> tree = DepTree([[0.0, 0.0, 1.0], [1.0, 1.0, 0.0]])  # The tree [2, 0] scores 2, and [0, 1] scores 1.
            >>> few = tree.topk_sparsemax(2, temperature=2.0)
            >>> few.structures.tolist()
            [[2, 0], [0, 1]]
            >>> few.probabilities.round(2).tolist()
            [0.75, 0.25]
        """
        check_not_boolean(k, "k")
        if not 0 < temperature < math.inf:
            raise ValueError(f"temperature must be positive and finite, not {temperature}")
        model, arrays = self._alone()
        return k_best_sparsemax(model, self._batch, arrays, k, temperature)

    @eager
    def loss(
        self,
        gold: Any = None,
        *,
        allowed: Any = None,
        margin: Any = 0.0,
        temperature: float = 1.0,
        reduction: str = "mean",
        method: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> Array:
        """Compute the SparseMAP loss of the scores, given the annotated structure, called *gold*.

        The loss is the best value of the objective of `solve`, less the value that gold gets. It is a Fenchel-Young
        loss: convex in the scores, never negative, and zero once gold leads by enough. Its gradient is the marginals
        less gold's parts. At temperature 0 it is the perceptron's loss, or with a margin that of the structured SVM.

        **Partial gold.** Write -100 for any entry that is unknown, or rule out parts with `allowed`. The second term is
        then the best value among the mixtures that agree with what is known, and the gradient is the difference of the
        two solutions. Such a loss takes two solves, and is not convex. It is never negative, and is zero if nothing is
        known.

        **Real-valued parts.** The parts of `Transport`, `Linear`, `Ranking`, a `Knapsack` without `integral` and a
        `Custom` written in Python can hold other numbers than 0 and 1. Their gold may be any mixture, and
        `margin * (1 - gold)` is added to each part's score. Gold gets no gradient.

        Args:
            gold: The annotated structures in compact form, with -100 for an unknown entry, such as a head, a label, a
                tag, a column or a bit. Padding may hold anything.
            allowed: Booleans that broadcast to the scores, False for the parts that gold cannot have. Give `gold`,
                `allowed` or both.
            margin: A cost that is added to the score of each part that `gold` or `allowed` rules out. It is a number
                from 0 up, or an array that broadcasts to the scores, and gets no gradient. An entry of partial gold
                rules out only the parts that it describes. For example, a known head rules out that word's other arcs,
                but not an arc that would close a cycle with it.
            temperature: As in `solve`.
            reduction: `"mean"`, `"sum"` or `"none"`, over the items of the batch.
            method: As in `solve`.
            tol: As in `solve`. It saves the most time on flat scores, such as those at the start of training.
            max_iter: As in `solve`.

        Returns:
            The loss, as a scalar, or with `reduction="none"` as `(...)`. With tensors it is differentiable. For scores
            in half precision it is float32.

        Raises:
            ValueError: Gold is not a structure, or uses a forbidden part. `is_valid` finds such items, and `nearest`
                repairs them.
            InfeasibleError: No structure agrees with partial gold.

        Examples:
            >>> from sparsemap import Xor
            >>> factor = Xor([1.0, 0.5, -1.0])
            >>> round(float(factor.loss([1, 0, 0])), 4)
            0.0625
            >>> float(factor.loss([1, 0, 0], margin=1.0, temperature=0.0))  # With the margin, the second scores 1.5.
            0.5
            >>> float(factor.loss([-100, -100, 0])) < 1e-9  # The solution already has the third variable off.
            True

            The gradient is the marginals, `[0.75, 0.25, 0]`, less gold.

            >>> import torch
            >>> scores = torch.tensor([1.0, 0.5, -1.0], requires_grad=True)
            >>> Xor(scores).loss([1, 0, 0]).backward()
            >>> scores.grad.tolist()
            [-0.25, 0.25, 0.0]
        """
        model, arrays = self._alone()
        pieces = self._annotation(model.factors[0], gold, allowed)
        if is_array(margin):
            pieces.append(self._parts_piece(model.factors[0], margin, Role.MARGIN))
            margin = 0.0
        task = Task(model, self._batch, checked_options(temperature, method, tol, max_iter, margin), pieces)
        return dispatch.loss(task, arrays, reduction)

    @eager
    def is_valid(self, gold: Any = None, *, allowed: Any = None) -> Array:
        """Check for each item whether `loss` accepts its gold.

        Gold is valid if some structure agrees with it and has no part scored `-inf`.

        Args:
            gold: The annotated structures in compact form, with -100 for an unknown entry.
            allowed: Booleans that broadcast to the scores, False for the parts that gold cannot have. Give `gold`,
                `allowed` or both.

        Returns:
            Booleans of shape `(...)`.

        Examples:
            >>> import numpy as np
            >>> from sparsemap import DepTree
            >>> heads = [[2, 0, 2], [2, 1, 0], [2, -100, -100]]  # In the second, words 1 and 2 form a cycle.
            >>> DepTree(np.zeros((3, 3, 4))).is_valid(heads).tolist()
            [True, False, True]
        """
        model, arrays = self._alone()
        pieces = self._annotation(model.factors[0], gold, allowed)
        return dispatch.decode(Task(model, self._batch, LINEAR, pieces, reader=find_valid), arrays)[0]

    @eager
    def nearest(self, gold: Any) -> Array:
        """Find the valid structure that is closest to gold, for example to make a treebank's trees projective.

        The result shares as many parts with gold as it can. Among such structures, it has the fewest parts that gold
        rules out. Valid gold comes back unchanged, and unknown entries get any values that fit. The scores matter only
        where they are `-inf`.

        Args:
            gold: The annotated structures in compact form, with -100 for an unknown entry. They need not be valid.

        Returns:
            One valid structure for each item, in compact form.

        Examples:
            >>> import numpy as np
            >>> from sparsemap import DepTree
            >>> tree = DepTree(np.zeros((3, 4)), projective=True)
            >>> tree.nearest([3, 0, 2]).tolist()  # The arc from word 3 to word 1 crosses the root's arc.
            [2, 0, 2]
        """
        model, arrays = self._alone()
        (factor,), reader = model.factors, partial(find_nearest, self._clamp)
        task = Task(model, self._batch, LINEAR, self._annotation(factor, gold, None), reader=reader)
        return factor.to_caller(like(self._scores, dispatch.decode(task, arrays)[0]))

    @eager
    def to_parts(self, structures: Any) -> Array:
        """Convert structures from the compact form to parts.

        Args:
            structures: Structures in compact form. They need not be valid. They may have further axes before the batch
                axes, as the result of `Distribution.sample(n)` does.

        Returns:
            The parts, with the shape and dtype of the scores, after any further axes. Padding and unknown entries get
            0. In a graph, the result is laid out like the `value` of the factor's variables.

        Examples:
            >>> import numpy as np
            >>> from sparsemap import DepTree
            >>> DepTree(np.zeros((2, 3))).to_parts([2, 0]).tolist()
            [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
        """
        factor = self.describe()
        return self._convert(factor, gold_piece(structures, factor.form, factor.slices, factor.variables), write_parts)

    @eager
    def to_compact(self, parts: Any) -> Array:
        """Convert structures from parts to the compact form. This is the inverse of `to_parts`.

        Args:
            parts: An array in the shape of the scores. Marginals will do if they are all 0 or 1, such as a graph's
                `u.value` after `solve_map(exact=True)`.

        Returns:
            The structures in compact form.

        Raises:
            ValueError: An entry is fractional, but the factor's parts can only be 0 or 1.

        Examples:
            >>> import numpy as np
            >>> from sparsemap import DepTree
            >>> DepTree(np.zeros((2, 3))).to_compact([[0, 0, 1], [1, 0, 0]]).tolist()
            [2, 0]
        """
        factor = self.describe()
        piece = Piece(as_setting(parts, "parts"), CompactForm(self._item), factor.slices, factor.variables)
        return self._convert(factor, piece, partial(write_compact, factor.form))

    def describe(self) -> Description:
        """Internal: all that the engine, graphs and plots know of this factor. Subclasses call `_description`."""
        raise NotImplementedError

    def replace_extra(self, array: Array) -> None:
        """Internal: take new values for the main extra scores, as `FactorGraph.update` asks."""
        if not self._extras:
            raise ValueError(f"{type(self).__name__} has no scores of its own")
        self._extras = (*self._extras[:-1], self._extras[-1]._replace(array=array))

    def __repr__(self) -> str:
        if self.scope is None:
            scope = f"scores of shape {tuple(move_axis(self._scores, -1, self._axis).shape)}"
        else:
            scope = f"variables of shape {self.scope.shape}"
        flags = [f"{name}={value}" for name, value in vars(self).items() if name[0] != "_" and isinstance(value, bool)]
        given = dict.fromkeys(name.split()[-1] for name in self._settings)
        return f"{type(self).__name__}({', '.join([scope, *flags, *(f'{name}=...' for name in given)])})"

    def __getstate__(self) -> stored.State:
        """The fields are:

        - `scores`, or in a graph its `store` and the factor's `literals`; the others are None;
        - `rank`, the number of their last axes that hold one structure;
        - `axis`, the axis of the caller's scores that is now their last;
        - `extras`, with the name, array and shape of each `Extra`;
        - `settings`, with the fields of each `Setting` by its name;
        - `options`, with each of the class's `_options` by its name.
        """
        fields = {
            "scores": self._scores,
            "store": None if self.scope is None else self.scope.store,
            "literals": None if self.scope is None else self.scope.literals,
            "rank": len(self._item),
            "axis": self._axis,
            "extras": [tuple(extra) for extra in self._extras],
            "settings": {name: tuple(setting) for name, setting in self._settings.items()},
            "options": {name: getattr(self, attribute) for name, attribute in self._options.items()},
        }
        own = (
            "scope",
            "_scores",
            "_item",
            "_batch",
            "_slices",
            "_axis",
            "_extras",
            "_settings",
            *self._options.values(),
        )
        return {**stored.other_attributes(self, own), **stored.pack(fields)}

    def __setstate__(self, state: Any) -> None:
        fields = stored.unpack(self, _format1.upgrade_factor(state, self._options))
        if fields is None:
            return
        store = fields["store"]
        self._keep_scope(fields["scores"] if store is None else Variables(store, fields["literals"]), fields["rank"])
        self._axis = fields["axis"]
        self._extras = tuple(Extra(*extra) for extra in fields["extras"])
        self._settings = {name: Setting(*setting) for name, setting in fields["settings"].items()}
        for name, value in fields["options"].items():  # An option that is newer than the pickle keeps its default.
            setattr(self, self._options[name], value)

    # For constructors.

    def _attach(self, scope: Any, rank: int) -> Shape:
        """Keep the scores or variables, whose last `rank` axes are one structure, and return the shape of those."""
        if not isinstance(scope, Variables):
            scope = as_scores(scope, "scores")
            dispatch.refuse_tracers(scope)
        elif self._valued and (scope.literals < 0).any():
            raise ValueError(f"{type(self).__name__} takes no negated variables, since it is not limited to 0 and 1")
        if scope.ndim < rank:
            name = type(self).__name__
            raise ValueError(f"{name} needs scores with at least {rank} axes, not of shape {tuple(scope.shape)}")
        self._keep_scope(scope, rank)
        if self.scope is not None:
            self._batch = self.scope.store.batch
        check_size(math.prod(self._item))
        self._settings = {}
        return self._item

    def _keep_scope(self, scope: Any, rank: int) -> None:
        shape = tuple(scope.shape)
        self._item = shape[-rank:]
        if isinstance(scope, Variables):
            self.scope, self._slices = scope, shape[:-rank]
        else:
            self._scores, self._batch = scope, shape[:-rank]

    def _add_extra(self, name: str, array: Any, shape: Shape, *, optional: bool = False) -> None:
        """Keep extra scores that broadcast to (*batch, *slices, *shape). The oracle of `optional` ones takes None."""
        if array is None and not optional:
            raise ValueError(f"{name} must be real numbers, not None; pass 0 for no scores")
        if array is not None:
            array = as_scores(array, name)
            check_shape(array, self._batch + self._slices + shape, name)
        self._extras += (Extra(name, array, self._slices + shape),)

    def _set(
        self, name: str, value: Any, shape: Shape = (), *, batch_first: bool = True, parameter: bool = False
    ) -> None:
        """Keep a setting that broadcasts to (*batch, *slices, *shape), or with `batch_first`, to (*batch, *shape).

        A `parameter` keeps its gradient, and the description must list it.
        """
        if value is None:
            return
        batch, kind, given = self._batch, name.split()[-1], None
        convert = as_parameter if parameter else as_setting if kind in ("lengths", "mask") else as_constant
        array = convert(value, name)
        if kind not in ("mask", "costs", "matrix"):
            check_not_boolean(array, name)
        # The number of axes decides this, and never their sizes, which can be equal by chance.
        if batch_first and batch and self._slices and array.ndim == len(batch) + len(shape):
            shared = (1,) * len(batch) + self._slices + shape
            check_shape(
                array, batch + shape, f"{name} (read as one for each item; to vary it within one, use {shared})"
            )
            array, given = array[(*[slice(None)] * len(batch), *[None] * len(self._slices))], tuple(array.shape)
        check_shape(array, batch + self._slices + shape, name)
        self._settings[name] = Setting(array, len(self._slices) + len(shape), given)

    def _set_padding(self, lengths: Any, mask: Any, n: int) -> None:
        """Keep the settings that `SettingValues.real` reads."""
        self._set("lengths", lengths)
        self._set("mask", mask, (n,))

    # For `describe`.

    def _description(
        self,
        rule: str,
        oracle_inputs: Callable[[SettingValues], OracleInputs],
        form: CompactForm | None = None,
        literals: Numbers | None = None,
        **traits: Any,
    ) -> Description:
        """The arguments are fields of `Description`.

        By default a structure is written as its parts, and the oracle's columns are the item's last axis.
        """
        variables = self._variables()
        if literals is None:
            rows = math.prod(self._item[:-1])
            literals = variables.reshape(math.prod(self._slices), rows, self._item[-1])
        literals, form = np.ascontiguousarray(literals), form or CompactForm(self._item, self._valued)
        kept = self._slices, self._axis, self._settings, self._extras
        return Description(self, variables, *kept, literals, oracle_inputs, form, rule, **traits)

    def _variables(self) -> Numbers:
        """The literals, with shape (*slices, *item)."""
        return _positions(self._item) if self.scope is None else self.scope.literals

    def _by_slice(self) -> Numbers:
        """The literals, with one axis for all slices."""
        return self._variables().reshape(math.prod(self._slices), *self._item)

    def _extra_shape(self) -> Shape:
        """The shape of the main extra scores for one slice."""
        return self._extras[-1].shape[len(self._slices) :]

    # For gold.

    def _annotation(self, factor: Description, gold: Any, allowed: Any) -> list[Piece]:
        pieces = []
        if gold is not None:
            pieces.append(self._from_caller(factor, gold_piece(gold, factor.form, (), factor.variables)))
        if allowed is not None:
            pieces.append(self._parts_piece(factor, allowed, Role.ALLOWED))
        if not pieces:
            raise ValueError("pass gold, allowed or both")
        return pieces

    def _from_caller(self, factor: Description, piece: Piece) -> Piece:
        """With too few axes to move one, a piece fails the check of its shape."""
        if self._axis == -1 or piece.array.ndim < -self._axis:
            return piece
        return piece._replace(array=factor.from_caller(piece.array))

    def _parts_piece(self, factor: Description, value: Any, role: Role) -> Piece:
        piece = parts_piece(value, factor.variables, role)
        if self._axis == -1:
            return piece
        shape = tuple(factor.to_caller(self._scores).shape)
        check_shape(piece.array, shape, role.value)
        return piece._replace(array=factor.from_caller(expand(piece.array, shape)))

    def _convert(self, factor: Description, piece: Piece, reader: Reader) -> Array:
        """Run a reader that needs only the padding of this factor and of its variables."""
        if self.scope is None:
            model, batch, arrays = Model((factor,), (self._item,)), self._batch, self._alone()[1]
        else:
            model, batch, arrays = model_of(self.scope.store, [factor])
        piece = self._from_caller(factor, piece)
        given = tuple(piece.array.shape)
        flat = self.scope is not None and not self._slices and piece.form.shape == self._item[-1:] == self._item
        if flat and given[-1:] != self._item and math.prod(given[len(batch) :]) == self._item[0]:
            # A factor over a vector spans all its variables, whatever their shape.
            piece = piece._replace(array=piece.array.reshape(given[: len(batch)] + self._item))
        leading = tuple(piece.array.shape[: max(0, piece.array.ndim - piece.setting.rank - len(batch))])
        (result,) = dispatch.decode(Task(model, leading + batch, LINEAR, [piece], reader=reader), arrays)
        if tuple(piece.array.shape) != given and tuple(result.shape) == tuple(piece.array.shape):
            result = result.reshape(given)
        return factor.to_caller(like(next(array for array in arrays if array is not None), result))

    # For solving alone.

    def _alone(self) -> tuple[Model, list[Array | None]]:
        if self.scope is not None:
            raise ValueError("this factor is built on a graph's variables: add it to the graph, and solve that")
        return Model((self.describe(),), (self._item,)), [self._scores, *[extra.array for extra in self._extras]]

    def _best_marginals(self) -> Array:
        """`argmax` for factors whose best point is no list of parts."""
        return detached(self.solve(temperature=0.0).marginals)


@cached_if_small
def _positions(shape: Shape) -> Numbers:
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
