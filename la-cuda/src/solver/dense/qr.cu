// Householder QR of m ≤ N ≤ 64 rows. A group of GROUP threads, within one warp, takes a lane.
//
// The threads form a grid of DOWN × ACROSS, over which the entries are dealt in turn, so that all of them stay
// busy as the matrix shrinks. Each holds HEIGHT × WIDTH entries in registers. A step passes one column through shared
// memory, where a value that is read serves WIDTH columns, and sums over only DOWN threads. Every STAGE steps, the
// loop is compiled again without the rows and columns that are finished.
//
// A wide matrix is taken in two PANELS of columns, which halves the threads that a lane needs. The second starts with
// the first one's reflections. `family.rs` chooses these sizes.

#include "substitution.cuh"
#include "unit.cuh"

#define ACROSS (GROUP / DOWN)
#define HEIGHT (N / DOWN)
#define PANEL (WIDTH * ACROSS)
#define COLUMNS (PANELS * PANEL < N ? PANELS * PANEL : N)
#define STAGE 4

static_assert(STAGE % DOWN == 0 && ACROSS % STAGE == 0, "a stage finishes whole rows of the grid, within one of its widths");

// Whether `row`, which is known to be under `end`, is one of the `m`. Fewer than 8 of the N are padding.
__device__ inline bool is_row(int row, int end, int m) { return end <= N - 8 || row < m; }

__device__ inline bool has_row(const Substitution& side, int i, int m) { return is_row(side.row(i), GROUP * (i + 1), m); }

// The number of columns, in a form that shows the compiler its limit.
__device__ inline int columns_of(const Dense& job) { return min((int)job.columns, COLUMNS); }

// A reflection as the factors store it, with its vector laid out as a right-hand side is. The default changes nothing.
struct StoredReflection {
    real vector[SOLVER_ROWS] = {}, scale = 0;

    // `tail(i)` is the entry in this thread's row `i`, and is asked for only between rows `k` and `m`.
    template <class Tail> __device__ __forceinline__ void set(const Substitution& side, int k, int m, real own_scale, Tail tail) {
        scale = own_scale;
#pragma unroll
        for (int i = 0; i < SOLVER_ROWS; ++i) vector[i] = side.row(i) > k && has_row(side, i, m) ? tail(i) : side.row(i) == k;
    }

    __device__ __forceinline__ void apply(Substitution& side) const {
        real along = 0;
#pragma unroll
        for (int i = 0; i < SOLVER_ROWS; ++i) along = fma(vector[i], side.x[i], along);
        const real amount = -scale * group_sum(along, GROUP);
#pragma unroll
        for (int i = 0; i < SOLVER_ROWS; ++i) side.x[i] = fma(amount, vector[i], side.x[i]);
    }
};

__device__ inline void load_side(Substitution& side, const real* rhs, int m) {
#pragma unroll
    for (int i = 0; i < SOLVER_ROWS; ++i) side.x[i] = has_row(side, i, m) ? rhs[side.row(i)] : 0;
}

template <class Upper> __device__ inline void load_diagonal(Substitution& side, Upper upper) {
#pragma unroll
    for (int i = 0; i < SOLVER_ROWS; ++i) {
        const int row = min(side.row(i), side.n - 1);
        side.diagonal[i] = upper(row, row);
        side.reciprocal[i] = 1 / side.diagonal[i];
    }
}

// The entries in the first `columns` columns of R.
__device__ constexpr unsigned triangle(unsigned columns) { return columns * (columns + 1) / 2; }

struct Workspace {
    union {
        // R, column after column. A panel's columns are written when it is finished.
        real upper[triangle(COLUMNS)];
        struct {
            real first_panel[PANELS > 1 ? triangle(PANEL) : 1];
            // The pivot columns. The last panel takes turns between two, and the one before it keeps them all.
            Pair columns[PANELS > 1 ? PANEL : 2][N / 2];
        } published;
    };
    // Of each reflection, its diagonal and its scale.
    Pair outcomes[COLUMNS];
    // Of each reflection that the last panel must catch up on, its lead and its gain.
    Pair kept[PANELS > 1 ? PANEL : 1];
};

// Neighbouring lanes start 8 values apart, modulo 16, so that they read from different banks.
constexpr int WORKSPACE_PAIRS = (sizeof(Workspace) / sizeof(Pair) + 3) / 8 * 8 + 4;

