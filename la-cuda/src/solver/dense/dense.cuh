// The arguments of every dense kernel. `mod.rs` fills them in.
#pragma once

#include "rounding.cuh"

#define LU 0
#define CHOLESKY 1
#define QR 2

// Added to the status of a lane that `dense_review` must look at. That kernel takes it off again.
#define SUSPECT 0x100

// The layout of an m × n matrix that is to be factored: the distance from one row or column to the next, and
// where entry (i, j) lies. Stored factors are always column-major.
#ifdef ROW_MAJOR
#define ROW_STEP(n) (n)
#define COLUMN_STEP(m) 1
#else
#define ROW_STEP(n) 1
#define COLUMN_STEP(m) (m)
#endif
#define INPUT_INDEX(i, j, m, n) ((j) * COLUMN_STEP(m) + (i) * ROW_STEP(n))

using Source = Lanes<const real>;

// One lane's QR factors with exchanges of rows and columns, which it solves with if the review left it any.
struct PivotedFactors {
    u64 m, n;
    // `R`, and below it the tangent of the rotation that cleared each entry.
    real* a;
    // The rows heaviest first, and then the row and the column that each step exchanged with its own.
    unsigned *order, *rows, *columns;

    __device__ PivotedFactors(u64 m, u64 n, real* memory)
        : m(m), n(n), a(memory), order((unsigned*)(a + m * n)), rows(order + m), columns(rows + n) {}

    // `pivoted_qr_len` of `mod.rs`.
    __device__ static u64 len(u64 m, u64 n) { return m * n + m + 2 * n; }
};

struct Dense {
    u64 lanes, rows, columns, right_sides;
    // This many consecutive blocks share out the right-hand sides of the same lanes.
    u64 side_groups;
    // The matrices to factor, or the factors to solve with.
    Source matrices;
    Source rhs;
    // How many consecutive lanes solve with the same factors.
    Divisor sharing;
    const int* active;
    // Written when factoring and read when substituting.
    unsigned* order;
    real* reflector_scales;
    const int* factor_statuses;
    const i64* factor_pivots;
    // The factors or the solutions.
    real* result;
    u64 result_stride;
    // Null if nobody asks how the lanes ended.
    int* statuses;
    i64* failed_pivots;
    double screen_limit;
    // For stored factors of QR, which lanes have pivoted ones, and room for them in every lane. Otherwise null.
    int* pivoted_flags;
    real* pivoted_factors;

    __device__ unsigned block() const { return side_groups == 1 ? blockIdx.x : blockIdx.x / (unsigned)side_groups; }
    __device__ unsigned first_side() const { return blockIdx.x - block() * (unsigned)side_groups; }
    __device__ u64 owner(u64 lane) const { return sharing.quotient(lane); }
    __device__ real* result_of(u64 lane) const { return result + lane * result_stride; }

    __device__ bool is_pivoted(u64 lane) const { return pivoted_flags && pivoted_flags[owner(lane)]; }
    __device__ PivotedFactors pivoted_of(u64 lane) const {
        return {rows, columns, pivoted_factors + owner(lane) * PivotedFactors::len(rows, columns)};
    }

    // Whether a lane is for the tuned kernels. `dense_substitute_pivoted` takes the other active ones.
    __device__ bool takes(u64 lane) const { return is_active(active, lane) && !is_pivoted(lane); }

    __device__ void report(u64 lane, Failure failure) const {
        statuses[lane] = failure.status;
        failed_pivots[lane] = failure.pivot;
    }

    // Reports a lane that has just been factored. A failure is reviewed too, since rounding may be its cause.
    __device__ void report_factored(u64 lane, Failure failure, bool passed_screen) const {
        const bool is_suspect = failure.pivot >= 0 || !passed_screen;
        report(lane, {failure.status | (is_suspect ? SUSPECT : 0), failure.pivot});
    }

    // The screen's verdict on an entry of the probe, given the ends of that column of the upper factor.
    __device__ bool passes_screen(real probed, real top, real diagonal) const {
        return fabs(probed) * (fabs(top) + fabs(diagonal)) < (real)screen_limit;
    }

    // With several right-hand sides `dense_settle` writes the status instead.
    __device__ void report_substituted(u64 lane, bool finite) const {
        if (!statuses) return;
        const int factored = factor_statuses[owner(lane)];
        if (factored != STATUS_SUCCESS) report(lane, {factored, factor_pivots[owner(lane)]});
        else report(lane, {finite ? STATUS_SUCCESS : STATUS_NOT_FINITE, -1});
    }
};

// An entry of the screen's probe, from the `sum` of what later entries contribute to it.
__device__ inline real probe_entry(real sum, real reciprocal) { return (sum + copysign((real)1, sum)) * reciprocal; }

// The screen's verdict on the scale of a reflection, which is near 1 if the pivot row is much lighter than another.
__device__ inline bool scale_passes_screen(real scale) { return scale > 1 + sqrt(REAL_EPSILON); }

// The Householder reflection that takes a column to `(diagonal, 0, …)`. Its vector is 1 followed
// by the column's other entries times `tail_scale`.
struct Reflection {
    real diagonal, scale, tail_scale;

    __device__ Reflection(real head, real norm) {
        diagonal = head < 0 ? norm : -norm;
        scale = (diagonal - head) / diagonal;
        tail_scale = 1 / (head - diagonal);
    }
};

// Applies the reflection stored below `vector[k]` to `target`. Groups of `width` threads take a
// target each, or none if it is null; the whole warp calls this.
template <class Index>
__device__ inline void reflect(const real* vector, real scale, Index k, Index m, real* target, unsigned width) {
    const Index first = k + threadIdx.x % width, end = target ? m : 0;
    real along = 0;
    for (Index i = first; i < end; i += width) along = fma(i == k ? 1 : vector[i], target[i], along);
    const real amount = -scale * group_sum(along, width);
    for (Index i = first; i < end; i += width) target[i] = fma(amount, i == k ? 1 : vector[i], target[i]);
}

// Norms are summed in this unit, the largest entry, so that squares neither overflow nor vanish.
__device__ inline real norm_unit(real largest) { return largest >= REAL_MIN ? largest : REAL_MIN; }

// What rounding alone leaves of a column that lies in the span of those before it.
__device__ inline real rounding_residue(real largest_above, u64 rows) { return tolerance(rows) * largest_above; }
