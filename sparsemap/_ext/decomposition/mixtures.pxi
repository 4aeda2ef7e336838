"""Reads the structures out of saved faces, and differentiates their probabilities.

A face serves if it is one hull and nothing else, or was peeled or split.
`starts` holds, for each item, where its face begins, or -1.
"""


MAX_STRUCTURES = MAX_VERTICES  # of a mixture that the active set finds

ctypedef fused Real:
    float
    double


cdef class FaceJob(Job):
    cdef View faces, starts

    def __init__(self, faces, starts):
        self.faces, self.starts = view_of(faces), rows_of(starts, 1)

    cdef int visit(self, Worker worker, Py_ssize_t item, const Face* face) except -1 nogil:
        return 0

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        cdef long long start = (<long long*>self.starts.data)[item]
        cdef Face face
        if start < 0:
            return 0
        unpack(&face, &worker.space.item, <double*>self.faces.data + start)
        return self.visit(worker, item, &face)


cdef class MeasureJob(FaceJob):
    """On one thread, writes a row of `sizes`: the number of structures if the face serves, whether the active set
    found it, and otherwise a lower bound on its dimension. `offsets` gets where each item's structures start.
    """

    cdef View sizes, offsets
    cdef readonly Py_ssize_t total  # of the structures; an item without any gets the empty one
    cdef readonly bint complete  # every face serves

    def __init__(self, faces, starts, sizes, offsets):
        FaceJob.__init__(self, faces, starts)
        self.sizes, self.offsets, self.complete = rows_of(sizes, len(starts)), rows_of(offsets, 1), True

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        cdef long long* sizes = <long long*>self.sizes.at(item, 0)
        self.sizes.zero(item)
        FaceJob.process(self, worker, item)
        (<long long*>self.offsets.data)[item] = self.total
        self.total, self.complete = self.total + max(sizes[0], 1), self.complete and sizes[0] > 0
        return 0

    cdef int visit(self, Worker worker, Py_ssize_t item, const Face* face) except -1 nogil:
        cdef long long* sizes = <long long*>self.sizes.at(item, 0)
        cdef bint is_hull = face.cells.kind == HULL and face.matrix.count == 0
        if face.n_cells == 1 and (is_hull or face.cells.kind in (PEELED, SPLIT)):
            sizes[0] = face.cells.hull.factor.size
        sizes[1] = face.spanned or face.cells.kind == HULL
        sizes[2] = 0 if sizes[1] else least_dimension(face)
        return 0


cdef vectorised keep_used(const Real* scores, const Real* marginals, Py_ssize_t n, Real* kept) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        kept[i] = scores[i] if marginals[i] > 0 else -INFINITY


cdef vectorised count_apart(const Real* a, const Real* b, Py_ssize_t n, Real share, Py_ssize_t* count) noexcept nogil:
    cdef Py_ssize_t i
    cdef int apart = 0
    for i in range(n):
        apart += not max(a[i] - b[i], b[i] - a[i]) <= share * (1 + max(a[i], -a[i]))
    count[0] = apart


def first_difference(first, second, Py_ssize_t count, items, double share):
    """The first of these items with two numbers further apart than that share of 1 + their size, or -1."""
    cdef View a = rows_of(first, count), b = rows_of(second, count)
    cdef Py_ssize_t item, apart
    for item in items:
        if a.buffer.itemsize == sizeof(float):
            count_apart(<float*>a.at(item, 0), <float*>b.at(item, 0), a.length, <float>share, &apart)
        else:
            count_apart(<double*>a.at(item, 0), <double*>b.at(item, 0), a.length, share, &apart)
        if apart:
            return item
    return -1


cdef class RestrictJob(FaceJob):
    """Copies the scores whose marginals are positive or can move, and forbids the rest. All have one precision."""

    cdef View scores, marginals, kept

    def __init__(self, faces, starts, scores, marginals, kept):
        FaceJob.__init__(self, faces, starts)
        self.scores, self.marginals = rows_of(scores, len(starts)), rows_of(marginals, len(starts))
        self.kept = rows_of(kept, len(starts))

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        cdef char* scores = self.scores.at(item, 0)
        cdef char* marginals = self.marginals.at(item, 0)
        if self.kept.buffer.itemsize == sizeof(float):
            keep_used(<float*>scores, <float*>marginals, self.kept.length, <float*>self.kept.at(item, 0))
        else:
            keep_used(<double*>scores, <double*>marginals, self.kept.length, <double*>self.kept.at(item, 0))
        return FaceJob.process(self, worker, item)

    cdef int visit(self, Worker worker, Py_ssize_t item, const Face* face) except -1 nogil:
        cdef int i, position
        cdef int count = face.matrix.size if face.spanned else face.size
        for i in range(count):
            position = face.positions[face.matrix.entries[i].index if face.spanned else i]
            if 0 <= position < self.kept.length:
                write(self.kept.numbers(item), position, read(self.scores.numbers(item), position))
        return 0


