// Reductions by groups of GROUP threads: part of a warp, a warp, or the whole block.
#pragma once
#include "common.cuh"

// What the groups work on: each item is one segment of one lane.
struct Items {
    u64 count, len, segment_len;
    Divisor segments;
};

struct Segment {
    u64 lane, start;
    u32 len;  // 0 past the last item
};

__device__ __forceinline__ Segment locate(const Items &items, u64 item) {
    if (item >= items.count) return {0, 0, 0};
    if (GROUP < THREADS) return {item, 0, (u32)items.len};
    u64 lane = items.segments.quotient(item), start = (item - lane * items.segments.value) * items.segment_len;
    return {lane, start, (u32)min(items.segment_len, items.len - start)};
}

template <class V> __device__ __forceinline__ V exchange(V value, int distance) {
    u32 words[sizeof(V) / 4];
    memcpy(words, &value, sizeof(V));
#pragma unroll
    for (int i = 0; i < (int)(sizeof(V) / 4); i++) words[i] = __shfl_xor_sync(FULL_WARP, words[i], distance);
    memcpy(&value, words, sizeof(V));
    return value;
}

// Gives every thread its group's combined value, in a fixed order. `combine` must be commutative,
// and all threads of the warp (of the block, if that is the group) must call this.
template <int SIZE, class V, class Combine> __device__ __forceinline__ V combine_group(V value, Combine combine) {
#pragma unroll
    for (int distance = 1; distance < SIZE && distance < 32; distance *= 2) value = combine(value, exchange(value, distance));
    if (SIZE > 32) {
        __shared__ V warps[THREADS / 32];
        __syncthreads();
        if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
        __syncthreads();
        value = warps[0];
#pragma unroll
        for (int warp = 1; warp < THREADS / 32; warp++) value = combine(value, warps[warp]);
    }
    return value;
}
