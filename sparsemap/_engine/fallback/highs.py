"""Runs HiGHS, the solver for linear and integer programs, so that Ctrl-C stops it."""

from __future__ import annotations

import threading
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from sparsemap._base.arrays import Numbers

GRACE = 0.3  # An interrupt waits this many seconds for HiGHS, which then ends in the background.
PIVOTS_PER_DIMENSION = 2, 100  # The limits for each row and column, under tight tolerances and then under HiGHS's own.
UNBOUNDED = highspy.HighsModelStatus.kUnbounded, highspy.HighsModelStatus.kUnboundedOrInfeasible


def run_highs(
    costs: Numbers,
    bounds: tuple[Numbers, Numbers],
    matrix: Any,
    sides: tuple[Numbers, Numbers],
    integral: Numbers | None = None,
    **options: Any,
) -> Any:
    """Minimise the cost of bounded variables whose product with the matrix lies between the sides."""
    solver: Any = highspy.Highs()  # type: ignore[no-untyped-call]
    model, matrix = highspy.HighsLp(), sparse.csc_array(matrix)
    for name, value in {"output_flag": False, "threads": 1, **options}.items():
        solver.setOptionValue(name, value)
    model.num_row_, model.num_col_ = matrix.shape
    model.col_cost_, (model.col_lower_, model.col_upper_), (model.row_lower_, model.row_upper_) = costs, bounds, sides
    model.a_matrix_.start_, model.a_matrix_.index_, model.a_matrix_.value_ = matrix.indptr, matrix.indices, matrix.data
    if integral is not None:
        kinds = np.array([highspy.HighsVarType.kContinuous, highspy.HighsVarType.kInteger])
        model.integrality_ = list(kinds[integral.astype(int)])
    solver.passModel(model)
    solver.HandleUserInterrupt = True
    finished = threading.Event()

    def work() -> None:
        try:
            solver.run()
        finally:
            finished.set()

    # Python handles a signal only between its own instructions, so the caller's thread must stay out of HiGHS.
    threading.Thread(target=work).start()
    try:
        while not finished.wait(0.05):
            pass
    except BaseException:
        solver.cancelSolve()
        finished.wait(GRACE)
        raise
    return solver


def run_linear(
    costs: Numbers, bounds: tuple[Numbers, Numbers], matrix: Any, sides: tuple[Numbers, Numbers], **tolerances: float
) -> Any:
    """As `run_highs`, for a linear program. Where tight tolerances make HiGHS cycle, its own serve instead."""
    for pivots, options in zip(PIVOTS_PER_DIMENSION, (tolerances, {}), strict=True):
        limit = min(pivots * sum(matrix.shape), highspy.kHighsIInf)
        solver = run_highs(costs, bounds, matrix, sides, None, simplex_iteration_limit=limit, **options)
        if solver.getModelStatus() != highspy.HighsModelStatus.kIterationLimit:
            break
    return solver
