from sparsemap._ext.oracle import Oracle

class Structure(Oracle):
    has_map: bool
