// Householder QR of m ≤ N ≤ 64 rows. A group of GROUP threads takes a lane, each with a column in
// registers, so a reflection needs no sum across threads.
//
// Each step shifts the columns up one place, so the pivot row is always register 0 and the loop over
// steps need not be unrolled. The columns shorten by STAGE registers every STAGE steps. Each is held
// in a unit of its own, a power of two, so that squares neither overflow nor vanish.

#include "screen.cuh"

#define STAGE 8
// Odd, so that the threads' columns start in different banks.
#define PITCH (N + 1)

struct Solvers {
    __device__ unsigned rank() const { return threadIdx.x % SOLVERS; }
    __device__ unsigned size() const { return SOLVERS; }
    __device__ void sync() const { __syncwarp(); }
};

// Replaces the right-hand side `x`, in shared memory, with its solution, and says whether that is finite.
__device__ inline bool substitute(Strided factors, const real* scales, int m, int n, real* x) {
    const Solvers team;
    for (int k = 0; k < n; ++k) {
        team.sync();
        reflect(factors.data + k * factors.column_stride, scales[k], k, m, x, SOLVERS);
    }
    team.sync();
    team_backward(team, factors, n, x);
    real poison = 0;
    for (int i = team.rank(); i < n; i += SOLVERS) poison = fma(x[i], (real)0, poison);
    return group_sum(poison, SOLVERS) == 0;
}

__device__ inline void store(real* solution, const real* x, int n, bool failed) {
    for (int i = Solvers().rank(); i < n; i += SOLVERS) solution[i] = failed ? real_nan() : x[i];
}

__device__ inline real power_of_two_below(double x) { return __longlong_as_double(__double_as_longlong(x) & 0x7ffll << 52); }

struct Workspace {
    // The pivot column. The next step writes the other copy while this one is still read.
    Pair published[2][N / 2];
    real factors[GROUP * PITCH], scales[GROUP], x[FUSED ? N : 1], squares;
};

struct Triangulation {
    int m, n, thread;
    u64 lane;
    bool wanted;
    Workspace* shared;
    // `above` is the largest entry that this thread's column has left in R, above the diagonal.
    real a[N], unit, above;

    // Says whether any lane of the warp is wanted.
    __device__ __forceinline__ bool load(const Dense& job) {
        __shared__ Workspace workspaces[THREADS / GROUP];
        shared = workspaces + threadIdx.x / GROUP;
        m = (int)job.rows, n = (int)job.columns;
        thread = threadIdx.x % GROUP;
        if (!find_lane<GROUP>(job, blockIdx.x, lane, wanted)) return false;
        const real* matrix = job.matrices.lane(lane);
        for (int i = thread; i < m; i += GROUP) {
            for (int j = 0; j < n; ++j)
                start_copy(shared->factors + j * PITCH + i, matrix + j * COLUMN_STEP(m) + i * ROW_STEP(n));
            if (FUSED) start_copy(shared->x + i, job.rhs.lane(lane) + i);
        }
        finish_copies();
        sync_group();
        real largest = 0;
#pragma unroll
        for (int i = 0; i < N; ++i) {
            a[i] = i < m && thread < n ? shared->factors[thread * PITCH + i] : 0;
            largest = fmax(largest, fabs(a[i]));
        }
        unit = power_of_two_below(norm_unit(largest));
        above = 0;
        const real per_unit = 1 / unit;
#pragma unroll
        for (int i = 0; i < N; ++i) a[i] *= per_unit;
        return true;
    }

