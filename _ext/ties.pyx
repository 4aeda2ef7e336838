"""Finds lazy rows that are tight by coincidence."""

from libc.string cimport memcpy, memset

from sparsemap._ext.arrays cimport read
from sparsemap._ext.blocks cimport add_row_face
from sparsemap._ext.face cimport apply_cells, face_vector, largest_hull
from sparsemap._ext.newton cimport add_violated
from sparsemap._ext.normal cimport enforce_rows
from sparsemap._ext.projector cimport Scope
from sparsemap._ext.rows cimport row_dot
from sparsemap._ext.vectors cimport Bits, noise
from sparsemap._ext.workspace cimport Arena, doubles, ints, take

cdef int SAMPLE = 128  # among many more, single-precision scores repeat by chance
cdef double STEP = 1e-6, TIGHT = 2e-9


cdef int has_tied_scores(const Program* program, const Face* face) except -1 nogil:
    """By a hash table in which 0 is an empty place."""
    cdef size_t at, count = min(face.size, SAMPLE), room = 2 * count + 1
    cdef Bits* seen = <Bits*>memset(take(&program.space.temp, room * sizeof(Bits)), 0, room * sizeof(Bits))
    cdef Bits bits
    cdef double score
    cdef int position
    for position in face.positions[:count]:
        if 0 <= position < <int>program.n_positions:
            score = read(program.input.scores, position)
            memcpy(&bits, &score, sizeof(Bits))
            bits = ~bits
            at = (bits * 0x9E3779B97F4A7C15ULL >> 32) * room >> 32
            while seen[at]:
                if seen[at] == bits:
                    return 1
                at = at + 1 if at + 1 < room else 0
            seen[at] = bits
    return 0


cdef int add_tight_rows(Program* program, Face* face) except -1 nogil:
    cdef Arena* arena = &program.space.temp
    cdef double* solution = program.marginals
    cdef double* direction
    cdef const Scope* scope
    cdef int i, first, n_rows = -1
    cdef bint lazy = False
    for scope in program.scopes[:program.n_scopes]:
        lazy |= scope.lazy
    if not lazy or not has_tied_scores(program, face):
        return 0
    cdef int* slots = <int*>memset(ints(arena, program.size), -1, program.size * sizeof(int))
    cdef double* moved = doubles(arena, program.size)
    for i in range(face.size):
        if 0 <= face.positions[i] < <int>program.n_positions:
            slots[program.homes[face.positions[i]]] = i
    while face.rows.count > n_rows:
        direction, first, n_rows = face_vector(face, arena), program.rows.count, face.rows.count
        for i in range(face.size):
            direction[i] = noise(i, 0)
        apply_cells(face, direction, doubles(arena, largest_hull(face)))
        enforce_rows(face, program.space, direction)
        for i in range(program.size):
            moved[i] = solution[i] + STEP * direction[slots[i]]
        program.marginals = moved
        add_violated(program, TIGHT)
        program.marginals = solution
        for i in range(first, program.rows.count):
            if -TIGHT <= row_dot(&program.rows, i, solution) - program.constraints[i].bound <= TIGHT:
                add_row_face(program, i, face, slots)
    return 1
