# Where an entry of a bounded mapping lies. All entries of a row that has no solution get a negative state.
cpdef enum:
    HIDDEN = 0
    FREE = 1
    AT_LOWER = 2
    AT_UPPER = 3
    DISORDERED = -1
    INFEASIBLE = -2
