"""Turns the core's verdict on an item into an error that names the cause."""

from __future__ import annotations

from collections import defaultdict
from itertools import groupby
from operator import itemgetter

import numpy as np

from sparsemap._base.arrays import Numbers, Shape, item_name, positions_of
from sparsemap._engine.forms import INVALID, RowChoices, as_codes
from sparsemap._engine.layout import Halves
from sparsemap._engine.model import Model
from sparsemap._ext.driver.driver import Column, Status
from sparsemap._ext.model.problem import Problem
from sparsemap.errors import ConvergenceError, InfeasibleError

MAX_NAMED = 6
GOLD_HINT = ". A factor's or graph's is_valid() finds such items, and its nearest() repairs them"


def explain(
    model: Model,
    problem: Problem,
    inputs: Halves,
    gold: Numbers | None,
    report: Numbers,
    culprits: dict[int, list[int]],
) -> Exception:
    item, statuses = min(culprits), report[..., Column.STATUS]
    status, where, blamed = statuses.flat[item], item_name(item, statuses.shape), sorted(culprits[item])
    if status == Status.bad_score and gold is not None and not np.isfinite(gold[item, blamed[0] : blamed[0] + 1]).all():
        return ValueError(
            f"{where}gold must be finite, but is {gold[item, blamed[0]]} for {score_name(model, blamed[0])}"
        )
    if status == Status.bad_score:
        scores = np.concatenate([half.reshape(statuses.size, -1)[item] for half in inputs if half is not None])
        value = scores[blamed[0]]
        limit = "must be finite or -inf" if not np.isfinite(value) else "over the temperature may be at most 1e150"
        return ValueError(f"{where}{score_name(model, blamed[0])} is {value}, but scores {limit}")
    if status == Status.infeasible:
        assert inputs[0] is not None
        allowed = inputs[0].reshape(statuses.size, -1)[item] > -np.inf
        if len(blamed) == 1 and (own := problem.explain_infeasible(item, blamed[0], allowed)):
            return type(own)(f"{where}{own}")
        if len(blamed) == 1 and (cause := empty_row(model, problem, item, blamed[0], allowed)):
            return InfeasibleError(f"{where}{factor_name(model, blamed[0])} is infeasible: {cause}")
        return InfeasibleError(where + _conflict(model, blamed))
    if status == Status.unbounded:
        return ValueError(
            f"{where}the problem is unbounded: at temperature 0 the score can grow without limit, along variables "
            "that have an infinite bound; add bounds or constraints, or use a positive temperature"
        )
    if status == Status.ill_conditioned:
        return ConvergenceError(
            f"{where}the constraints that bind are so nearly dependent, or their coefficients differ so much in size, "
            "that the marginals cannot be found to 1e-6; rescale the variables, or drop rows that repeat others"
        )
    if status == Status.stopped:
        iterations, gap = report.reshape(statuses.size, -1)[item, [Column.ITERATIONS, Column.GAP]]
        if problem.has_oracle:
            return ConvergenceError(
                f"{where}the active set reached its limit after {iterations:.0f} iterations, with a duality gap of "
                f"{gap:.3g}; the solution mixes too many structures, so use a lower temperature or a larger tol"
            )
        return ConvergenceError(f"{where}neither Newton's method nor a general solver could make the factors agree")
    assert gold is not None
    if status == Status.forbidden_gold:
        return ValueError(
            f"{where}gold uses a part that is forbidden: {score_name(model, blamed[0])} is -inf{GOLD_HINT}"
        )
    blamed = _with_bad_choice(model, problem, item, gold[item]) or blamed
    if not blamed and gold.dtype.kind == "f":
        return ValueError(f"{where}gold must lie in [0, 1], or be -100, where no factor has other bounds{GOLD_HINT}")
    if not blamed:
        return ValueError(f"{where}gold must hold only 0, 1 and -100{GOLD_HINT}")
    factor, rows = model.factors[model.factor_at(blamed[0])[0]], problem.literals_of(item, blamed[0])
    literals = np.array(list(rows.values()))
    # Padding has a literal past every position, and reads as off.
    padded = np.concatenate([as_codes(gold[item]), [1]], axis=None)
    codes = padded.take(positions_of(literals), mode="clip") ^ (literals < 0)
    fault = factor.form.fault(codes, list(rows), factor.rule)
    return ValueError(f"{where}gold is not valid for {factor_name(model, blamed[0])}: {fault}{GOLD_HINT}")


