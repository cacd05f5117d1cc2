// Dense solves of any shape, a block to a lane. With `staged` the block works in shared memory.

#include "block.cuh"

extern __shared__ real stage[];

// One warp calls this. `sums` is working memory for `n` values.
__device__ bool passes_screen(const Dense& job, Strided upper, u64 n, real* sums) {
    for (u64 i = threadIdx.x; i < n; i += 32) sums[i] = 0;
    bool passes = true;
    for (u64 k = n; k-- > 0;) {
        const real diagonal = upper(k, k), reciprocal = 1 / diagonal;
        __syncwarp();
        const real probed = probe_entry(sums[k], reciprocal);
        passes &= job.passes_screen(probed, upper(0, k), diagonal);
        for (u64 i = threadIdx.x; i < k; i += 32) sums[i] = fma(-upper(i, k), probed, sums[i]);
    }
    return passes;
}

// Shared memory holds the screen's probe if `screened`, and then the matrix if `staged`.
extern "C" __global__ void dense_factor(Dense job, int method, int screened, int staged) {
    const u64 lane = job.block(), m = job.rows, n = job.columns;
    if (!is_active(job.active, lane)) return;
    real* factors = job.result_of(lane);
    real* a = staged ? stage + n : factors;
    load_matrix(a, job.matrices.lane(lane), m, n, method);
    const Failure failure = method == LU         ? factor_lu(a, n, job.order + lane * n, BySize())
                            : method == CHOLESKY ? team_cholesky(OneBlock(), a, n)
                                                 : factor_qr(a, m, n, job.reflector_scales + lane * n);
    __syncthreads();
    bool passed =
        threadIdx.x < 32 && screened && !failure.failed() && passes_screen(job, upper_factor(a, m, method), n, stage);
    if (passed && method == QR) {
        for (u64 k = threadIdx.x; k < n; k += 32) passed &= scale_passes_screen(job.reflector_scales[lane * n + k]);
        passed = __all_sync(FULL_WARP, passed);
    }
    if (staged || failure.failed())
        for (u64 i = threadIdx.x; i < m * n; i += blockDim.x) factors[i] = failure.failed() ? real_nan() : a[i];
    if (threadIdx.x == 0) job.report_factored(lane, failure, passed);
}

// Works in shared memory, or in `spill` (a column for each block) if that is not null.
extern "C" __global__ void dense_substitute(Dense job, int method, real* spill) {
    const u64 lane = job.block(), m = job.rows, n = job.columns;
    if (!job.takes(lane)) return;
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
        team_backward(team, upper_factor(factors.data, m, method), n, x);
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
    const unsigned* order = method == LU ? job.order + lane * n : nullptr;
    if (job.is_pivoted(lane)) {
        const PivotedFactors pivoted = job.pivoted_of(lane);
        factors = pivoted.a;
        order = pivoted.order;
        for (u64 k = 0; k < n; ++k) negative ^= (pivoted.rows[k] == k) != (pivoted.columns[k] == k);
    }
    for (u64 k = 0; k < n; ++k) {
        const real pivot = factors[k * job.rows + k];
        sum += log(fabs(pivot));
        negative ^= (pivot < 0) != (method == QR && !order);
        if (!order) continue;
        // A cycle of the row order takes one exchange for each member but its lowest.
        u64 member = order[k];
        while (member > k) member = order[member];
        negative ^= member < k;
    }
    job.result[lane] = method == CHOLESKY ? 2 * sum : sum;
    signs[lane] = sum != sum ? sum : negative ? -1 : 1;
}
