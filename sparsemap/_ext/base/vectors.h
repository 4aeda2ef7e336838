/* SIMD vectors of 32 bytes, and the attribute that picks AVX2 when a module loads. vectors.pxd is the contract. */
#ifndef SPARSEMAP_VECTORS_H
#define SPARSEMAP_VECTORS_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* AVX2 code passes vectors in other registers than its helpers expect, so they must be inlined. -O0 inlines nothing. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12 && !defined(__NO_INLINE__)
#define VECTORISED __attribute__((flatten, target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

#if defined(__GNUC__)
#define SIMD __attribute__((vector_size(32), aligned(4), may_alias))
#define SIMD_INLINE static inline __attribute__((always_inline))
#define TRUE_AS_ONES(comparison) (comparison)
#else
#define SIMD
#define SIMD_INLINE static inline
#define TRUE_AS_ONES(comparison) (-(comparison))
#endif

typedef float Floats SIMD;
typedef double Doubles SIMD;
typedef uint32_t FloatsMask SIMD;
typedef uint64_t DoublesMask SIMD;

/* GCC turns a loop over arrays into one instruction. If it unrolls the loop first, it often works lane by lane. */
#if defined(__GNUC__) && !defined(__clang__)
#define AS_A_LOOP _Pragma("GCC unroll 1")
#else
#define AS_A_LOOP
#endif
#define EACH_LANE(Vector, real, a, b, expression) \
    real x[sizeof(Vector) / sizeof(real)], y[sizeof(Vector) / sizeof(real)], out[sizeof(Vector) / sizeof(real)]; \
    *(Vector *)x = a; \
    *(Vector *)y = b; \
    AS_A_LOOP for (size_t i = 0; i < sizeof(Vector) / sizeof(real); i++) out[i] = (expression); \
    return *(Vector *)out

#define DEFINE_VECTOR(V, Mask, real, MANTISSA, SQRT) \
    SIMD_INLINE Mask mask_of_##V(V x) { Mask out; memcpy(&out, &x, sizeof x); return out; } \
    SIMD_INLINE V as_##V(Mask x) { V out; memcpy(&out, &x, sizeof x); return out; } \
    SIMD_INLINE V splat_##V(double value) { V zero = {0}; EACH_LANE(V, real, zero, zero, value); } \
    SIMD_INLINE V larger_##V(V a, V b) { EACH_LANE(V, real, a, b, x[i] > y[i] ? x[i] : y[i]); } \
    SIMD_INLINE V smaller_##V(V a, V b) { EACH_LANE(V, real, a, b, x[i] < y[i] ? x[i] : y[i]); } \
    SIMD_INLINE V square_root_##V(V a) { EACH_LANE(V, real, a, a, SQRT(x[i])); } \
    SIMD_INLINE V if_above_##V(V a, V b, V x) { return as_##V((Mask)TRUE_AS_ONES(a > b) & mask_of_##V(x)); } \
    SIMD_INLINE V unless_above_##V(V a, V b, V x) { return as_##V(~(Mask)TRUE_AS_ONES(a > b) & mask_of_##V(x)); } \
    SIMD_INLINE V into_exponent_##V(V x) { return as_##V(mask_of_##V(x) << MANTISSA); } \
    SIMD_INLINE V exponent_##V(V x) { \
        V unit = splat_##V((double)(1ULL << MANTISSA)); \
        return as_##V(mask_of_##V(x) >> MANTISSA | mask_of_##V(unit)) - unit; \
    }

DEFINE_VECTOR(Floats, FloatsMask, float, 23, sqrtf)
DEFINE_VECTOR(Doubles, DoublesMask, double, 52, sqrt)

#if defined(__GNUC__)
typedef Doubles Lanes;
#define LANE(x, i) (x)[i]
#define splat_Lanes splat_Doubles
#define larger_Lanes larger_Doubles
#define if_above_Lanes if_above_Doubles
SIMD_INLINE Lanes plus(Lanes a, Lanes b) { return a + b; }
SIMD_INLINE Lanes minus(Lanes a, Lanes b) { return a - b; }
SIMD_INLINE Lanes plus_product(Lanes sum, Lanes a, Lanes b) { return sum + a * b; }
SIMD_INLINE int lowest_bit(unsigned long long bits) { return __builtin_ctzll(bits); }
#else
typedef struct { double at[4]; } Lanes;
#define LANE(x, i) (x).at[i]
#define EACH_OF_FOUR(a, b, expression) EACH_LANE(Lanes, double, a, b, expression)
SIMD_INLINE Lanes splat_Lanes(double x) { Lanes out = {{x, x, x, x}}; return out; }
SIMD_INLINE Lanes larger_Lanes(Lanes a, Lanes b) { EACH_OF_FOUR(a, b, x[i] > y[i] ? x[i] : y[i]); }
SIMD_INLINE Lanes if_above_Lanes(Lanes a, Lanes b, Lanes value) { EACH_OF_FOUR(a, b, x[i] > y[i] ? value.at[i] : 0); }
SIMD_INLINE Lanes plus(Lanes a, Lanes b) { EACH_OF_FOUR(a, b, x[i] + y[i]); }
SIMD_INLINE Lanes minus(Lanes a, Lanes b) { EACH_OF_FOUR(a, b, x[i] - y[i]); }
SIMD_INLINE Lanes plus_product(Lanes sum, Lanes a, Lanes b) { EACH_OF_FOUR(a, b, sum.at[i] + x[i] * y[i]); }
SIMD_INLINE int lowest_bit(unsigned long long bits) { int i = 0; while (!(bits >> i & 1)) i++; return i; }
#endif

