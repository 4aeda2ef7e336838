# The active set's operations on real-valued vertices, which are dense. The candidate follows the active vertices.
#
# Scores and overlaps are those of (vertex - origin) / scale. That problem has the same solution, and lets the
# solver's tolerances hold whatever the size and the offset of the vertices.

from sparsemap._ext.face cimport Face, Hull
from sparsemap._ext.vertices cimport ActiveSet


cdef int grow_values(ActiveSet* self) except -1 nogil
cdef void remove_values(ActiveSet* self, int j, size_t moved) noexcept nogil

# Make the oracle's last answer the candidate.
cdef void keep_values(ActiveSet* self) noexcept nogil
cdef void score_values(ActiveSet* self, int j) noexcept nogil

# <weights * marginals, vertex j>
cdef double penalty_of_values(const ActiveSet* self, int j) noexcept nogil

# Add the candidate's overlap with each vertex to `target`, and return its squared norm.
cdef double overlap_values(ActiveSet* self) noexcept nogil

cdef void mix_values(ActiveSet* self) noexcept nogil
cdef void mix_extra_values(const ActiveSet* self, double sign) noexcept nogil

# Raises if the candidate is clearly worse than an active vertex.
cdef int check_maximal(const ActiveSet* self) except -1 nogil

# Give the face the parts that some vertex has, and `hull` the vertices over those.
cdef int add_values_to_face(
    const ActiveSet* self, Face* face, Hull* hull, const int* positions, int* slots, bint with_extra
) except -1 nogil
