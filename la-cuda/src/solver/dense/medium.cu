// LU and Cholesky of n ≤ N ≤ 64. A group of GROUP threads takes a lane, each with ROWS rows in
// registers.
//
// Rows never move: a pivot row is copied to shared memory, where the others read it and where it
// stays as a row of the upper factor. Each step shifts a thread's rows one place left, so the
// pivot column is always register 0 and the loop over steps need not be unrolled. The rows narrow
// by STAGE registers every STAGE steps.

#include "substitution.cuh"

#define ROWS ((N + GROUP - 1) / GROUP)
#define STAGE (N <= 32 ? 4 : 8)

// The longest rows take just over the 168 registers that let a multiprocessor hold six blocks.
// A few spills cost less than the sixth block gains.
#if ROWS * N * REAL_BYTES == 512
#define ELIMINATION_BOUNDS __launch_bounds__(THREADS, 6)
#else
#define ELIMINATION_BOUNDS __launch_bounds__(THREADS)
#endif

// Row k of the upper factor starts at its diagonal. After its `width_of(k)` entries come its
// right-hand side and the reciprocal of its diagonal.
__device__ constexpr int width_of(int k) { return N - k / STAGE * STAGE; }

__device__ constexpr int start_of(int k) {
    return k * (width_of(k) + 2) + STAGE * STAGE * (k / STAGE) * (k / STAGE + 1) / 2;
}

// Orders candidates by the leading bits of their size (NaN highest), then by lowest row.
__device__ inline unsigned pivot_key(real x, int row) {
#if REAL_BYTES == 8
    const unsigned leading = (unsigned)((u64)__double_as_longlong(x) >> 32);
#else
    const unsigned leading = __float_as_uint(x);
#endif
    return (leading | 0x8000003fu) - row;
}

struct Elimination {
    int n, thread;
    u64 lane;
    bool wanted;
    real* upper;
    real* result;
    real a[ROWS][N], b[ROWS];
    // The step at which each row was the pivot, or -1 so far.
    int position[ROWS];

    __device__ int row(int i) const { return thread + GROUP * i; }

    __device__ real upper_entry(int row, int column) const { return upper[start_of(row) + column - row]; }

    // How many entries of a row are read.
    __device__ int length_of(int row) const { return row >= n ? 0 : METHOD == CHOLESKY ? row + 1 : n; }

#ifdef ROW_MAJOR
    // Threads that each read their own row would each touch another cache line. So they read along the rows
    // together, half the columns at a time, and pass the entries through the memory of the upper factor.
    __device__ __forceinline__ void load_rows(const real* matrix) {
        constexpr int HALF = N / 2, PITCH = HALF + 1;
        static_assert(N % 2 == 0 && N * PITCH <= start_of(N), "half the matrix must fit");
#pragma unroll
        for (int first = 0; first < N; first += HALF) {
#pragma unroll
            for (int base = 0; base < N * HALF; base += GROUP) {
                const int r = (base + thread) / HALF, c = (base + thread) % HALF;
                const real entry = first + c < length_of(r) ? matrix[r * n + first + c] : 0;
                if (r < N) upper[r * PITCH + c] = entry;
            }
            sync_group();
#pragma unroll
            for (int i = 0; i < ROWS; ++i)
#pragma unroll
                for (int c = 0; c < HALF; ++c) a[i][first + c] = row(i) < N ? upper[row(i) * PITCH + c] : 0;
            sync_group();
        }
    }
#else
    __device__ __forceinline__ void load_rows(const real* matrix) {
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const int end = length_of(row(i));
#pragma unroll
            for (int j = 0; j < N; ++j) a[i][j] = j < end ? matrix[j * n + row(i)] : 0;
        }
    }