SIMD_INLINE Lanes load(const double *from) { Lanes out; memcpy(&out, from, sizeof out); return out; }
SIMD_INLINE void store(double *to, Lanes x) { memcpy(to, &x, sizeof x); }
SIMD_INLINE Lanes load_tail(const double *from, size_t n) {
    static const double hide[8] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY, 0, 0, 0, 0};
    return plus(load(from + n - 4), load(hide + n % 4));
}

SIMD_INLINE double sum_Lanes(Lanes x) { return (LANE(x, 0) + LANE(x, 2)) + (LANE(x, 1) + LANE(x, 3)); }
SIMD_INLINE double max_Lanes(Lanes x) {
    double a = LANE(x, 0) > LANE(x, 2) ? LANE(x, 0) : LANE(x, 2);
    double b = LANE(x, 1) > LANE(x, 3) ? LANE(x, 1) : LANE(x, 3);
    return a > b ? a : b;
}

#if defined(__GNUC__)
typedef float FourFloats __attribute__((vector_size(16)));
#define LOW_HALF(x) ((FourFloats){x[0], x[1], x[2], x[3]})
#define HIGH_HALF(x) ((FourFloats){x[4], x[5], x[6], x[7]})
#define sum_Doubles sum_Lanes
#define max_Doubles max_Lanes
SIMD_INLINE double sum_Floats(Floats x) {
    FourFloats half = LOW_HALF(x) + HIGH_HALF(x);
    return (half[0] + half[2]) + (half[1] + half[3]);
}
SIMD_INLINE double max_Floats(Floats x) {
    x = larger_Floats(x, (Floats){x[4], x[5], x[6], x[7], x[0], x[1], x[2], x[3]});
    return max_Lanes((Lanes){x[0], x[1], x[2], x[3]});
}

#if defined(__clang__)
#define SHUFFLE(Mask, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(Mask, a, b, ...) __builtin_shuffle(a, b, (Mask){__VA_ARGS__})
#endif
SIMD_INLINE void swap_Floats(Floats *a, Floats *b, int span) {
    Floats x = *a, y = *b;
    *a = span == 1   ? SHUFFLE(FloatsMask, x, y, 0, 8, 2, 10, 4, 12, 6, 14)
         : span == 2 ? SHUFFLE(FloatsMask, x, y, 0, 1, 8, 9, 4, 5, 12, 13)
                     : SHUFFLE(FloatsMask, x, y, 0, 1, 2, 3, 8, 9, 10, 11);
    *b = span == 1   ? SHUFFLE(FloatsMask, x, y, 1, 9, 3, 11, 5, 13, 7, 15)
         : span == 2 ? SHUFFLE(FloatsMask, x, y, 2, 3, 10, 11, 6, 7, 14, 15)
                     : SHUFFLE(FloatsMask, x, y, 4, 5, 6, 7, 12, 13, 14, 15);
}
SIMD_INLINE void swap_Doubles(Doubles *a, Doubles *b, int span) {
    Doubles x = *a, y = *b;
    *a = span == 1 ? SHUFFLE(DoublesMask, x, y, 0, 4, 2, 6) : SHUFFLE(DoublesMask, x, y, 0, 1, 4, 5);
    *b = span == 1 ? SHUFFLE(DoublesMask, x, y, 1, 5, 3, 7) : SHUFFLE(DoublesMask, x, y, 2, 3, 6, 7);
}
#else
#define sum_Floats(x) (x)
#define sum_Doubles(x) (x)
#define max_Floats(x) (x)
#define max_Doubles(x) (x)
#define swap_Floats(a, b, span)
#define swap_Doubles(a, b, span)
#endif

#if defined(__GNUC__) && defined(__SSE2__)
#include <emmintrin.h>
SIMD_INLINE unsigned long long bits_Floats(Floats a, Floats b) {
    Floats mask = (Floats)(a > b);
    return (unsigned)(_mm_movemask_ps(LOW_HALF(mask)) | _mm_movemask_ps(HIGH_HALF(mask)) << 4);
}
SIMD_INLINE unsigned long long bits_Doubles(Doubles a, Doubles b) {
    __m128d low = _mm_cmpgt_pd((__m128d){a[0], a[1]}, (__m128d){b[0], b[1]});
    __m128d high = _mm_cmpgt_pd((__m128d){a[2], a[3]}, (__m128d){b[2], b[3]});
    return (unsigned)_mm_movemask_ps(_mm_shuffle_ps(_mm_castpd_ps(low), _mm_castpd_ps(high), 0x88));
}
#define bits_Lanes bits_Doubles
#else
#define DEFINE_BITS(V, real) \
    SIMD_INLINE unsigned long long bits_##V(V a, V b) { \
        unsigned bits = 0; \
        for (size_t i = 0; i < sizeof(V) / sizeof(real); i++) bits |= (((real *)&a)[i] > ((real *)&b)[i]) << i; \
        return bits; \
    }
DEFINE_BITS(Floats, float)
DEFINE_BITS(Doubles, double)
DEFINE_BITS(Lanes, double)
#endif

#endif