cdef class ReadJob(FaceJob):
    """From row offsets[item] on, writes each structure's probability, its item, and its choices as ArgmaxJob does.

    Real-valued structures are written as doubles. `places` maps each of the item's positions to the factor's own.
    """

    cdef View offsets, probabilities, items, structures, places, labels

    def __init__(self, faces, starts, offsets, probabilities, items, structures, places, labels):
        FaceJob.__init__(self, faces, starts)
        self.offsets, self.probabilities = rows_of(offsets, 1), rows_of(probabilities, 1)
        self.items, self.structures = rows_of(items, 1), rows_of(structures, len(probabilities))
        self.places, self.labels = rows_of(places, 1), rows_of(labels, 1)

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        cdef Py_ssize_t first = (<long long*>self.offsets.data)[item]
        (<double*>self.probabilities.data)[first], (<long long*>self.items.data)[first] = 1, item
        return FaceJob.process(self, worker, item)

    cdef int visit(self, Worker worker, Py_ssize_t item, const Face* face) except -1 nogil:
        cdef const Hull* hull = &face.cells.hull
        cdef const int* labels = <int*>self.labels.data
        cdef Py_ssize_t i, j, place, first = (<long long*>self.offsets.data)[item]
        cdef int cols = self.places.length // self.structures.length
        cdef int* rows = <int*>doubles(&worker.space.item, face.size + 1) + 1
        cdef int* choices = rows + face.size
        cdef char* structure
        (rows - 1)[0] = -1
        for i in range(face.size):
            rows[i] = -1
            if 0 <= face.positions[i] < self.places.length:
                place = (<int*>self.places.data)[face.positions[i]]
                rows[i], choices[i] = place // cols, 1 if labels == NULL else labels[place]
        for j in range(hull.factor.size):
            (<double*>self.probabilities.data)[first + j], structure = hull.mixture[j], self.structures.at(first + j, 0)
            (<long long*>self.items.data)[first + j] = item
            for i in hull.vertices[j * hull.width:(j + 1) * hull.width]:
                if rows[i] >= 0:
                    (<long long*>structure)[rows[i]] = choices[i]
            for i in range(hull.length):
                if rows[i] >= 0:
                    (<double*>structure)[rows[i]] = hull.values[j * hull.length + i]
        return spend(&worker.space, 10.0 * hull.factor.size * (hull.width + hull.length))


cdef class WeighJob(FaceJob):
    """The linear map from a change of the marginals to that of the probabilities, or its transpose."""

    cdef View offsets, marginals, probabilities
    cdef bint transposed

    def __init__(self, faces, starts, offsets, marginals, probabilities, bint transposed):
        FaceJob.__init__(self, faces, starts)
        self.offsets, self.transposed = rows_of(offsets, 1), transposed
        self.marginals, self.probabilities = rows_of(marginals, len(starts)), rows_of(probabilities, 1)

    cdef int visit(self, Worker worker, Py_ssize_t item, const Face* face) except -1 nogil:
        cdef const Hull* hull = &face.cells.hull
        cdef Numbers marginals = self.marginals.numbers(item)
        cdef double* given = <double*>self.probabilities.data + (<long long*>self.offsets.data)[item]
        cdef double* coordinates = doubles(&worker.space.item, hull.factor.size)
        cdef size_t room = 1 + face.size + hull.factor.size
        cdef double* x = <double*>memset(doubles(&worker.space.item, room), 0, room * sizeof(double)) + 1
        cdef Py_ssize_t i
        cdef CellKind kind = face.cells.kind
        if self.transposed and kind == PEELED:
            pull_back_peeled(face, given, x)
        elif self.transposed and kind == SPLIT:
            pull_back_split(face, given, x)
        elif self.transposed:
            for i in range(hull.factor.size):
                coordinates[i] = (given[i] - given[0]) / hull.scale
            solve_lower(&hull.factor, coordinates)
            centre(hull, coordinates)
            from_coordinates(hull, coordinates, x)
        for i in range(face.size):
            if 0 <= face.positions[i] < self.marginals.length:
                if self.transposed:
                    write(marginals, face.positions[i], x[i])
                else:
                    x[i] = read(marginals, face.positions[i]) / hull.scale
        if kind == PEELED and not self.transposed:
            weigh_peeled(face, x, given)
        elif kind == SPLIT and not self.transposed:
            weigh_split(face, x, given)
        elif not self.transposed:
            to_coordinates(hull, x, given)
            solve_upper(&hull.factor, given)
        return spend(&worker.space, 4.0 * hull.factor.size * (hull.factor.size + hull.width + hull.length))
