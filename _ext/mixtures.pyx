"""Reads the structures out of saved faces, and differentiates their probabilities.

A face serves if it is one hull and nothing else, or was peeled. `starts` holds, for each item, where its face begins, or -1.
"""

from sparsemap._ext.arrays cimport Numbers, View, read, rows_of, view_of, write
from sparsemap._ext.face cimport HULL, PEELED, Face, Hull, centre, face_vector, from_coordinates, to_coordinates, unpack
from sparsemap._ext.jobs cimport Job, Worker
from sparsemap._ext.peeling cimport pull_back_peeled, weigh_peeled
from sparsemap._ext.rows cimport Entry
from sparsemap._ext.triangle cimport solve_lower, solve_upper
from sparsemap._ext.workspace cimport doubles, spend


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
    """For faces that serve, writes a row of `sizes`: the number of structures, and of places in each."""

    cdef View sizes

    def __init__(self, faces, starts, sizes):
        FaceJob.__init__(self, faces, starts)
        self.sizes = rows_of(sizes, len(starts))

    cdef int visit(self, Worker worker, Py_ssize_t item, const Face* face) except -1 nogil:
        cdef long long* sizes = <long long*>self.sizes.at(item, 0)
        if face.n_cells == 1 and (face.cells.kind == PEELED or (face.cells.kind == HULL and face.rows.count == 0)):
            sizes[0], sizes[1] = face.cells.hull.factor.size, face.cells.hull.width + face.cells.hull.length
        return 0


cdef class MarkJob(FaceJob):
    """Sets `marks` for the scores whose marginals can move."""

    cdef View marks

    def __init__(self, faces, starts, marks):
        FaceJob.__init__(self, faces, starts)
        self.marks = rows_of(marks, len(starts))

    cdef int visit(self, Worker worker, Py_ssize_t item, const Face* face) except -1 nogil:
        cdef char* marks = self.marks.at(item, 0)
        cdef const Entry* entry
        cdef int position
        for position in face.positions[:0 if face.spanned else face.size]:
            if 0 <= position < self.marks.length:
                marks[position] = True
        for entry in face.rows.entries[:face.rows.size if face.spanned else 0]:
            if face.positions[entry.index] >= 0:
                marks[face.positions[entry.index]] = True
        return 0


cdef class ReadJob(FaceJob):
    """From row offsets[item] on, writes each structure's probability, and its compact form as ArgmaxJob does.

    Real-valued structures are written as doubles. `places` maps each of the item's positions to the factor's own.
    """

    cdef View offsets, probabilities, structures, places, labels

    def __init__(self, faces, starts, offsets, probabilities, structures, places, labels):
        FaceJob.__init__(self, faces, starts)
        self.offsets, self.probabilities = rows_of(offsets, 1), rows_of(probabilities, 1)
        self.structures = rows_of(structures, len(probabilities))
        self.places, self.labels = rows_of(places, 1), rows_of(labels, 1)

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
        cdef double* x = face_vector(face, &worker.space.item)
        cdef Py_ssize_t i
        cdef bint peeled = face.cells.kind == PEELED
        if self.transposed and peeled:
            pull_back_peeled(face, given, x)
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
        if peeled and not self.transposed:
            weigh_peeled(face, x, given)
        elif not self.transposed:
            to_coordinates(hull, x, given)
            solve_upper(&hull.factor, given)
        return spend(&worker.space, 4.0 * hull.factor.size * (hull.factor.size * (not peeled) + hull.width + hull.length))
