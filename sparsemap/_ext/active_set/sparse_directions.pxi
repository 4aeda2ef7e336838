"""Describes a large face by sparse directions, in time that is not cubic in its dimension.

The directions are the steps from one optimal vertex to its neighbours, which differ from it in a few parts.
"""


cdef int add_difference(ActiveSet* self, Face* face, int vertex) except -1 nogil:
    """A row for the step from the first vertex to this one. Returns 0 if they are the same."""
    cdef double* marks = self.marks
    cdef int j, part, width = self.hull.width
    cdef int[2] ends = [vertex, 0]
    reserve(&face.matrix, 2 * width)
    for j in range(2):
        for part in parts_of(self, ends[j])[:width]:
            marks[part] += 1 - 2 * j
    for j in range(2):
        for part in parts_of(self, ends[j])[:width]:
            if part >= 0 and marks[part] != 0:
                append(&face.matrix, part, marks[part])
            marks[part] = 0
    if face.matrix.size == face.matrix.starts[face.matrix.count]:
        return 0
    close_row(&face.matrix, -1)
    return 1


cdef int add_direction(ActiveSet* self, Face* face, double tie) except -1 nogil:
    return finds_optimal_vertex(self, tie) and add_difference(self, face, self.hull.factor.size)


cdef int span_by_neighbours(ActiveSet* self, Face* face, const int* positions, double tie) except -1 nogil:
    """Returns 0 if the directions are not sparse, or do not span the face."""
    cdef Arena* arena = &self.base.space.temp
    cdef int i, part, size = size_of(self)
    cdef double* direction = doubles(arena, size)
    cdef double* zeros = doubles(arena, size)
    cdef double* random
    cdef double kept, nudge = nudge_size(self, tie)
    cdef Arena mark
    fill(zeros, size, 0)
    for i in range(size):
        direction[i] = 0.25 * noise(i, 0) - 0.5
        add_variable(face, 1, positions[i])
    close_cell(face, FREE, 0)
    face.spanned = True
    # Flip each part of one vertex in turn, and change as little else as possible.
    for part in parts_of(self, 0)[:self.hull.width]:
        if part >= 0:
            direction[part] += 1
    nudge_gradient(self, nudge, direction, zeros)
    for i in range(size):
        if 0 < self.marginals[i] < 1:
            kept = self.gradient[i]
            self.gradient[i] -= nudge * 2 * self.hull.width * (1 if direction[i] > 0 else -1)
            add_direction(self, face, tie)
            self.gradient[i] = kept
            if face.matrix.size > 200 + tolerances.NEIGHBOUR_CHANGES * face.matrix.count:
                return 0
    # Two flips can lead to the same neighbour. Vertices from all over the face make up for that.
    for i in range(1, min(self.hull.factor.size, 2 * self.hull.width)):
        add_difference(self, face, i)
    mark = arena[0]
    for i in range(tuning.MISSING_DIRECTIONS + 1):
        random = face_vector(face, arena)
        fill_with_noise(random, size, i + 1)
        enforce_rows(face, self.base.space, random)
        nudge_gradient(self, nudge, random, zeros)
        if not add_direction(self, face, tie):
            return 1
        if fabs(row_dot(&face.matrix, face.matrix.count - 1, random)) < tolerances.UNEXPLAINED:
            return 1
        arena[0] = mark
    return 0


cdef int span_face(ActiveSet* self, Face* face, const int* positions, double tie) except -1 nogil:
    """For a factor that no rows tie to others. Returns 1 if it has described the face, and 0 if it added vertices."""
    if self.base.alone and self.form.binary and not (self.base.listing.wanted or self.base.scope.shape.extra_width):
        if span_by_vertices(self, tie, True):
            return 0
        if span_by_neighbours(self, face, positions, tie):
            return 1
        clear_face(face)
    return span(self, tie)
