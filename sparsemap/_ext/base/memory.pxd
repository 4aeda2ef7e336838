# Memory for one worker. Nothing is freed piece by piece, so solvers need no clean-up on any exit.

cdef extern from "sparsemap/_ext/base/guards.h" nogil:
    size_t GUARD_BYTES  # 0 except in checked builds
    void* guarded(char* start, char* end, size_t size)


cdef struct Chunk:
    Chunk* next
    size_t size  # bytes after this header


# A bump allocator. Copying the struct marks a point; assigning the copy back frees all taken since.
cdef struct Arena:
    Chunk* first
    Chunk* current
    char* top
    char* end


cdef struct Workspace:
    Arena item  # lives until the next batch item starts
    Arena temp  # a stack: a function that takes from it restores it before returning
    Arena kept  # outlives items and calls, and holds only the memo
    void* memo  # NULL, or what newton/elimination.pxi last found out about a pattern of rows
    double spent  # operations so far; whoever wants to count them resets it
    double budget  # of operations until the next checkpoint
    int (*checkpoint)(Workspace* space) except -1 nogil  # lets Ctrl-C through, and renews the budget
    void* worker  # the checkpoint's own data


cdef int open_arena(Arena* arena, size_t size) except -1 nogil
cdef void close_arena(Arena* arena) noexcept nogil
cdef size_t arena_size(const Arena* arena) noexcept nogil
cdef int reset_arena(Arena* arena) except -1 nogil
cdef int next_chunk(Arena* arena, size_t size) except -1 nogil
cdef void* enlarged(Arena* arena, const void* data, size_t used, size_t size) except NULL nogil


cdef inline void* take(Arena* arena, size_t size) except NULL nogil:
    cdef size_t room = (size + 31) // 32 * 32 + 2 * GUARD_BYTES
    if room > <size_t>(arena.end - arena.top):
        next_chunk(arena, room)
    arena.top += room
    return guarded(arena.top - room, arena.top, size)


cdef inline double* doubles(Arena* arena, size_t n) except NULL nogil:
    return <double*>take(arena, n * sizeof(double))


cdef inline int* ints(Arena* arena, size_t n) except NULL nogil:
    return <int*>take(arena, n * sizeof(int))


cdef inline int spend(Workspace* space, double operations) except -1 nogil:
    """Every unbounded loop reports its work here, at about five operations to the nanosecond."""
    space.budget, space.spent = space.budget - operations, space.spent + operations
    if space.budget < 0:
        space.checkpoint(space)
    return 0