def refuse_margin(model: Model, batch: Shape, margins: Numbers, bad: Numbers) -> Exception:
    item, position = divmod(int(bad.argmax()), bad.shape[1])
    found = f"{margins[item, position]} for {score_name(model, position)}"
    return ValueError(f"{item_name(item, batch)}margin must be finite and not negative, not {found}")


def empty_row(model: Model, problem: Problem, item: int, number: int, allowed: Numbers) -> str:
    """Names the first row of that factor that needs a part and has none among the item's `allowed` ones, if any."""
    rows = problem.empty_rows(item, number, allowed)
    return model.factors[model.factor_at(number)[0]].form.empty_row(rows[0]) if rows else ""


def _with_bad_choice(model: Model, problem: Problem, item: int, gold: Numbers) -> list[int]:
    """A row's choice that is out of range is the fault of its own factor, whichever factor met it first."""
    spoiled = np.flatnonzero((gold == INVALID) & (gold.dtype == np.int8))  # In real-valued gold, it is a number.
    for number, factor in enumerate(each for each in model.factors for _ in each.literals):
        if isinstance(factor.form, RowChoices):
            literals = np.array(list(problem.literals_of(item, number).values()), np.int64)
            if np.isin(positions_of(literals), spoiled).any():
                return [number]
    return []


def _conflict(model: Model, blamed: list[int]) -> str:
    if len(blamed) == 1:
        rule = model.factors[model.factor_at(blamed[0])[0]].rule
        name = factor_name(model, blamed[0])
        return f"{name} is infeasible: the parts that are neither padding nor -inf cannot meet its rule, that {rule}"
    return f"the graph is infeasible; these factors conflict: {factor_names(model, blamed)}"


def factor_name(model: Model, number: int) -> str:
    return factor_names(model, [number])


def factor_names(model: Model, numbers: list[int]) -> str:
    """Long lists are cut within each factor and each class, so that many of one kind cannot hide another."""
    if not model.in_graph:
        return model.factors[0].name
    starts = np.cumsum([0, *(len(factor.literals) for factor in model.factors)])
    owners, by_class = np.searchsorted(starts, numbers, side="right") - 1, defaultdict(list)
    for index, owned in groupby(sorted(zip(owners.tolist(), numbers, strict=True)), key=itemgetter(0)):
        factor, detail = model.factors[index], ""
        if factor.slices:
            places = np.transpose(np.unravel_index([number - starts[index] for _, number in owned], factor.slices))
            names = [str(tuple(place) if len(place) > 1 else place[0]) for place in places.tolist()]
            detail = f", slice{'s' * (len(names) > 1)} {_first_few(names, 'more')}"
        by_class[factor.name].append(f"{factor.name} (factor {index}{detail})")
    return ", ".join(_first_few(names, f"more {kind} factors") for kind, names in by_class.items())


def _first_few(names: list[str], rest: str) -> str:
    return ", ".join(names[:MAX_NAMED]) + (f" and {len(names) - MAX_NAMED} {rest}" if len(names) > MAX_NAMED else "")


def score_name(model: Model, position: int) -> str:
    layout = model.layout
    names = ["scores"] if layout.n_scores == 1 else [f"variable {i}'s scores" for i in range(layout.n_scores)]
    names += [extra.name for factor in model.factors for extra in factor.extras]
    which, flat = layout.locate(position)
    return f"{names[which]}{[int(i) for i in np.unravel_index(flat, layout.shapes[which])]}"
