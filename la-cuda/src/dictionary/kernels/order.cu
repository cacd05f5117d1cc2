// The value at a place in descending order: la-core's `NthLargest`.
//
// Each launch counts one byte of the keys that agree with the wanted one in all higher bytes.

#include "basics.cuh"

#define BINS 256

// The highest `digits` bytes of the wanted key, from their histograms. The whole warp calls it.
__device__ __forceinline__ u32 known_bytes(const u32* histograms, u32 digits, u32 place) {
    u32 known = 0;
    for (u32 digit = 0; digit < digits; digit++) {
        // A lane takes eight bins, downwards from `top`.
        const u32* counts = histograms + digit * BINS;
        u32 top = BINS - 1 - 8 * lane_index(), own = 0;
        for (u32 i = 0; i < 8; i++) own += counts[top - i];
        u32 above = warp_running_sum(own) - own, bin = top;
        bool holds = above <= place && place - above < own;
        while (holds && above + counts[bin] <= place) above += counts[bin--];
        u32 holder = __ffs(__ballot_sync(FULL_WARP, holds)) - 1;
        known = known << 8 | __shfl_sync(FULL_WARP, bin, holder);
        place -= __shfl_sync(FULL_WARP, above, holder);
    }
    return known;
}

extern "C" __global__ void __launch_bounds__(BINS)
count_digits(const float* values, u64 count, u32 place, u32 digit, u32* histograms) {
    __shared__ u32 counts[BINS];
    counts[threadIdx.x] = 0;
    u32 known = known_bytes(histograms, digit, place);
    __syncthreads();
    for (u64 at = global_thread(); at < count; at += thread_count()) {
        float value = values[at];
        u32 leading = ordered(value == value ? value : -__uint_as_float(INFINITE_BITS)) >> (24 - 8 * digit);
        if (leading >> 8 == known) atomicAdd(counts + (leading & 0xff), 1u);
    }
    __syncthreads();
    if (counts[threadIdx.x]) atomicAdd(histograms + digit * BINS + threadIdx.x, counts[threadIdx.x]);
}

extern "C" __global__ void __launch_bounds__(32) join_digits(u32 place, const u32* histograms, float* found) {
    u32 key = known_bytes(histograms, 4, place);
    if (threadIdx.x == 0) *found = from_ordered(key);
}
