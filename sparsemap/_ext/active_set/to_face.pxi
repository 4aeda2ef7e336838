"""Copies an active set's vertices into a face."""

# The face of an active set is the affine hull of its vertices.


cdef inline void renumber(
    Face* face, const int* parts, int n, const double* weights, const int* positions, int* slots, int* out
) noexcept nogil:
    cdef int k, part
    for k in range(n):
        part = parts[k]
        if part >= 0 and slots[part] < 0:
            slots[part] = add_variable(face, 1 if weights == NULL else weights[part], positions[part])
        out[k] = slots[part] if part >= 0 else -1


# Adds a HULL cell and sets `slots`, as Projector.add_face does. The renumbered vertices are taken from the temporary
# arena, and last as long as the caller keeps it.
cdef int add_hull(ActiveSet* self, Face* face, const int* positions, int* slots, bint with_extra) except -1 nogil:
    cdef const Scope* scope = self.base.scope
    cdef Arena* arena = &self.base.space.temp
    cdef int first = face.size, extra_width = scope.shape.extra_width if with_extra else 0
    cdef size_t j, count = self.hull.factor.size
    cdef Hull hull = self.hull
    cdef int* vertex
    cdef int* extra_slots = NULL
    memset(slots, -1, size_of(self) * sizeof(int))
    if count == 1 and not self.base.listing.wanted:
        return 0
    hull.width += extra_width
    hull.vertices = ints(arena, count * hull.width)
    if extra_width:
        extra_slots = <int*>memset(ints(arena, scope.extra_size), -1, scope.extra_size * sizeof(int))
    for j in range(count):
        vertex = hull.vertices + j * hull.width
        renumber(face, parts_of(self, j), self.hull.width, self.base.weights, positions, slots, vertex)
        vertex += self.hull.width
        renumber(face, extras_of(self, j), extra_width, NULL, scope.extra_positions, extra_slots, vertex)
    if hull.length:
        add_values_to_face(self, face, &hull, positions, slots, with_extra)
    close_cell(face, HULL, first).hull = hull
    return 0