struct Triangulation {
    int m, n, thread, down, across;
    u64 lane;
    bool wanted;
    Workspace* shared;
    real* result;
    real a[WIDTH][HEIGHT];
    Unit units[WIDTH];
    unsigned first_failure_key;
    // The right-hand side takes each reflection a step late, while the next one waits for its square root.
    Substitution side;
    StoredReflection pending;

    __device__ int row(int i) const { return down + DOWN * i; }
    __device__ int column(int panel, int j) const { return panel * PANEL + across + ACROSS * j; }
    __device__ real upper(int row, int column) const { return shared->upper[triangle(column) + row]; }

    // Where a row lies in a published column, in which each thread's rows are in pairs.
    __device__ static unsigned place(unsigned row) { return row / (2 * DOWN) * (2 * DOWN) + row % DOWN * 2 + row / DOWN % 2; }

    // Combines the values of the DOWN threads that share a column.
    template <class T, class Combine> __device__ static T over_column(T value, Combine combine) {
#pragma unroll
        for (int step = 1; step < DOWN; step *= 2) value = combine(value, __shfl_xor_sync(FULL_WARP, value, 2 * step));
        return value;
    }
    __device__ static real column_sum(real x) { return over_column(x, [](real x, real y) { return x + y; }); }
    __device__ static unsigned column_max(unsigned x) { return over_column(x, [](unsigned x, unsigned y) { return max(x, y); }); }

    // Says whether any lane of the warp is wanted.
    __device__ __forceinline__ bool begin(const Dense& job) {
        __shared__ Pair workspaces[THREADS / GROUP][WORKSPACE_PAIRS];
        shared = (Workspace*)workspaces[threadIdx.x / GROUP];
        m = (int)job.rows, n = columns_of(job);
        thread = threadIdx.x % GROUP;
        // Shared memory is fastest when pairs of threads read the same values, and those that write are close together.
        down = thread / 2 % DOWN, across = thread / (2 * DOWN) * 2 + thread % 2;
        if (!find_lane<GROUP>(job, blockIdx.x, lane, wanted)) return false;
        result = job.result_of(lane);
        first_failure_key = 0;
        side.n = n, side.thread = thread;
        if (FUSED) load_side(side, job.rhs.lane(lane), m);
        return true;
    }

    // Rows past the last are zero. Columns past the last repeat it, to no effect.
    __device__ __forceinline__ void load_panel(const real* matrix, int panel) {
#pragma unroll
        for (int j = 0; j < WIDTH; ++j) {
            const real* first = matrix + INPUT_INDEX(down, min(column(panel, j), n - 1), m, n);
#pragma unroll
            for (int i = 0; i < HEIGHT; ++i) a[j][i] = is_row(row(i), DOWN * (i + 1), m) ? first[DOWN * i * ROW_STEP(n)] : 0;
        }
#pragma unroll
        for (int j = 0; j < WIDTH; ++j) {
            unsigned largest = 0;
#pragma unroll
            for (int i = 0; i < HEIGHT; ++i) largest = max(largest, leading_word(a[j][i]));
            units[j] = Unit::near(column_max(largest));
#pragma unroll
            for (int i = 0; i < HEIGHT; ++i) a[j][i] *= units[j].reciprocal();
        }
    }

    // This thread's rows of the column `published` at step `k`, with zeros above the pivot row.
    template <int START> __device__ __forceinline__ void read_column(const Pair* published, int k, real (&u)[HEIGHT]) const {
#pragma unroll
        for (int i = START / DOWN / 2 * 2; i < HEIGHT; i += 2) {
            const Pair pair = published[i / 2 * DOWN + down];
            u[i] = pair.first, u[i + 1] = pair.second;
        }
#pragma unroll
        for (int i = START / DOWN; i < (START + STAGE) / DOWN; ++i) u[i] = row(i) < k ? 0 : u[i];
    }

