"""The errors and the warning that the library raises."""


class InfeasibleError(ValueError):
    """No structure satisfies the constraints without using a part scored ``-inf``."""


class ConvergenceError(RuntimeError):
    """The solver could not reach the optimum."""


class ConvergenceWarning(UserWarning):
    """The solver stopped at the caller's ``max_iter``, so the result is approximate."""
