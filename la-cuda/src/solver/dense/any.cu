// Dense solves of any shape, a block to a lane. With `staged` the block works in shared memory.

#include "dense.cuh"

extern __shared__ real stage[];

// NaN counts as larger than any number.
__device__ inline bool outranks(real size, u64 row, real other_size, u64 other_row) {
    const bool is_nan = size != size, other_is_nan = other_size != other_size;
    if (is_nan != other_is_nan) return is_nan;
    return size > other_size || (!(size < other_size) && row < other_row);
}

__device__ Failure factor_lu(real* a, u64 n, unsigned* order) {
    __shared__ u64 chosen;
    const unsigned thread = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    for (u64 i = threadIdx.x; i < n; i += blockDim.x) order[i] = (unsigned)i;
    __syncthreads();
    for (u64 k = 0; k < n; ++k) {
        real* column = a + k * n;
        if (warp == 0) {
            real largest = -1;
            u64 best = k;
            const auto consider = [&](real size, u64 row) {
                if (outranks(size, row, largest, best)) {
                    largest = size;
                    best = row;
                }
            };
            for (u64 i = k + thread; i < n; i += 32) consider(fabs(column[i]), i);
            for (int step = 16; step > 0; step /= 2) {
                const real size = __shfl_xor_sync(FULL_WARP, largest, step);
                consider(size, __shfl_xor_sync(FULL_WARP, best, step));
            }
            if (thread == 0) {
                chosen = best;
                const unsigned moved = order[k];
                order[k] = order[best];
                order[best] = moved;
            }
        }
        __syncthreads();
        for (u64 j = threadIdx.x; j < n; j += blockDim.x) {
            const real moved = a[j * n + k];
            a[j * n + k] = a[j * n + chosen];
            a[j * n + chosen] = moved;
        }
        __syncthreads();
        const real pivot = column[k], reciprocal = 1 / pivot;
        const int verdict = rank_verdict(pivot, 0);
        if (verdict != STATUS_SUCCESS) return {verdict, (i64)k};
        for (u64 i = k + 1 + threadIdx.x; i < n; i += blockDim.x) column[i] = quotient(column[i], pivot, reciprocal);
        __syncthreads();
        for (u64 i = k + 1 + thread; i < n; i += 32) {
            const real multiplier = column[i];
#pragma unroll 4
            for (u64 j = k + 1 + warp; j < n; j += warps) a[j * n + i] = fma(-multiplier, a[j * n + k], a[j * n + i]);
        }
        __syncthreads();
    }
    return Failure::none();
}

__device__ Failure factor_qr(real* a, u64 m, u64 n, real* scales) {
    const unsigned thread = threadIdx.x % 32;
    unsigned width = 32;
    while (width > 1 && width * n > blockDim.x && width * 8 > m) width /= 2;
    for (u64 k = 0; k < n; ++k) {
        // Every warp finds the norm for itself, which is cheaper than sharing it.
        real* column = a + k * m;
        real above = 0, largest = 0, squares = 0;
        for (u64 i = thread; i < m; i += 32) {
            if (i < k) above = fmax(above, fabs(column[i]));
            else largest = fmax(largest, fabs(column[i]));
        }
        for (int step = 16; step > 0; step /= 2) {
            above = fmax(above, __shfl_xor_sync(FULL_WARP, above, step));
            largest = fmax(largest, __shfl_xor_sync(FULL_WARP, largest, step));
        }
        const real unit = norm_unit(largest), per_unit = 1 / unit;
        for (u64 i = k + thread; i < m; i += 32) squares = fma(column[i] * per_unit, column[i] * per_unit, squares);
        const Reflection reflection(column[k], unit * sqrt(group_sum(squares, 32)));
        const int verdict = rank_verdict(reflection.diagonal, rounding_residue(above, m));
        if (verdict != STATUS_SUCCESS) return {verdict, (i64)k};
        __syncthreads();
        for (u64 i = k + threadIdx.x; i < m; i += blockDim.x)
            column[i] = i == k ? reflection.diagonal : column[i] * reflection.tail_scale;
        if (threadIdx.x == 0) scales[k] = reflection.scale;
        __syncthreads();
        for (u64 first = k + 1; first < n; first += blockDim.x / width) {
            const u64 j = first + threadIdx.x / width;
            reflect(column, reflection.scale, k, m, j < n ? a + j * m : nullptr, width);
        }
        __syncthreads();
    }
    return Failure::none();
}

