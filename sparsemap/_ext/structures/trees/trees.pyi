from sparsemap._ext.model.structure import Structure

class TreeOracle(Structure):
    def __init__(self, projective: bool, single_root: bool, siblings: bool = False, labelled: bool = False) -> None: ...

class SpanOracle(Structure):
    def __init__(self, n_labels: int = 1, null_label: int = -1, with_words: bool = True) -> None: ...