#endif

    // Says whether any lane of the warp is wanted.
    __device__ __forceinline__ bool load(const Dense& job) {
        __shared__ Pair uppers[THREADS / GROUP][start_of(N) / 2 + 1];
        upper = (real*)uppers[threadIdx.x / GROUP];
        n = (int)job.rows;
        thread = threadIdx.x % GROUP;
        if (!find_lane<GROUP>(job, blockIdx.x, lane, wanted)) return false;
        result = job.result_of(lane);
        load_rows(job.matrices.lane(lane));
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            b[i] = FUSED && row(i) < n ? job.rhs.lane(lane)[row(i)] : 0;
            position[i] = row(i) < n ? -1 : N;
        }
        return true;
    }

    // Chooses pivot `k`, publishes its row, and gives each row's multiplier.
    template <int WIDTH> __device__ __forceinline__ void pivot_lu(int k, Pair* pivot, real (&multipliers)[ROWS]) {
        unsigned key = 0;
        real candidate = 1;
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const unsigned mine = position[i] < 0 ? pivot_key(a[i][0], row(i)) : 0;
            if (mine > key) {
                key = mine;
                candidate = a[i][0];
            }
        }
        // Every thread inverts its own candidate while the search runs.
        const int chosen = 63 - (group_max(key) & 63);
        const real own_reciprocal = 1 / candidate;
#pragma unroll
        for (int i = 0; i < ROWS; ++i)
            if (row(i) == chosen) {
                position[i] = k;
#pragma unroll
                for (int j = 0; j < WIDTH; j += 2) pivot[j / 2] = {a[i][j], a[i][j + 1]};
                pivot[WIDTH / 2] = {b[i], own_reciprocal};
            }
        sync_group();
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            multipliers[i] = quotient(a[i][0], pivot[0].first, pivot[WIDTH / 2].second);
            if (!FUSED && wanted && position[i] < 0) result[k * n + row(i)] = multipliers[i];
        }
    }

    // A pivot that fails is left on the diagonal in place of its root.
    template <int WIDTH> __device__ __forceinline__ void pivot_cholesky(int k, Pair* pivot, real (&multipliers)[ROWS]) {
#pragma unroll
        for (int i = (N - WIDTH) / GROUP; i < ROWS; ++i)
            if (row(i) == k) {
                const real root = a[i][0] > 0 ? sqrt(a[i][0]) : a[i][0], reciprocal = 1 / root;
                pivot[0].first = root;
                pivot[WIDTH / 2] = {quotient(b[i], root, reciprocal), reciprocal};
            }
        sync_group();
#pragma unroll
        for (int i = (N - WIDTH) / GROUP; i < ROWS; ++i) {
            multipliers[i] = quotient(a[i][0], pivot[0].first, pivot[WIDTH / 2].second);
            if (row(i) > k && row(i) < N) ((real*)pivot)[row(i) - k] = multipliers[i];
        }
        sync_group();
    }

    template <int WIDTH> __device__ __forceinline__ void eliminate() {
        // Cholesky takes the rows in order, so a thread's first ones are finished early.
        constexpr int FIRST = METHOD == CHOLESKY ? (N - WIDTH) / GROUP : 0;
        Pair* pivot = (Pair*)(upper + start_of(N - WIDTH));
#pragma unroll 1
        for (int k = N - WIDTH; k < min(n, N - WIDTH + STAGE); ++k, pivot += WIDTH / 2 + 1) {
            real multipliers[ROWS];
            if (METHOD == LU) pivot_lu<WIDTH>(k, pivot, multipliers);
            else pivot_cholesky<WIDTH>(k, pivot, multipliers);
#pragma unroll
            for (int j = 0; j < WIDTH; j += 2) {
                const Pair pair = pivot[j / 2];
#pragma unroll
                for (int i = FIRST; i < ROWS; ++i) {
                    if (j > 0) a[i][j - 1] = fma(-multipliers[i], pair.first, a[i][j]);
                    a[i][j] = fma(-multipliers[i], pair.second, a[i][j + 1]);
                }
            }
#pragma unroll
            for (int i = FIRST; i < ROWS; ++i)
                if (FUSED) b[i] = fma(-multipliers[i], pivot[WIDTH / 2].first, b[i]);
        }
        if constexpr (WIDTH > STAGE) eliminate<WIDTH - STAGE>();
    }

    __device__ __forceinline__ Failure factor() {
        eliminate<N>();
        unsigned first = 0;
#pragma unroll
        for (int i = 0; i < ROWS; ++i)
            if (row(i) < n) {
                const real pivot = upper[start_of(row(i))];
                const int verdict = METHOD == LU ? rank_verdict(pivot, 0) : cholesky_verdict(pivot);
                first = max(first, failure_key(verdict, row(i)));
            }
        return first_failure(first);
    }
};

#if FUSED

