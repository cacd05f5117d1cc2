// The largest |g1 / (g1 - g0)| over the elements of each item that change sign.
#include "groups.cuh"

struct Marks {
    i64 index, ends_on_zero;
};

struct Root {
    real fraction;
    u32 ends_on_zero;
    i64 index;
};

// A NaN comes first, then the larger fraction, then the lower index.
struct Earlier {
    __device__ __forceinline__ Root operator()(Root a, Root b) const {
        const bool a_nan = a.fraction != a.fraction, b_nan = b.fraction != b.fraction;
        const bool tied = (a_nan && b_nan) || a.fraction == b.fraction;
        const bool b_wins = tied ? (u64)b.index < (u64)a.index : b_nan || b.fraction > a.fraction;
        Root best = b_wins ? b : a;
        best.ends_on_zero = a.ends_on_zero | b.ends_on_zero;
        return best;
    }
};

__device__ __forceinline__ Root between(real g0, real g1, u64 index) {
    Root root = {0, g1 == 0, -1};
    if ((g0 < 0 && g1 > 0) || (g0 > 0 && g1 < 0) || g0 != g0 || g1 != g1) {
        const real scale = fabs(g1 - g0) > REAL_MAX ? 0.5 : 1;
        root.fraction = fabs(scale * g1 / (scale * g1 - scale * g0));
        root.index = index;
    }
    return root;
}

// With `partial_marks`, `before` holds the fractions that an earlier pass found in each segment.
extern "C" __global__ void __launch_bounds__(THREADS)
    find_roots(real *fractions, Marks *marks, Lanes<const real> before, Lanes<const real> after,
               const Marks *partial_marks, Items items) {
    const u64 item = global_thread() / GROUP;
    const Segment segment = locate(items, item);
    const real *g0 = before.lane(segment.lane), *g1 = after.lane(segment.lane);
    Root best = {0, 0, -1};
#pragma unroll 4
    for (u32 offset = threadIdx.x % GROUP; offset < segment.len; offset += GROUP) {
        const u64 at = segment.start + offset;
        if (partial_marks) {
            const Marks found = partial_marks[segment.lane * items.len + at];
            best = Earlier()(best, Root{g0[at], (u32)found.ends_on_zero, found.index});
        } else {
            best = Earlier()(best, between(g0[at], g1[at], at));
        }
    }
    best = combine_group<GROUP>(best, Earlier());
    if (segment.len > 0 && threadIdx.x % GROUP == 0) {
        fractions[item] = best.fraction;
        marks[item] = Marks{best.index, best.ends_on_zero};
    }
}
