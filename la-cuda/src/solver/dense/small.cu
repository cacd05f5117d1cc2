// Dense solves of M × N matrices that fit in one thread's registers, a thread to a lane.
// A warp moves its 32 lanes through shared memory, so that global accesses are coalesced.

#include "dense.cuh"

#define WARPS (THREADS / 32)
#define PADDED(count) ((count) | 1)

// One thread's place in its warp's 32 lanes.
struct Tile {
    u64 first, lane;
    unsigned thread, wanted;
    bool whole;
    real* stage;

    __device__ Tile(const Dense& job) {
        __shared__ real stages[WARPS][32 * PADDED(M * N)];
        thread = threadIdx.x % 32;
        first = ((u64)job.block() * WARPS + threadIdx.x / 32) * 32;
        whole = first + 32 <= job.lanes;
        const bool present = first + thread < job.lanes;
        lane = present ? first + thread : job.lanes - 1;
        wanted = __ballot_sync(FULL_WARP, present && job.takes(lane));
        stage = stages[threadIdx.x / 32];
    }

    __device__ bool is_wanted() const { return wanted >> thread & 1; }

    template <int COUNT> __device__ bool is_packed(const Source& source) const {
        return whole && source.repeat.value == 1 && source.stride == COUNT;
    }

    // Starts the loads. The values belong to this thread's lane only after `deal`.
    template <int COUNT> __device__ void fetch(const Source& source, real (&values)[COUNT]) const {
        if (is_packed<COUNT>(source)) {
            const real* start = source.data + first * COUNT + thread;
#pragma unroll
            for (int i = 0; i < COUNT; ++i) values[i] = start[32 * i];
        } else {
            const real* start = source.lane(lane);
#pragma unroll
            for (int i = 0; i < COUNT; ++i) values[i] = start[i];
        }
    }

    template <int COUNT> __device__ void deal(const Source& source, real (&values)[COUNT]) const {
        if (!is_packed<COUNT>(source)) return;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            const unsigned at = 32 * i + thread;
            stage[at / COUNT * PADDED(COUNT) + at % COUNT] = values[i];
        }
        __syncwarp();
#pragma unroll
        for (int i = 0; i < COUNT; ++i) values[i] = stage[thread * PADDED(COUNT) + i];
        __syncwarp();
    }

    // Writes the first COUNT values, or NaN if the lane `failed`.
    template <int COUNT, int LEN>
    __device__ void store(real* data, u64 stride, const real (&values)[LEN], bool failed) const {
#pragma unroll
        for (int i = 0; i < COUNT; ++i) stage[thread * PADDED(COUNT) + i] = failed ? real_nan() : values[i];
        __syncwarp();
        real* start = data + first * stride;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            const unsigned at = 32 * i + thread, owner = at / COUNT;
            if (wanted >> owner & 1) start[owner * stride + at % COUNT] = stage[owner * PADDED(COUNT) + at % COUNT];
        }
        __syncwarp();
    }
};

#define A(i, j) a[(j) * M + (i)]

// Puts a matrix that was loaded as it lay into column-major order. This only renames registers.
__device__ inline void to_column_major(real (&a)[M * N]) {
#ifdef ROW_MAJOR
    real loaded[M * N];
#pragma unroll
    for (int at = 0; at < M * N; ++at) loaded[at] = a[at];
#pragma unroll
    for (int at = 0; at < M * N; ++at) a[at] = loaded[INPUT_INDEX(at % M, at / M, M, N)];
#endif
}

template <class Value> __device__ inline void swap_if(bool condition, Value& x, Value& y) {
    const Value old = x;
    x = condition ? y : x;
    y = condition ? old : y;
}

