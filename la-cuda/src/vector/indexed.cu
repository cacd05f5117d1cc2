// out[to[i]] = x[from[i]], or one value where there is no x: one thread an element.
#include "common.cuh"

struct Positions {
    const u64 *list;
    u64 step;

    __device__ __forceinline__ u64 at(u64 index) const { return list ? list[index] : index * step; }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    copy_indexed(Lanes<real> out, Positions to, Lanes<const real> x, Positions from, real value, Divisor count,
                 u64 total) {
    u64 at = global_thread();
    if (at >= total) return;
    u64 lane = count.quotient(at), index = at - lane * count.value;
    out.lane(lane)[to.at(index)] = x.data ? x.lane(lane)[from.at(index)] : value;
}
