/* Four doubles at a time, and the attribute that picks AVX2 when the module loads. */
#ifndef SPARSEMAP_LANES_H
#define SPARSEMAP_LANES_H

#include <string.h>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define VECTORISED __attribute__((flatten, target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

#if defined(__GNUC__)
typedef double Lanes __attribute__((vector_size(32)));
#define LANE(x, i) (x)[i]
#define LANES_INLINE static inline __attribute__((always_inline))
#else
typedef struct { double at[4]; } Lanes;
#define LANE(x, i) (x).at[i]
#define LANES_INLINE static inline
#endif

#define EACH_LANE(expression) \
    Lanes out; \
    for (int i = 0; i < 4; i++) LANE(out, i) = (expression); \
    return out

LANES_INLINE Lanes load(const double *from) { Lanes out; memcpy(&out, from, sizeof out); return out; }
LANES_INLINE void store(double *to, Lanes x) { memcpy(to, &x, sizeof x); }
LANES_INLINE Lanes larger(Lanes a, Lanes b) { EACH_LANE(LANE(a, i) > LANE(b, i) ? LANE(a, i) : LANE(b, i)); }

#if defined(__GNUC__)
LANES_INLINE Lanes splat(double x) { return (Lanes){x, x, x, x}; }
LANES_INLINE Lanes plus(Lanes a, Lanes b) { return a + b; }
LANES_INLINE Lanes minus(Lanes a, Lanes b) { return a - b; }
LANES_INLINE Lanes plus_product(Lanes sum, Lanes a, Lanes b) { return sum + a * b; }
#else
LANES_INLINE Lanes splat(double x) { EACH_LANE(x); }
LANES_INLINE Lanes plus(Lanes a, Lanes b) { EACH_LANE(LANE(a, i) + LANE(b, i)); }
LANES_INLINE Lanes minus(Lanes a, Lanes b) { EACH_LANE(LANE(a, i) - LANE(b, i)); }
LANES_INLINE Lanes plus_product(Lanes sum, Lanes a, Lanes b) { EACH_LANE(LANE(sum, i) + LANE(a, i) * LANE(b, i)); }
#endif

LANES_INLINE double lane_sum(Lanes x) { return (LANE(x, 0) + LANE(x, 2)) + (LANE(x, 1) + LANE(x, 3)); }
LANES_INLINE double lane_max(Lanes x) {
    double a = LANE(x, 0) > LANE(x, 2) ? LANE(x, 0) : LANE(x, 2);
    double b = LANE(x, 1) > LANE(x, 3) ? LANE(x, 1) : LANE(x, 3);
    return a > b ? a : b;
}

#endif