    // Reflects the columns after `k`. The sums reach the pivot row last, so they need not wait for `lead`.
    template <int PANEL_INDEX, int START> __device__ __forceinline__ void reflect_panel(int k, real (&u)[HEIGHT], real lead, real gain) {
        constexpr int TOP = START / DOWN, DONE = START - PANEL_INDEX * PANEL, LEFT = DONE < 0 ? 0 : DONE / ACROSS;
#pragma unroll
        for (int i = TOP; i < (START + STAGE) / DOWN; ++i) u[i] = row(i) == k ? lead : u[i];
        real weights[WIDTH] = {};
#pragma unroll
        for (int i = HEIGHT - 1; i >= TOP; --i)
#pragma unroll
            for (int j = LEFT; j < WIDTH; ++j) weights[j] = fma(u[i], a[j][i], weights[j]);
#pragma unroll
        for (int j = LEFT; j < WIDTH; ++j) weights[j] = gain * column_sum(weights[j]);
        if (DONE >= 0 && column(PANEL_INDEX, LEFT) <= k) weights[LEFT] = 0;
#pragma unroll
        for (int j = LEFT; j < WIDTH; ++j)
#pragma unroll
            for (int i = TOP; i < HEIGHT; ++i) a[j][i] = fma(weights[j], u[i], a[j][i]);
    }

    // Gives the second panel the reflections of the first, from step `START` on.
    template <int START> __device__ __forceinline__ void catch_up() {
#pragma unroll 1
        for (int k = START; k < START + STAGE; ++k) {
            real u[HEIGHT];
            read_column<START>(shared->published.columns[k], k, u);
            const Pair kept = shared->kept[k];
            reflect_panel<1, START>(k, u, kept.first, kept.second);
        }
        if constexpr (START + STAGE < PANEL) catch_up<START + STAGE>();
    }

    // Takes the steps from `START` to the end of that panel.
    template <int START> __device__ __forceinline__ void triangulate() {
        constexpr int PANEL_INDEX = START / PANEL, TOP = START / DOWN, LEFT = START % PANEL / ACROSS;
        constexpr bool IS_LAST = PANEL_INDEX == PANELS - 1;
#pragma unroll 1
        for (int k = START; k < min(n, START + STAGE); ++k) {
            Pair* published = shared->published.columns[IS_LAST ? k % 2 : k];
            if (column(PANEL_INDEX, LEFT) == k) {
#pragma unroll
                for (int i = TOP / 2 * 2; i < HEIGHT; i += 2) published[i / 2 * DOWN + down] = {a[LEFT][i], a[LEFT][i + 1]};
            }
            __syncwarp();
            const real* entries = (const real*)published;
            // The start keeps the sum of a column of zeros normal, and its root vanishes in that column's unit.
            real u[HEIGHT], squares[2] = {REAL_MIN, 0};
            read_column<START>(published, k, u);
#pragma unroll
            for (int i = TOP; i < HEIGHT; ++i) squares[i % 2] = fma(u[i], u[i], squares[i % 2]);
            const UnitReflection reflection(entries[place(k)], column_sum(squares[0] + squares[1]));
            if (FUSED) pending.apply(side);
            real tails[SOLVER_ROWS];
#pragma unroll
            for (int i = 0; i < SOLVER_ROWS; ++i)
                tails[i] = GROUP * (i + 1) > START ? entries[place(min(side.row(i), N - 1))] * reflection.tail_scale : 0;
            reflect_panel<PANEL_INDEX, START>(k, u, reflection.lead, reflection.gain);

            if (FUSED) pending.set(side, k, m, reflection.scale, [&](int i) { return tails[i]; });
#pragma unroll
            for (int i = 0; i < SOLVER_ROWS; ++i)
                if (!FUSED && wanted && side.row(i) > k && has_row(side, i, m)) result[k * m + side.row(i)] = tails[i];
            if (thread == 0) shared->outcomes[k] = {reflection.diagonal, reflection.scale};
            if (thread == 0 && !IS_LAST) shared->kept[k] = {reflection.lead, reflection.gain};
        }
        if constexpr ((START + STAGE) % PANEL != 0 && START + STAGE < COLUMNS) triangulate<START + STAGE>();
    }

    // Writes a finished panel's columns of R, and judges their pivots.
    __device__ __forceinline__ void store_panel(int panel) {
        __syncwarp();
#pragma unroll
        for (int j = 0; j < WIDTH; ++j) {
            const int k = column(panel, j), rows = k < n ? k - down : 0;
            const real unit = units[j].value();
            real* entries = shared->upper + triangle(k);
            unsigned above = 0;
#pragma unroll
            for (int i = 0; i < HEIGHT; ++i)
                if (DOWN * i < panel * PANEL + ACROSS * (j + 1) && DOWN * i < rows) {
                    entries[row(i)] = a[j][i] * unit;
                    above = max(above, leading_word(a[j][i]));
                }
            const real negligible = rounding_residue(from_leading_word(column_max(above)) * unit, m);
            if (k < n && down == 0) {
                entries[k] = shared->outcomes[k].first * unit;
                first_failure_key = max(first_failure_key, failure_key(rank_verdict(entries[k], negligible), k));
            }
        }
        __syncwarp();
    }

