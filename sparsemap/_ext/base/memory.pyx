"""Arenas for one worker, and memory for results."""

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

include "outputs.pxi"


cdef Chunk* new_chunk(size_t size) except NULL nogil:
    cdef Chunk* chunk = <Chunk*>malloc(sizeof(Chunk) + size + 32)
    if chunk == NULL:
        with gil:
            raise MemoryError(f"the solver could not allocate {size} bytes")
    chunk.next = NULL
    chunk.size = size
    return chunk


cdef void enter(Arena* arena, Chunk* chunk) noexcept nogil:
    arena.current = chunk
    arena.top = <char*>((<size_t>(chunk + 1) + 31) // 32 * 32)
    arena.end = arena.top + chunk.size


cdef int open_arena(Arena* arena, size_t size) except -1 nogil:
    arena.first = new_chunk(size)
    enter(arena, arena.first)
    return 0


cdef void close_arena(Arena* arena) noexcept nogil:
    cdef Chunk* chunk
    while arena.first != NULL:
        chunk = arena.first
        arena.first = chunk.next
        free(chunk)


cdef size_t arena_size(const Arena* arena) noexcept nogil:
    cdef size_t size = 0
    cdef Chunk* chunk = arena.first
    while chunk != NULL:
        size += chunk.size
        chunk = chunk.next
    return size


cdef int reset_arena(Arena* arena) except -1 nogil:
    """Free everything. Chunks merge into one, so the next item of this size needs no allocation."""
    cdef size_t size
    if arena.first.next != NULL:
        size = arena_size(arena)
        close_arena(arena)
        open_arena(arena, size)
    enter(arena, arena.first)
    return 0


cdef int next_chunk(Arena* arena, size_t size) except -1 nogil:
    cdef Chunk* chunk = arena.current
    while chunk.next != NULL and chunk.next.size < size:
        chunk = chunk.next
    if chunk.next == NULL:
        chunk.next = new_chunk(max(size, arena_size(arena) // 2))
    enter(arena, chunk.next)
    return 0


cdef void* enlarged(Arena* arena, const void* data, size_t used, size_t size) except NULL nogil:
    cdef void* copy = take(arena, size)
    if used:
        memcpy(copy, data, used)
    return copy
