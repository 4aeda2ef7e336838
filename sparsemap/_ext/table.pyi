from sparsemap._base.arrays import Numbers
from sparsemap._ext.oracle import Oracle

class TableOracle(Oracle):
    def __init__(self, sizes: Numbers) -> None: ...