extern "C" __global__ void dense_factor(Dense job, int method, int staged) {
    const u64 lane = job.block(), m = job.rows, n = job.columns;
    if (!is_active(job.active, lane)) return;
    const real* matrix = job.matrices.lane(lane);
    real* factors = job.result_of(lane);
    real* a = staged ? stage : factors;
    for (u64 j = threadIdx.x / 32; j < n; j += blockDim.x / 32)
        for (u64 i = threadIdx.x % 32; i < m; i += 32) a[j * m + i] = method == CHOLESKY && i < j ? 0 : matrix[j * m + i];
    __syncthreads();
    const Failure failure = method == LU         ? factor_lu(a, n, job.order + lane * n)
                            : method == CHOLESKY ? team_cholesky(OneBlock(), a, n)
                                                 : factor_qr(a, m, n, job.reflector_scales + lane * n);
    __syncthreads();
    if (staged || failure.failed())
        for (u64 i = threadIdx.x; i < m * n; i += blockDim.x) factors[i] = failure.failed() ? real_nan() : a[i];
    if (threadIdx.x == 0) job.report(lane, failure);
}

// Works in shared memory, or in `spill` (a column for each block) if that is not null.
extern "C" __global__ void dense_substitute(Dense job, int method, real* spill) {
    const u64 lane = job.block(), m = job.rows, n = job.columns;
    if (!is_active(job.active, lane)) return;
    const u64 index = job.owner(lane);
    const Strided factors{job.matrices.lane(lane), 1, m};
    real* x = spill ? spill + blockIdx.x * m : stage;
    const OneBlock team;
    for (u64 side = job.first_side(); side < job.right_sides; side += job.side_groups) {
        const real* rhs = job.rhs.lane(lane) + side * m;
        for (u64 i = threadIdx.x; i < m; i += blockDim.x) x[i] = rhs[method == LU ? job.order[index * n + i] : i];
        team.sync();
        if (method != QR) {
            team_forward(team, factors, method == LU, n, x);
        } else {
            for (u64 k = 0; k < n && threadIdx.x < 32; ++k) {
                reflect(factors.data + k * m, job.reflector_scales[index * n + k], k, m, x, 32);
                __syncwarp();
            }
            team.sync();
        }
        team_backward(team, method == CHOLESKY ? factors.transposed() : factors, n, x);
        bool finite = true;
        for (u64 i = threadIdx.x % 32; i < n; i += 32) finite &= is_finite(x[i]);
        finite = __all_sync(FULL_WARP, finite);
        real* solution = job.result_of(lane) + side * n;
        for (u64 i = threadIdx.x; i < n; i += blockDim.x) solution[i] = finite ? x[i] : real_nan();
        if (job.right_sides == 1 && threadIdx.x == 0) job.report_substituted(lane, finite);
        team.sync();
    }
}

// After substituting several right-hand sides, fails the lanes in which any failed; a warp to a lane.
extern "C" __global__ void dense_settle(Dense job) {
    const u64 lane = global_thread() / 32;
    if (lane >= job.lanes || !is_active(job.active, lane)) return;
    real* solutions = job.result_of(lane);
    const u64 len = job.columns * job.right_sides;
    bool finite = true;
    for (u64 i = threadIdx.x % 32; i < len; i += 32) finite &= is_finite(solutions[i]);
    finite = __all_sync(FULL_WARP, finite);
    if (!finite)
        for (u64 i = threadIdx.x % 32; i < len; i += 32) solutions[i] = real_nan();
    if (threadIdx.x % 32 == 0) job.report_substituted(lane, finite);
}

// A thread to a lane.
extern "C" __global__ void dense_log_det(Dense job, int method, real* signs) {
    const u64 lane = global_thread(), n = job.columns;
    if (lane >= job.lanes) return;
    const real* factors = job.matrices.lane(lane);
    real sum = 0;
    bool negative = false;
    for (u64 k = 0; k < n; ++k) {
        const real pivot = factors[k * job.rows + k];
        sum += log(fabs(pivot));
        negative ^= (pivot < 0) != (method == QR);
        if (method != LU) continue;
        // A cycle of the row order takes one exchange for each member but its lowest.
        const unsigned* order = job.order + lane * n;
        u64 member = order[k];
        while (member > k) member = order[member];
        negative ^= member < k;
    }
    job.result[lane] = method == CHOLESKY ? 2 * sum : sum;
    signs[lane] = sum != sum ? sum : negative ? -1 : 1;
}
