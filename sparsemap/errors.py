"""The errors and the warning that the library raises."""


class InfeasibleError(ValueError):
    """No structure satisfies the constraints without using a part scored ``-inf``."""


class ConvergenceError(RuntimeError):
    """The optimum cannot be found to 1e-6. The message says why."""


class ConvergenceWarning(UserWarning):
    """The solver stopped at the caller's ``max_iter`` or ``time_limit``, so the result is approximate."""