// `carried` follows the row exchanges: the row order, or the right-hand side itself.
template <class Value> __device__ inline Failure factor_lu(real (&a)[M * N], Value (&carried)[M]) {
    Failure failure = Failure::none();
#pragma unroll
    for (int k = 0; k < N; ++k) {
        int best = k;
        real largest = fabs(A(k, k));
#pragma unroll
        for (int i = k + 1; i < N; ++i) {
            const real size = fabs(A(i, k));
            if (size > largest || size != size) {
                largest = size;
                best = i;
            }
        }
#pragma unroll
        for (int i = k + 1; i < N; ++i) {
#pragma unroll
            for (int j = FUSED ? k : 0; j < N; ++j) swap_if(best == i, A(k, j), A(i, j));
            swap_if(best == i, carried[k], carried[i]);
        }
        failure.note(rank_verdict(A(k, k), 0), k);
        const real reciprocal = 1 / A(k, k);
#pragma unroll
        for (int i = k + 1; i < N; ++i) {
            A(i, k) = quotient(A(i, k), A(k, k), reciprocal);
#pragma unroll
            for (int j = k + 1; j < N; ++j) A(i, j) = fma(-A(i, k), A(k, j), A(i, j));
#if FUSED
            carried[i] = fma(-A(i, k), carried[k], carried[i]);
#endif
        }
    }
    return failure;
}

__device__ inline Failure factor_cholesky(real (&a)[M * N]) {
    Failure failure = Failure::none();
#pragma unroll
    for (int k = 0; k < N; ++k) {
        failure.note(cholesky_verdict(A(k, k)), k);
        A(k, k) = sqrt(A(k, k));
        const real reciprocal = 1 / A(k, k);
#pragma unroll
        for (int i = k + 1; i < N; ++i) {
            A(i, k) = quotient(A(i, k), A(k, k), reciprocal);
            A(k, i) = 0;
#pragma unroll
            for (int j = k + 1; j <= i; ++j) A(i, j) = fma(-A(i, k), A(j, k), A(i, j));
        }
    }
    return failure;
}

// Applies reflection `k` to the column of `target` that starts at `start`.
template <int LEN>
__device__ inline void reflect(const real (&a)[M * N], int k, real scale, real (&target)[LEN], int start) {
    real along = target[start + k];
#pragma unroll
    for (int i = 0; i < M; ++i)
        if (i > k) along = fma(A(i, k), target[start + i], along);
    const real amount = -scale * along;
    target[start + k] = fma(-scale, along, target[start + k]);
#pragma unroll
    for (int i = 0; i < M; ++i)
        if (i > k) target[start + i] = fma(amount, A(i, k), target[start + i]);
}

__device__ inline Failure factor_qr(real (&a)[M * N], real (&scales)[N]) {
    Failure failure = Failure::none();
#pragma unroll
    for (int k = 0; k < N; ++k) {
        real above = 0, largest = 0, squares = 0;
#pragma unroll
        for (int i = 0; i < M; ++i) {
            if (i < k) above = fmax(above, fabs(A(i, k)));
            else largest = fmax(largest, fabs(A(i, k)));
        }
        const real unit = norm_unit(largest), per_unit = 1 / unit;
#pragma unroll
        for (int i = k; i < M; ++i) squares = fma(A(i, k) * per_unit, A(i, k) * per_unit, squares);
        const Reflection reflection(A(k, k), unit * sqrt(squares));
        failure.note(rank_verdict(reflection.diagonal, rounding_residue(above, M)), k);
        A(k, k) = reflection.diagonal;
        scales[k] = reflection.scale;
#pragma unroll
        for (int i = k + 1; i < M; ++i) A(i, k) *= reflection.tail_scale;
#pragma unroll
        for (int j = k + 1; j < N; ++j) reflect(a, k, scales[k], a, j * M);
    }
    return failure;
}

// `b = L⁻¹ b` or `b = Qᵀ b`.
__device__ inline void forward(const real (&a)[M * N], const real (&scales)[N], real (&b)[M]) {
#pragma unroll
    for (int k = 0; k < N; ++k) {
        if (METHOD == QR) {
            reflect(a, k, scales[k], b, 0);
            continue;
        }
        if (METHOD == CHOLESKY) b[k] = quotient(b[k], A(k, k), 1 / A(k, k));
#pragma unroll
        for (int i = k + 1; i < N; ++i) b[i] = fma(-A(i, k), b[k], b[i]);
    }
}

// Solves with the upper factor, and says whether the solution is finite.
__device__ inline bool backward(const real (&a)[M * N], real (&b)[M]) {
    bool finite = true;
#pragma unroll
    for (int k = N - 1; k >= 0; --k) {
        b[k] = quotient(b[k], A(k, k), 1 / A(k, k));
        finite &= is_finite(b[k]);
#pragma unroll
        for (int i = 0; i < k; ++i) b[i] = fma(METHOD == CHOLESKY ? -A(k, i) : -A(i, k), b[k], b[i]);
    }
    return finite;
}

