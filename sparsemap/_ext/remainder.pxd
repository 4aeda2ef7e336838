# The state of peeling: what is left of the marginals, and the constraints that it must keep to.

from sparsemap._ext.program cimport Program
from sparsemap._ext.projector cimport Scope
from sparsemap._ext.rows cimport Rows
from sparsemap._ext.workspace cimport Arena


# What stopped a structure: a limit, or for a part, 0 <= left or left <= mass.
cdef enum Kind:
    LIMIT
    EMPTY
    FULL


cdef struct Step:
    double probability
    double slack  # of the structure in that constraint
    Kind kind
    int index


cdef struct Limit:
    double room  # its slack in what is left
    double slack  # and in the last structure
    bint tight


# A part's entry in one limit.
cdef struct Link:
    Link* next
    int limit
    int sign


# Vectors are over the factor's parts, and start at index -1.
cdef struct Peeler:
    Program* program
    Scope* scope
    Arena* arena
    int size, width
    int* part_of  # each variable
    bint has_tops  # some part's upper bound does not follow from the limits
    double mass
    double* left
    double* on  # the last structure
    int* last  # the same, as a list
    double* taste  # breaks ties, at random because an order by the marginals runs into lazy rows; -inf if used up
    unsigned int seed
    bint likeliest  # start from the structure nearest to the marginals
    double* pull  # the sum of the tight constraints, which a structure obeys if it reaches `wanted`
    double wanted
    double* scores
    Rows limits  # <row, left> <= tag * mass
    Limit* states
    Link** columns  # of the limits, for each part
    int n_linked  # limits
    int n_imported  # of the program's rows
    Step* steps
    int* vertices
    Py_ssize_t count, room


cdef void set_tight(Peeler* self, Kind kind, int index, bint tight) noexcept nogil
cdef void switch_to(Peeler* self, const int* vertex) noexcept nogil
cdef void deduct(Peeler* self, double probability) noexcept nogil
cdef int import_rows(Peeler* self) except -1 nogil
cdef double* part_vector(Peeler* self) except NULL nogil
cdef int open_peeler(Peeler* self, Program* program) except -1 nogil
cdef void start_on_face(Peeler* self, double tie, const double* direction, double nudge) noexcept nogil
