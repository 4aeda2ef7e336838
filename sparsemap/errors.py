"""The errors and the warning that the library raises."""


class InfeasibleError(ValueError):
    """No structure meets the constraints.

    There are three causes: every structure uses a part that is scored `-inf`, no structure agrees with partial gold, or
    the constraints conflict. The message names the first item of the batch that failed. For a graph it also names the
    factors that conflict, numbered from 0 in the order in which they were added. If one of them stands for several
    constraints, such as one for each row, the message calls those its *slices* and gives their indices.

    This is a subclass of `ValueError`.

    Examples:
        >>> from sparsemap import Budget, InfeasibleError
        >>> try:
        ...     Budget([1.0, 2.0], budget=3, exact=True).solve()
        ... except InfeasibleError:
        ...     print("two variables cannot meet a budget of three")
        two variables cannot meet a budget of three
    """


class ConvergenceError(RuntimeError):
    """The optimum cannot be found to an accuracy of 1e-6.

    The library raises this error instead of returning an inaccurate answer. The message gives the cause, and these are
    the usual ones:

    - Huge scores nearly tie, so their rounding decides the answer. Use smaller scores, or a higher temperature.
    - Linear constraints are nearly dependent. Rescale the variables, or drop rows that repeat others.
    - The solution mixes too many structures. Use a lower temperature, or a larger `tol`.
    - The search of `FactorGraph.solve_map` gave up. Give it a `time_limit`, or a longer one.

    This is a subclass of `RuntimeError`.

    Examples:
        >>> import numpy as np
        >>> from sparsemap import ConvergenceError, Linear
        >>> matrix = np.array([[1, 1, 1, 1], [1, 1 + 1e-11, 1, 1]])  # The two equations are almost the same.
        >>> sides = matrix @ [0.4, 0.3, 0.2, 0.1]
        >>> try:
        ...     Linear([0.3, 0.6, 0.2, 0.1], matrix, lower=sides, upper=sides).solve()
        ... except ConvergenceError as error:
        ...     print("nearly dependent" in str(error))
        True
    """


class ConvergenceWarning(UserWarning):
    """The solver stopped at the `max_iter` or `time_limit` that you set, so the result is approximate.

    `Solution.converged` is false for the items that stopped early. This is a subclass of `UserWarning`.

    Examples:
        >>> import warnings
        >>> from sparsemap import ConvergenceWarning, Xor
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("ignore", ConvergenceWarning)
        ...     solution = Xor([1.0, 0.9, 0.8]).solve(method="active-set", max_iter=1)
        >>> bool(solution.converged)
        False
    """
