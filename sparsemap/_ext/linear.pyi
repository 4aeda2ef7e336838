from sparsemap._arrays import Numbers
from sparsemap._ext.oracle import Oracle

class KnapsackOracle(Oracle): ...

class LinearOracle(Oracle):
    def __init__(self, starts: Numbers, columns: Numbers, coefficients: Numbers) -> None: ...