extern "C" __global__ void ELIMINATION_BOUNDS dense_solve(Dense job) {
    Elimination work;
    if (!work.load(job)) return;
    Failure failure = work.factor();
    if (work.thread >= SOLVERS) return;

    Substitution solver{work.n, work.thread};
    const real* rows[SOLVER_ROWS];
#pragma unroll
    for (int i = 0; i < SOLVER_ROWS; ++i) {
        const int row = min(solver.row(i), work.n - 1);
        const real* start = work.upper + start_of(row);
        solver.diagonal[i] = start[0];
        solver.x[i] = start[width_of(row)];
        solver.reciprocal[i] = start[width_of(row) + 1];
        rows[i] = start - row;
    }
    Screen<SOLVER_ROWS> screen;
    if (!solver.backward([&](int i, int k) { return rows[i][k]; }, screen)) failure.note(STATUS_NOT_FINITE, -1);
    const bool passed = screen.passes(job, work.n, solver.reciprocal, [&](int i, int k) { return work.upper_entry(i, k); });
    if (!work.wanted) return;
    solver.store(work.result, failure.failed());
    if (work.thread == 0) job.report_factored(work.lane, failure, passed);
}

#else

extern "C" __global__ void ELIMINATION_BOUNDS dense_factor(Dense job) {
    Elimination work;
    if (!work.load(job)) return;
    const Failure failure = work.factor();
    const int n = work.n;
    const bool passed =
        work.thread < SOLVERS && passes_screen<SOLVER_ROWS>(job, n, [&](int i, int k) { return work.upper_entry(i, k); });
    if (METHOD == LU) {
        // Each row's multipliers were written where the row began; they move to where it ended.
#pragma unroll
        for (int i = 0; i < ROWS; ++i)
#pragma unroll
            for (int j = 0; j < N; ++j)
                if (work.wanted && work.row(i) < n && j < work.position[i])
                    work.a[i][j] = work.result[j * n + work.row(i)];
        sync_group();
    }
    if (!work.wanted) return;
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        if (work.row(i) >= n) continue;
        const int row = METHOD == LU ? work.position[i] : work.row(i);
        const real* upper_row = work.upper + start_of(row) - row;
        if (METHOD == LU) job.order[work.lane * n + row] = work.row(i);
#pragma unroll
        for (int j = 0; j < N; ++j) {
            if (j >= n) continue;
            real value;
            if (METHOD == LU) value = j < row ? work.a[i][j] : upper_row[j];
            else value = j <= row ? work.upper[start_of(j) + row - j] : 0;
            work.result[j * n + row] = failure.failed() ? real_nan() : value;
        }
    }
    if (work.thread == 0) job.report_factored(work.lane, failure, passed);
}

// SOLVERS threads take a lane.
extern "C" __global__ void __launch_bounds__(THREADS) dense_substitute(Dense job) {
    u64 lane;
    bool wanted;
    if (!find_lane<SOLVERS>(job, job.block(), lane, wanted)) return;
    const int n = (int)job.rows;
    const real* __restrict__ factors = job.matrices.lane(lane);

    Substitution solver{n, (int)(threadIdx.x % SOLVERS)};
    unsigned order[SOLVER_ROWS];
#pragma unroll
    for (int i = 0; i < SOLVER_ROWS; ++i) {
        const int row = min(solver.row(i), n - 1);
        order[i] = METHOD == LU ? job.order[job.owner(lane) * n + row] : row;
        solver.diagonal[i] = factors[row * n + row];
        solver.reciprocal[i] = 1 / solver.diagonal[i];
    }
    const auto stored = [&](int i, int k) { return factors[k * n + solver.row(i)]; };
    const auto mirrored = [&](int i, int k) { return factors[solver.row(i) * n + k]; };
    for (u64 side = job.first_side(); side < job.right_sides; side += job.side_groups) {
#pragma unroll
        for (int i = 0; i < SOLVER_ROWS; ++i) solver.x[i] = job.rhs.lane(lane)[side * n + order[i]];
        solver.forward<METHOD == LU>(stored);
        const bool finite = METHOD == LU ? solver.backward(stored, NoScreen()) : solver.backward(mirrored, NoScreen());
        if (!wanted) continue;
        solver.store(job.result_of(lane) + side * n, !finite);
        if (job.right_sides == 1 && solver.thread == 0) job.report_substituted(lane, finite);
    }
}

#endif