__device__ inline bool passes_screen(const Dense& job, const real (&a)[M * N], const real (&scales)[N]) {
    const auto upper = [&](int i, int k) { return METHOD == CHOLESKY ? A(k, i) : A(i, k); };
    real sums[N] = {};
    bool passes = true;
#pragma unroll
    for (int k = N - 1; k >= 0; --k) {
        const real probed = probe_entry(sums[k], 1 / A(k, k));
        passes &= job.passes_screen(probed, upper(0, k), A(k, k));
        if (METHOD == QR) passes &= scale_passes_screen(scales[k]);
#pragma unroll
        for (int i = 0; i < k; ++i) sums[i] = fma(-upper(i, k), probed, sums[i]);
    }
    return passes;
}

template <class Value>
__device__ inline Failure factor(real (&a)[M * N], Value (&carried)[M], real (&scales)[N]) {
    if (METHOD == LU) return factor_lu(a, carried);
    return METHOD == CHOLESKY ? factor_cholesky(a) : factor_qr(a, scales);
}

#if FUSED

extern "C" __global__ void __launch_bounds__(32 * WARPS) dense_solve(Dense job) {
    const Tile tile(job);
    if (!tile.wanted) return;
    real a[M * N], b[M], scales[N];
    tile.fetch(job.matrices, a);
    tile.fetch(job.rhs, b);
    tile.deal(job.matrices, a);
    tile.deal(job.rhs, b);
    to_column_major(a);
    Failure failure = factor(a, b, scales);
    if (METHOD != LU) forward(a, scales, b);
    const bool passed = passes_screen(job, a, scales);
    if (!backward(a, b)) failure.note(STATUS_NOT_FINITE, -1);
    tile.store<N>(job.result, job.result_stride, b, failure.failed());
    if (tile.is_wanted()) job.report_factored(tile.lane, failure, passed);
}

#else

extern "C" __global__ void __launch_bounds__(32 * WARPS) dense_factor(Dense job) {
    const Tile tile(job);
    if (!tile.wanted) return;
    real a[M * N], scales[N];
    unsigned order[M];
#pragma unroll
    for (int i = 0; i < M; ++i) order[i] = i;
    tile.fetch(job.matrices, a);
    tile.deal(job.matrices, a);
    to_column_major(a);
    const Failure failure = factor(a, order, scales);
    const bool passed = passes_screen(job, a, scales);
    tile.store<M * N>(job.result, job.result_stride, a, failure.failed());
    if (METHOD == QR) tile.store<N>(job.reflector_scales, N, scales, failure.failed());
    if (!tile.is_wanted()) return;
    job.report_factored(tile.lane, failure, passed);
    if (METHOD == LU) {
#pragma unroll
        for (int i = 0; i < N; ++i) job.order[tile.lane * N + i] = order[i];
    }
}

extern "C" __global__ void __launch_bounds__(32 * WARPS) dense_substitute(Dense job) {
    const Tile tile(job);
    if (!tile.wanted) return;
    const u64 factors = job.owner(tile.lane);
    real a[M * N], scales[N];
    unsigned order[M];
    tile.fetch(job.matrices, a);
#pragma unroll
    for (int i = 0; i < M; ++i) {
        order[i] = METHOD == LU ? job.order[factors * N + i] : i;
        if (METHOD == QR && i < N) scales[i] = job.reflector_scales[factors * N + i];
    }
    tile.deal(job.matrices, a);
    for (u64 side = job.first_side(); side < job.right_sides; side += job.side_groups) {
        const real* rhs = job.rhs.lane(tile.lane) + side * M;
        real b[M];
#pragma unroll
        for (int i = 0; i < M; ++i) b[i] = rhs[order[i]];
        forward(a, scales, b);
        const bool finite = backward(a, b);
        tile.store<N>(job.result + side * N, job.result_stride, b, !finite);
        if (job.right_sides == 1 && tile.is_wanted()) job.report_substituted(tile.lane, finite);
    }
}

#endif
