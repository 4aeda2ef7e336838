"""Differentiates the probabilities of a list that was made by splitting. decomposition.pyx describes its face."""


# The change in the probabilities for the change x in the marginals. x has room for those too.
cdef void weigh_split(const Face* face, double* x, double* changes) noexcept nogil:
    cdef double* own = x + face.size
    cdef int j
    own[0] = 0
    for j in range(1, face.matrix.count):
        own[j] = row_dot(&face.matrix, j, x)
        own[face.matrix.tags[j]] -= own[j]
    memcpy(changes, own, face.matrix.count * sizeof(double))


# The transpose, added to x.
cdef void pull_back_split(const Face* face, const double* grads, double* x) noexcept nogil:
    cdef double* own = <double*>memcpy(x + face.size, grads, face.matrix.count * sizeof(double))
    cdef int j
    for j in range(face.matrix.count - 1, 0, -1):
        add_row_to(&face.matrix, j, own[j] - own[face.matrix.tags[j]], x)
