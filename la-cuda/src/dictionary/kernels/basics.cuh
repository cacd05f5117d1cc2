// What every dictionary kernel shares: warp reductions, ordered keys and guarded loads.
#pragma once

#include "common.cuh"

#define NO_BLOCK 0xffffffffu
#define INFINITE_BITS 0x7f800000u
#define LARGEST_FLOAT 3.402823466e38f
#define SMALLEST_NORMAL 1.175494351e-38f

__device__ __forceinline__ float not_a_number() { return __uint_as_float(0x7fc00000u); }
__device__ __forceinline__ u32 magnitude_bits(float value) { return __float_as_uint(value) & 0x7fffffffu; }
__device__ __forceinline__ u32 lane_index() { return threadIdx.x & 31; }
__device__ __forceinline__ u64 thread_count() { return (u64)gridDim.x * blockDim.x; }
__device__ __forceinline__ u64 warp_index() { return global_thread() >> 5; }

__device__ __forceinline__ float warp_sum(float value) {
#pragma unroll
    for (int step = 16; step > 0; step >>= 1) value += __shfl_xor_sync(FULL_WARP, value, step);
    return value;
}

#if __CUDA_ARCH__ >= 800
__device__ __forceinline__ u32 warp_sum(u32 value) { return __reduce_add_sync(FULL_WARP, value); }
__device__ __forceinline__ u32 warp_max(u32 value) { return __reduce_max_sync(FULL_WARP, value); }
__device__ __forceinline__ u32 warp_min(u32 value) { return __reduce_min_sync(FULL_WARP, value); }
#else
template <class Combine> __device__ __forceinline__ u32 warp_fold(u32 value, Combine combine) {
#pragma unroll
    for (int step = 16; step > 0; step >>= 1) value = combine(value, __shfl_xor_sync(FULL_WARP, value, step));
    return value;
}

__device__ __forceinline__ u32 warp_sum(u32 value) { return warp_fold(value, [](u32 a, u32 b) { return a + b; }); }
__device__ __forceinline__ u32 warp_max(u32 value) { return warp_fold(value, [](u32 a, u32 b) { return max(a, b); }); }
__device__ __forceinline__ u32 warp_min(u32 value) { return warp_fold(value, [](u32 a, u32 b) { return min(a, b); }); }
#endif

// The sum of `value` over this lane and those below it.
__device__ __forceinline__ u32 warp_running_sum(u32 value) {
#pragma unroll
    for (int step = 1; step < 32; step <<= 1) {
        u32 below = __shfl_up_sync(FULL_WARP, value, step);
        if (lane_index() >= step) value += below;
    }
    return value;
}

// An integer that sorts as the float does. Zero lies below every float.
__device__ __forceinline__ u32 ordered(float value) {
    u32 bits = __float_as_uint(value);
    return bits & 0x80000000u ? ~bits : bits | 0x80000000u;
}

__device__ __forceinline__ float from_ordered(u32 key) {
    return __uint_as_float(key & 0x80000000u ? key & 0x7fffffffu : ~key);
}

// Columns `column .. column + 4` of a row, with zeros past its end. ALIGNED promises that the
// width is a multiple of four and that rows start on 16 bytes.
__device__ __forceinline__ float4 load_four(const float* row, u64 column, u64 width) {
#if ALIGNED
    return column < width ? *(const float4*)(row + column) : make_float4(0, 0, 0, 0);
#else
    return make_float4(column < width ? row[column] : 0, column + 1 < width ? row[column + 1] : 0,
                       column + 2 < width ? row[column + 2] : 0, column + 3 < width ? row[column + 3] : 0);
#endif
}

__device__ __forceinline__ void store_four(float* row, u64 column, u64 width, float4 value) {
#if ALIGNED
    if (column < width) *(float4*)(row + column) = value;
#else
    if (column < width) row[column] = value.x;
    if (column + 1 < width) row[column + 1] = value.y;
    if (column + 2 < width) row[column + 2] = value.z;
    if (column + 3 < width) row[column + 3] = value.w;
#endif
}