    __device__ __forceinline__ Failure factor(const Dense& job) {
        load_panel(job.matrices.lane(lane), 0);
        triangulate<0>();
        store_panel(0);
#if PANELS > 1
        load_panel(job.matrices.lane(lane), 1);
        catch_up<0>();
        __syncwarp();
        triangulate<PANEL>();
        store_panel(1);
#endif
        return first_failure(first_failure_key);
    }

    __device__ __forceinline__ bool scales_pass_screen() const {
        bool passed = true;
        for (int k = thread; k < n; k += GROUP) passed &= scale_passes_screen(shared->outcomes[k].second);
        return all_solvers(passed);
    }
};

#if FUSED

extern "C" __global__ void __launch_bounds__(THREADS) dense_solve(Dense job) {
    Triangulation work;
    if (!work.begin(job)) return;
    Failure failure = work.factor(job);
    Substitution& side = work.side;
    work.pending.apply(side);
    const auto upper = [&](int i, int k) { return work.upper(i, k); };
    load_diagonal(side, upper);
    Screen<SOLVER_ROWS> screen;
    if (!side.backward([&](int i, int k) { return upper(side.row(i), k); }, screen)) failure.note(STATUS_NOT_FINITE, -1);
    const bool passed = screen.passes(job, work.n, side.reciprocal, upper) & work.scales_pass_screen();
    if (!work.wanted) return;
    side.store(work.result, failure.failed());
    if (work.thread == 0) job.report_factored(work.lane, failure, passed);
}

#else

extern "C" __global__ void __launch_bounds__(THREADS) dense_factor(Dense job) {
    Triangulation work;
    if (!work.begin(job)) return;
    const Failure failure = work.factor(job);
    const int m = work.m, n = work.n;
    const auto upper = [&](int i, int k) { return work.upper(i, k); };
    const bool passed = passes_screen<SOLVER_ROWS>(job, n, upper) & work.scales_pass_screen();
    if (!work.wanted) return;
    if (failure.failed()) {
        for (int at = work.thread; at < m * n; at += GROUP) work.result[at] = real_nan();
    } else {
        // The reflections' vectors are in place already.
#pragma unroll 4
        for (int k = 0; k < n; ++k)
#pragma unroll
            for (int i = 0; i < SOLVER_ROWS; ++i)
                if (work.side.row(i) <= k) work.result[k * m + work.side.row(i)] = upper(work.side.row(i), k);
    }
    for (int k = work.thread; k < n; k += GROUP)
        job.reflector_scales[work.lane * n + k] = failure.failed() ? real_nan() : work.shared->outcomes[k].second;
    if (work.thread == 0) job.report_factored(work.lane, failure, passed);
}

extern "C" __global__ void __launch_bounds__(THREADS) dense_substitute(Dense job) {
    u64 lane;
    bool wanted;
    if (!find_lane<GROUP>(job, job.block(), lane, wanted)) return;
    const int m = (int)job.rows, n = columns_of(job);
    const real* __restrict__ factors = job.matrices.lane(lane);
    const real* __restrict__ scales = job.reflector_scales + job.owner(lane) * n;

    Substitution side{n, (int)(threadIdx.x % GROUP)};
    load_diagonal(side, [&](int i, int k) { return factors[k * m + i]; });
    const auto stored = [&](int i, int k) { return factors[k * m + side.row(i)]; };
    for (u64 index = job.first_side(); index < job.right_sides; index += job.side_groups) {
        load_side(side, job.rhs.lane(lane) + index * m, m);
#pragma unroll 4
        for (int k = 0; k < n; ++k) {
            StoredReflection reflection;
            reflection.set(side, k, m, scales[k], [&](int i) { return stored(i, k); });
            reflection.apply(side);
        }
        const bool finite = side.backward(stored, NoScreen());
        if (!wanted) continue;
        side.store(job.result_of(lane) + index * n, !finite);
        if (job.right_sides == 1 && side.thread == 0) job.report_substituted(lane, finite);
    }
}

#endif
