from sparsemap._ext.oracle import Oracle

class SequenceOracle(Oracle):
    def __init__(self, shared: bool) -> None: ...
