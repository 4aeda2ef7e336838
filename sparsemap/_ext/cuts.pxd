from sparsemap._ext.program cimport Program
from sparsemap._ext.projector cimport Scope


# For arcs [dependent, head] that give each word one head in total: add a row for sets of words that less
# than 1 - slack of arc mass enters. When there is no such set, the marginals are a mixture of trees.
# Returns whether the arcs in use have a cycle.
cdef int add_violated_sets(Program* program, const Scope* scope, double slack) except -1 nogil
