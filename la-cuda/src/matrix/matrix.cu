// Kernels on column-major matrices. Consecutive threads take consecutive rows.
#include "common.cuh"

// A right-hand factor: matrices on the device or, if there are none, one that came with the launch.
struct Weights {
    Lanes<const real> lanes;
    real shared[MAX_HOST_WEIGHTS];

    __device__ __forceinline__ real at(u64 lane, u64 index) const {
        return lanes.data ? __ldg(lanes.lane(lane) + index) : shared[index];
    }
};

// out = alpha a b + beta out: one thread an entry.
extern "C" __global__ void __launch_bounds__(THREADS)
    product(Lanes<real> out, Lanes<const real> a, const __grid_constant__ Weights b, real alpha, real beta,
            Divisor entries, Divisor rows, u64 depth, u64 total) {
    const u64 at = global_thread();
    if (at >= total) return;
    const u64 lane = entries.quotient(at), entry = at - lane * entries.value;
    const u64 col = rows.quotient(entry), row = entry - col * rows.value;
    const real *left = a.lane(lane) + row;
    real *target = out.lane(lane) + entry;
    const real old = beta == 0 ? 0 : beta * *target;
    real sum = 0;
#pragma unroll 4
    for (u64 i = 0; i < depth; i++) sum = fma(__ldg(left + i * rows.value), b.at(lane, col * depth + i), sum);
    *target = fma(alpha, sum, old);
}

// a = a r: one thread a row.
extern "C" __global__ void __launch_bounds__(THREADS)
    mix_columns(Lanes<real> a, const __grid_constant__ Weights r, Divisor rows, u32 cols, u64 total) {
    const u64 at = global_thread();
    if (at >= total) return;
    const u64 lane = rows.quotient(at);
    real *row = a.lane(lane) + (at - lane * rows.value);
    real old[MAX_MIXED_COLUMNS];
#pragma unroll
    for (u32 i = 0; i < MAX_MIXED_COLUMNS; i++) old[i] = i < cols ? row[i * rows.value] : 0;
    for (u32 col = 0; col < cols; col++) {
        real sum = 0;
#pragma unroll
        for (u32 i = 0; i < MAX_MIXED_COLUMNS; i++) {
            if (i < cols) sum = fma(old[i], r.at(lane, col * cols + i), sum);
        }
        row[col * rows.value] = sum;
    }
}

// The backward-difference update: one thread a row, which loads several columns before it stores any.
extern "C" __global__ void __launch_bounds__(THREADS)
    update_differences(Lanes<real> table, Lanes<const real> d, Lanes<const int> orders, i64 shared_order,
                       Divisor rows, i64 cols, u64 total) {
    constexpr int BATCH = 8;
    const u64 at = global_thread();
    if (at >= total) return;
    const u64 lane = rows.quotient(at), index = at - lane * rows.value;
    const i64 order = orders.data ? *orders.lane(lane) : shared_order;
    if (order < 0 || order + 2 >= cols) return;
    real *row = table.lane(lane) + index;
    real sum = d.lane(lane)[index];
    for (i64 top = order + 1; top >= 0; top -= BATCH) {
        real old[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) old[i] = i <= top ? row[(top - i) * rows.value] : 0;
        if (top == order + 1) row[(order + 2) * rows.value] = sum -= old[0];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (i <= top) row[(top - i) * rows.value] = sum += old[i];
        }
    }
}

// out = a transposed, for small or thin matrices, which the cache gathers: one thread an entry.
extern "C" __global__ void __launch_bounds__(THREADS)
    transpose_small(Lanes<real> out, Lanes<const real> a, Divisor entries, u64 rows, Divisor cols, u64 total) {
    const u64 at = global_thread();
    if (at >= total) return;
    const u64 lane = entries.quotient(at), entry = at - lane * entries.value;
    const u64 row = cols.quotient(entry), col = entry - row * cols.value;
    out.lane(lane)[entry] = __ldg(a.lane(lane) + col * rows + row);
}

// The same through shared memory: one block a square tile.
extern "C" __global__ void __launch_bounds__(THREADS)
    transpose_tiled(Lanes<real> out, Lanes<const real> a, u64 rows, u64 cols, u32 tiles_down, u32 tiles_across) {
    __shared__ real tile[TILE][TILE + 1];
    const u32 lane = blockIdx.x / tiles_down / tiles_across, fast = threadIdx.x % TILE;
    const u64 row = (u64)(blockIdx.x % tiles_down) * TILE, col = (u64)(blockIdx.x / tiles_down % tiles_across) * TILE;
    for (u32 slow = threadIdx.x / TILE; slow < TILE; slow += THREADS / TILE) {
        if (row + fast < rows && col + slow < cols) tile[slow][fast] = __ldg(a.lane(lane) + (col + slow) * rows + row + fast);
    }
    __syncthreads();
    for (u32 slow = threadIdx.x / TILE; slow < TILE; slow += THREADS / TILE) {
        if (col + fast < cols && row + slow < rows) out.lane(lane)[(row + slow) * cols + col + fast] = tile[fast][slow];
    }
}
