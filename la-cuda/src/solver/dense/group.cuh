// A group of GROUP threads that shares a lane of at most N rows: part of a warp, a warp, or the block.
#pragma once

#include "dense.cuh"

// Substitution runs inside one warp.
#define SOLVERS (GROUP > 32 ? 32 : GROUP)

struct alignas(2 * sizeof(real)) Pair {
    real first, second;
};

__device__ inline void sync_group() {
    if (GROUP > 32) __syncthreads();
    else __syncwarp();
}

// Between two calls the group must synchronise.
__device__ inline unsigned group_max(unsigned x) {
#if __CUDA_ARCH__ >= 800 && GROUP >= 32
    x = __reduce_max_sync(FULL_WARP, x);
#else
#pragma unroll
    for (int step = SOLVERS / 2; step > 0; step /= 2) x = max(x, __shfl_xor_sync(FULL_WARP, x, step));
#endif
#if GROUP > 32
    __shared__ unsigned of_warp[2];
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = x;
    __syncthreads();
    x = max(of_warp[0], of_warp[1]);
#endif
    return x;
}

// Finds the lane of this thread's SIZE threads in `block`, and says whether any lane of the warp is
// wanted. Threads past the last lane repeat it, so that the warp stays whole.
template <int SIZE> __device__ __forceinline__ bool find_lane(const Dense& job, unsigned block, u64& lane, bool& wanted) {
    lane = (u64)block * (THREADS / SIZE) + threadIdx.x / SIZE;
    wanted = lane < job.lanes && job.takes(lane);
    if (!__any_sync(FULL_WARP, wanted)) return false;
    if (lane >= job.lanes) lane = job.lanes - 1;
    return true;
}

// Larger for an earlier failure, and zero for none.
__device__ inline unsigned failure_key(int verdict, int pivot) {
    return verdict == STATUS_SUCCESS ? 0 : (N - pivot) << 8 | verdict;
}

__device__ inline Failure first_failure(unsigned key) {
    key = group_max(key);
    return key ? Failure{(int)(key & 0xff), N - (int)(key >> 8)} : Failure::none();
}
