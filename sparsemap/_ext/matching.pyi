from sparsemap._ext.oracle import Oracle

class MatchingOracle(Oracle):
    def __init__(self, partial: bool) -> None: ...
