from sparsemap._ext.oracle import Oracle

class TreeOracle(Oracle):
    def __init__(self, projective: bool, single_root: bool) -> None: ...
