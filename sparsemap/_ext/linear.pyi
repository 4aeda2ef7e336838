from sparsemap._base.arrays import Numbers
from sparsemap._ext.oracle import Oracle

class KnapsackOracle(Oracle):
    def __init__(self, rounding: tuple[float, float]) -> None: ...

class LinearOracle(Oracle):
    def __init__(
        self, starts: Numbers, columns: Numbers, coefficients: Numbers, rounding: tuple[float, float]
    ) -> None: ...