    template <int HEIGHT> __device__ __forceinline__ void triangulate() {
#pragma unroll 1
        for (int k = N - HEIGHT; k < min(n, N - HEIGHT + STAGE); ++k) {
            Pair* column = shared->published[k % 2];
            if (thread == k) {
#pragma unroll
                for (int i = 0; i < HEIGHT; i += 2) column[i / 2] = {a[i], a[i + 1]};
            }
            sync_group();
            real sums[4] = {};
#pragma unroll
            for (int i = 0; i < HEIGHT; i += 2) {
                const Pair pair = column[i / 2];
                if (i > 0) sums[i % 4] = fma(pair.first, a[i], sums[i % 4]);
                sums[i % 4 + 1] = fma(pair.second, a[i + 1], sums[i % 4 + 1]);
            }
            const real tails = (sums[0] + sums[1]) + (sums[2] + sums[3]);
            if (thread == k) shared->squares = tails;
            sync_group();

            const real head = column[0].first;
            const Reflection reflection(head, sqrt(fma(head, head, shared->squares)));
            const real amount = -reflection.scale * fma(reflection.tail_scale, tails, a[0]);
            const real entry = unit * (thread == k ? reflection.diagonal : a[0] + amount);
            if (thread >= k) shared->factors[thread * PITCH + k] = entry;
            if (thread > k) above = fmax(above, fabs(entry));
            if (thread == k) shared->scales[k] = reflection.scale;
            for (int i = 1 + thread; i < m - k; i += GROUP)
                shared->factors[k * PITCH + k + i] = ((real*)column)[i] * reflection.tail_scale;

            const real weight = amount * reflection.tail_scale;
#pragma unroll
            for (int i = 0; i < HEIGHT; i += 2) {
                const Pair pair = column[i / 2];
                if (i > 0) a[i - 1] = fma(weight, pair.first, a[i]);
                a[i] = fma(weight, pair.second, a[i + 1]);
            }
            a[HEIGHT - 1] = 0;
        }
        if constexpr (HEIGHT > STAGE && N - HEIGHT + STAGE < GROUP) triangulate<HEIGHT - STAGE>();
    }

    __device__ __forceinline__ Failure factor() {
        triangulate<N>();
        sync_group();
        unsigned key = 0;
        if (thread < n)
            key = failure_key(rank_verdict(shared->factors[thread * PITCH + thread], rounding_residue(above, m)), thread);
        return first_failure(key);
    }

    // The first SOLVERS threads call this.
    __device__ __forceinline__ bool screen(const Dense& job) const {
        bool passed = passes_screen<GROUP / SOLVERS>(job, n, [&](int i, int k) { return shared->factors[k * PITCH + i]; });
#pragma unroll
        for (int i = 0; i < GROUP / SOLVERS; ++i) passed &= scale_passes_screen(shared->scales[min(thread + SOLVERS * i, n - 1)]);
        return all_solvers(passed);
    }
};

#if FUSED

extern "C" __global__ void __launch_bounds__(THREADS) dense_solve(Dense job) {
    Triangulation work;
    if (!work.load(job)) return;
    Failure failure = work.factor();
    if (work.thread >= SOLVERS) return;
    const bool passed = work.screen(job);
    Workspace& shared = *work.shared;
    if (!substitute({shared.factors, 1, PITCH}, shared.scales, work.m, work.n, shared.x)) failure.note(STATUS_NOT_FINITE, -1);
    if (!work.wanted) return;
    store(job.result_of(work.lane), shared.x, work.n, failure.failed());
    if (work.thread == 0) job.report_factored(work.lane, failure, passed);
}

#else

extern "C" __global__ void __launch_bounds__(THREADS) dense_factor(Dense job) {
    Triangulation work;
    if (!work.load(job)) return;
    const Failure failure = work.factor();
    const bool passed = work.thread < SOLVERS && work.screen(job);
    if (!work.wanted) return;
    real* result = job.result_of(work.lane);
    for (int i = work.thread; i < work.m; i += GROUP)
        for (int j = 0; j < work.n; ++j)
            result[j * work.m + i] = failure.failed() ? real_nan() : work.shared->factors[j * PITCH + i];
    if (work.thread < work.n)
        job.reflector_scales[work.lane * work.n + work.thread] = failure.failed() ? real_nan() : work.shared->scales[work.thread];
    if (work.thread == 0) job.report_factored(work.lane, failure, passed);
}

// SOLVERS threads take a lane.
extern "C" __global__ void __launch_bounds__(THREADS) dense_substitute(Dense job) {
    __shared__ real sides[THREADS / SOLVERS][N];
    u64 lane;
    bool wanted;
    if (!find_lane<SOLVERS>(job, job.block(), lane, wanted)) return;
    const int m = (int)job.rows, n = (int)job.columns, thread = Solvers().rank();
    real* x = sides[threadIdx.x / SOLVERS];
    for (u64 side = job.first_side(); side < job.right_sides; side += job.side_groups) {
        for (int i = thread; i < m; i += SOLVERS) x[i] = job.rhs.lane(lane)[side * m + i];
        const bool finite = substitute({job.matrices.lane(lane), 1, job.rows}, job.reflector_scales + job.owner(lane) * n, m, n, x);
        if (!wanted) continue;
        store(job.result_of(lane) + side * n, x, n, !finite);
        if (job.right_sides == 1 && thread == 0) job.report_substituted(lane, finite);
    }
}

#endif
