"""Jacobian products from saved faces. The Jacobian is symmetric, so this is both the vjp and the jvp."""


# A vector over an item's scores and then its extra scores. A missing half reads as zeros.
cdef struct Halves:
    Numbers scores
    Numbers extra
    int size


# Given a struct as an argument, Cython's own constructor emits a converter to Python, which GCC reports as unused.
cdef inline Halves halves_of(Numbers scores, Numbers extra, int size) noexcept nogil:
    cdef Halves vector
    vector.scores, vector.extra, vector.size = scores, extra, size
    return vector


cdef inline double get(const Halves* vector, int position) noexcept nogil:
    cdef Numbers half = vector.scores if position < vector.size else vector.extra
    if position < 0 or half.data == NULL:
        return 0
    return read(half, position if position < vector.size else position - vector.size)


cdef inline void put(const Halves* vector, int position, double value) noexcept nogil:
    if position >= vector.size:
        write(vector.extra, position - vector.size, value)
    elif position >= 0:
        write(vector.scores, position, value)


cdef void read_on_face(const Face* face, const Halves* source, double* x) noexcept nogil:
    cdef int i
    for i in range(face.size):
        x[i] = get(source, face.positions[i])
    for i in range(face.lifts.count):
        if source.extra.data != NULL or face.lifts.tags[i] < source.size:
            add_row_to(&face.lifts, i, get(source, face.lifts.tags[i]), x)


cdef int refine_cells(const Face* face, const Halves* source, double* x, Arena* arena) except -1 nogil:
    """Project what x leaves of the source once more. Without extra parts, that squares the error of a hull's factor."""
    cdef double* rest = face_vector(face, arena)
    cdef Py_ssize_t i
    read_on_face(face, source, rest)
    for i in range(face.size):
        rest[i] -= x[i] / face.softness[i]
    apply_cells(face, rest, doubles(arena, largest_hull(face)))
    for i in range(face.size):
        x[i] += rest[i]
    return 0


cdef class BackwardJob(Job):
    """`parameters` is None, or a float64 row for each item, and `slopes` then gets the product's entries for those."""

    cdef View faces, report, scores, extra, scores_out, extra_out, parameters, slopes
    cdef readonly bint stopped

    def __init__(self, count, faces, report, inputs, outputs, parameters=None, slopes=None):
        self.parameters, self.slopes = rows_of(parameters, count), rows_of(slopes, count)
        self.faces, self.report = view_of(faces), rows_of(report, count)
        self.scores, self.extra = rows_of(inputs[0], count), rows_of(inputs[1], count)
        self.scores_out, self.extra_out = rows_of(outputs[0], count), rows_of(outputs[1], count)

    cdef int multiply(self, const Face* face, Workspace* space, Py_ssize_t item, double* x) except -1 nogil:
        """For a face with dependences. Returns 0 if the accuracy was not reached."""
        cdef double* changes = doubles(&space.item, face.n_dependences)
        cdef const double* parameters = <double*>self.parameters.at(item, 0)
        cdef double* slopes = <double*>self.slopes.at(item, 0)
        cdef int k, parameter
        for k in range(face.n_dependences):
            parameter = face.dependences[k].parameter
            changes[k] = parameters[parameter] if parameters != NULL and parameter >= 0 else 0
        if not multiply_with_parameters(face, space, x, changes):
            return 0
        for k in range(face.n_dependences):
            if slopes != NULL and face.dependences[k].parameter >= 0:
                slopes[face.dependences[k].parameter] += changes[k]
        return 1

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        cdef Py_ssize_t i, start = <Py_ssize_t>(<double*>self.report.at(item, 0))[0]
        cdef int size = self.scores_out.length
        cdef Halves source = halves_of(self.scores.numbers(item), self.extra.numbers(item), size)
        cdef Halves target = halves_of(self.scores_out.numbers(item), self.extra_out.numbers(item), size)
        cdef Face face
        cdef double* x
        self.scores_out.zero(item)
        self.extra_out.zero(item)
        self.slopes.zero(item)
        spend(&worker.space, 2.0 * size)
        if start < 0:
            return 0
        unpack(&face, &worker.space.item, <double*>self.faces.data + start)
        spend(&worker.space, 10.0 * face.size + 100.0 * face.matrix.count + <double>largest_hull(&face) ** 2)
        x = face_vector(&face, &worker.space.item)
        read_on_face(&face, &source, x)
        if face.n_dependences or face.temperature == 0:
            if not self.multiply(&face, &worker.space, item, x):
                self.stopped = True
        else:
            apply_cells(&face, x, doubles(&worker.space.item, largest_hull(&face)))
            if self.extra_out.length == 0 and largest_hull(&face) > tolerances.REFINED_HULL:
                refine_cells(&face, &source, x, &worker.space.item)
            if not apply_circulation(&face, &worker.space, x) or enforce_rows(&face, &worker.space, x) == INFINITY:
                self.stopped = True
            for i in range(face.size):
                x[i] = (get(&source, face.positions[i]) - x[i] if face.spanned else x[i]) / face.temperature
        for i in range(face.size):
            put(&target, face.positions[i], x[i])
        for i in range(face.lifts.count):
            put(&target, face.lifts.tags[i], get(&target, face.lifts.tags[i]) + row_dot(&face.lifts, i, x))
        return 0
