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

// Matrices that are changed in place, by one thread a row.
struct Rows {
    Lanes<real> matrices;
    Divisor rows;
    u64 lanes;
    // With STAGED, the leading entries of each matrix that are read, and that are written.
    u32 read, written;
};

// A thread's row. Short columns would be many partial transactions, so with STAGED a block takes
// whole matrices, and moves them through shared memory in the order in which they lie.
struct Row {
    const Rows &job;
    u64 first, lane, index;
    u32 lanes;
    bool exists;

    template <class Move> __device__ __forceinline__ void each_entry(u32 len, Move move) const {
        extern __shared__ real stage[];
        const u32 lane_step = THREADS / len, entry_step = THREADS % len;
        for (u32 own = threadIdx.x / len, entry = threadIdx.x % len; own < lanes;) {
            move(stage + own * job.written + entry, job.matrices.data + (first + own) * job.matrices.stride + entry);
            own += lane_step, entry += entry_step;
            if (entry >= len) own++, entry -= len;
        }
    }

    __device__ __forceinline__ Row(const Rows &job) : job(job) {
        if (STAGED) {
            const u32 rows = job.rows.value, per_block = THREADS / rows;
            first = (u64)blockIdx.x * per_block, lanes = min((u64)per_block, job.lanes - first);
            lane = first + threadIdx.x / rows, index = threadIdx.x % rows, exists = threadIdx.x < lanes * rows;
            each_entry(job.read, [](real *shared, real *global) { start_copy(shared, global); });
        } else {
            lane = job.rows.quotient(global_thread()), index = global_thread() - lane * job.rows.value;
            exists = lane < job.lanes;
        }
    }

    // Calls `change` with the row's first entry and the distance between columns, if there is a row.
    // The whole block calls this.
    template <class Change> __device__ __forceinline__ void change(Change change) const {
        if (STAGED) {
            extern __shared__ real stage[];
            finish_copies();
            __syncthreads();
            if (exists) change(stage + (u32)(lane - first) * job.written + (u32)index, job.rows.value);
            __syncthreads();
            each_entry(job.written, [](real *shared, real *global) { *global = *shared; });
        } else if (exists) {
            change(job.matrices.lane(lane) + index, job.rows.value);
        }
    }
};

// a = a r.
extern "C" __global__ void __launch_bounds__(THREADS)
    mix_columns(const __grid_constant__ Rows a, const __grid_constant__ Weights r, u32 cols) {
    const Row own(a);
    own.change([&](real *row, u64 rows) {
        real old[MAX_MIXED_COLUMNS];
#pragma unroll
        for (u32 i = 0; i < MAX_MIXED_COLUMNS; i++) old[i] = i < cols ? row[i * rows] : 0;
        for (u32 col = 0; col < cols; col++) {
            real sum = 0;
#pragma unroll
            for (u32 i = 0; i < MAX_MIXED_COLUMNS; i++) {
                if (i < cols) sum = fma(old[i], r.at(own.lane, col * cols + i), sum);
            }
            row[col * rows] = sum;
        }
    });
}

// The backward-difference update. A thread loads several columns before it stores any.
extern "C" __global__ void __launch_bounds__(THREADS)
    update_differences(const __grid_constant__ Rows table, Lanes<const real> d, Lanes<const int> orders,
                       i64 shared_order, i64 cols) {
    constexpr int BATCH = STAGED ? 1 : 8;
    const Row own(table);
    const i64 order = !own.exists ? -1 : orders.data ? *orders.lane(own.lane) : shared_order;
    const bool fits = order >= 0 && order + 2 < cols;
    real sum = fits ? d.lane(own.lane)[own.index] : 0;
    own.change([&](real *row, u64 rows) {
        for (i64 top = order + 1; fits && top >= 0; top -= BATCH) {
            real old[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; i++) old[i] = i <= top ? row[(top - i) * rows] : 0;
            if (top == order + 1) row[(order + 2) * rows] = sum -= old[0];
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                if (i <= top) row[(top - i) * rows] = sum += old[i];
            }
        }
    });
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
