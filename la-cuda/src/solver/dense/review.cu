// The review of the lanes that a factoring kernel has marked SUSPECT, as in la-core's `solver::rounding`.
// A block factors such a lane again, and then each of its threads judges a pivot.

#include "balance.cuh"
#include "block.cuh"
#include "scaled_rows.cuh"

// How many marks a thread loads before it looks at the first.
#define LOADS 16

extern __shared__ real stage[];

// The first pivot at fault, or else the largest amplification of any.
struct Verdict {
    Failure failure;
    real amplification;
};

struct Review {
    const Dense& job;
    int method;
    u64 m, n;
    const real* matrix;
    real* a;
    // The vectors of all pivots, in `n + 1` columns.
    real* vectors;
    // The columns' norms, or for LU the rows' exponents.
    real* sizes;
    // One value for each column, which serves each stage in turn.
    real* x;
    unsigned* order;

    // `review.rs` sizes the memory.
    __device__ Review(const Dense& job, int method, u64 lane, real* memory)
        : job(job), method(method), m(job.rows), n(job.columns), matrix(job.matrices.lane(lane)), a(memory),
          vectors(a + m * n), sizes(vectors + n * (n + 1)), x(sizes + n), order((unsigned*)(x + n)) {}

    // Judges the pivots before `failure`, at which the factorisation stopped.
    template <class Amplification> __device__ Verdict judge(Failure failure, Amplification amplification) const {
        const u64 good = failure.failed() ? failure.pivot : n;
        __syncthreads();
        for (u64 k = threadIdx.x; k < good; k += blockDim.x) x[k] = k == 0 ? 1 : amplification(k);
        __syncthreads();
        const real error = method == LU ? lu_tolerance(n) : tolerance(m);
        real largest = 1;
        u64 k = 0;
        for (; k < good && survives(x[k], error); ++k) largest = fmax(largest, x[k]);
        __syncthreads();
        if (k < good) failure = {method == CHOLESKY ? STATUS_NOT_POSITIVE_DEFINITE : STATUS_SINGULAR, (i64)k};
        return {failure, failure.failed() ? real_infinity() : largest};
    }

    __device__ Failure cholesky_or_qr() const {
        load_matrix(a, matrix, m, n, method);
        const Failure failure = method == CHOLESKY ? team_cholesky(OneBlock(), a, n) : factor_qr(a, m, n, x);
        const Strided upper = upper_factor(a, m, method);
        for (u64 k = threadIdx.x; k < n; k += blockDim.x) sizes[k] = norm_of(k + 1, [&](u64 i) { return upper(i, k); });
        const auto amplification = [&](u64 k) {
            const real squares = squared_column_norm(upper, k, [&](u64 j) { return sizes[j]; }, vectors + k * n);
            return method == CHOLESKY ? squares : sqrt(squares);
        };
        return judge(failure, amplification).failure;
    }

    // Follows `cholesky_or_qr`. If pivoted factors are much better than the `plain` ones, they give the lane's results.
    __device__ __noinline__ Failure qr(u64 lane, Failure plain) const {
        const PivotedQr pivoted(m, n, a);
        if (!pivot_if_better(job, matrix, pivoted, plain.pivot >= 0, pivoted.units + n)) return plain;
        if (job.rhs.data) {
            const bool finite = solve_pivoted(pivoted, job.rhs.lane(lane), job.result_of(lane), pivoted.row_errors);
            return {finite ? STATUS_SUCCESS : STATUS_NOT_FINITE, -1};
        }
        const PivotedFactors kept = job.pivoted_of(lane);
        for (u64 at = threadIdx.x; at < m * n; at += blockDim.x) kept.a[at] = a[at];
        for (u64 i = threadIdx.x; i < m; i += blockDim.x) kept.order[i] = pivoted.order[i];
        for (u64 k = threadIdx.x; k < n; k += blockDim.x) {
            kept.rows[k] = pivoted.rows[k];
            kept.columns[k] = pivoted.columns[k];
        }
        if (threadIdx.x == 0) job.pivoted_flags[lane] = 1;
        load_matrix(job.result_of(lane), matrix, m, n, QR);
        qr_of_any_rank(job.result_of(lane), m, n, job.reflector_scales + lane * n);
        return Failure::none();
    }

    // With `y` for row `k` of `L⁻¹` and `z` for column `k` of `U⁻¹`, the norm of all `y[i] L[i, p] U[p, j] z[j]`.
    __device__ real lu_amplification(u64 k) const {
        // The vectors of all pivots fill two triangles, with those of neighbouring threads side by side.
        const auto z = [&](u64 j) -> real& { return vectors[j * n + k]; };
        const auto y = [&](u64 i) -> real& { return vectors[(n - i) * n + n - 1 - k]; };
        y(k) = 1;
        for (u64 p = k; p-- > 0;) {
            real sum = 0;
            for (u64 i = p + 1; i <= k; ++i) sum = fma(-a[p * n + i], y(i), sum);
            y(p) = sum;
        }
        // Solving for this multiple of `z` keeps it in range at either end of the exponents.
        const real unit = sqrt(fabs(a[k * n + k])), per_unit = 1 / unit;
        real squares = 0;
        for (u64 p = k + 1; p-- > 0;) {
            const real weight = norm_of(k + 1 - p, [&](u64 i) { return i == 0 ? y(p) : a[p * n + p + i] * y(p + i); });
            const auto count = [&](real product) {
                const real scaled = product * weight * per_unit;
                squares = fma(scaled, scaled, squares);
            };
            real sum = p == k ? unit : 0;
            for (u64 j = p + 1; j <= k; ++j) {
                const real product = a[j * n + p] * z(j);
                sum -= product;
                count(product);
            }
            count(sum);
            z(p) = sum / a[p * n + p];
        }
        return sqrt(squares);
    }

    // Factors the matrix by partial pivoting, or if `balanced` with each row in the unit that `sizes` gives it.
    __device__ __noinline__ Verdict attempt_lu(bool balanced) const {
        load_matrix(a, matrix, n, n, LU);
        const auto rank = [&](real entry, unsigned row) { return balanced ? log2(fabs(entry)) - sizes[row] : fabs(entry); };
        return judge(factor_lu(a, n, order, rank), [&](u64 k) { return lu_amplification(k); });
    }

    // Leaves the better factors in `a` and `order`, or gives the first pivot at fault.
    __device__ Failure lu() const {
        const Verdict plain = attempt_lu(false);
        if (plain.amplification < (real)job.screen_limit || plain.failure.status == STATUS_NOT_FINITE) return plain.failure;
        balance(matrix, n, n, sizes, x, a);
        if (attempt_lu(true).amplification * BALANCING_GAIN < plain.amplification) return Failure::none();
        return plain.failure.failed() ? plain.failure : attempt_lu(false).failure;
    }

    // Solves with the LU factors, in the arithmetic that `small.cu` and `medium.cu` use with stored ones.
    __device__ Failure solve(const real* rhs, real* solution) const {
        for (u64 i = threadIdx.x; i < n; i += blockDim.x) x[i] = rhs[order[i]];
        __syncthreads();
        team_forward(OneBlock(), Strided{a, 1, n}, true, n, x);
        bool finite = true;
        for (u64 k = n; k-- > 0;) {
            const real* column = a + k * n;
            const real known = quotient(x[k], column[k], 1 / column[k]);
            finite &= is_finite(known);
            if (threadIdx.x == 0) solution[k] = known;
            for (u64 i = threadIdx.x; i < k; i += blockDim.x) x[i] = fma(-column[i], known, x[i]);
            __syncthreads();
        }
        return {finite ? STATUS_SUCCESS : STATUS_NOT_FINITE, -1};
    }

    __device__ void store_factors(u64 lane) const {
        for (u64 at = threadIdx.x; at < n * n; at += blockDim.x) job.result_of(lane)[at] = a[at];
        for (u64 i = threadIdx.x; i < n; i += blockDim.x) job.order[lane * n + i] = order[i];
    }
};

// LU's results are replaced. Those of Cholesky and QR stand unless the review finds a fault, or QR is pivoted.
__device__ void review_lane(const Dense& job, int method, u64 lane, real* memory) {
    const Review review(job, method, lane, memory);
    const bool solves = job.rhs.data;
    Failure failure = method == LU ? review.lu() : review.cholesky_or_qr();
    if (!failure.failed()) {
        if (method != LU) failure = {job.statuses[lane] & ~SUSPECT, job.failed_pivots[lane]};
        else if (solves) failure = review.solve(job.rhs.lane(lane), job.result_of(lane));
        else review.store_factors(lane);
    }
    if (FOR_QR) failure = review.qr(lane, failure);
    __syncthreads();
    const u64 len = solves ? job.columns : job.rows * job.columns;
    if (failure.failed())
        for (u64 at = threadIdx.x; at < len; at += blockDim.x) job.result_of(lane)[at] = real_nan();
    if (threadIdx.x == 0) job.report(lane, failure);
}

// The `share` consecutive lanes of this block.
struct Sweep {
    u64 first, end;

    __device__ Sweep(const Dense& job, u64 share) : first(blockIdx.x * share), end(min(first + share, job.lanes)) {}

    // The whole block does `work` for each lane whose `word` has a bit of `mask`.
    template <class Word, class Work> __device__ __forceinline__ void for_each_marked(Word word, int mask, Work work) const {
        int marks = 0;
        for (u64 base = first + threadIdx.x; base < end; base += LOADS * blockDim.x) {
            int words[LOADS];
#pragma unroll
            for (int i = 0; i < LOADS; ++i) words[i] = word(min(base + i * blockDim.x, end - 1));
#pragma unroll
            for (int i = 0; i < LOADS; ++i) marks |= words[i];
        }
        if (!__syncthreads_or(marks & mask)) return;
        // Every warp looks at the same 32 lanes, so that the whole block agrees on the next one.
        for (u64 base = first; base < end; base += 32) {
            const u64 own = base + threadIdx.x % 32;
            unsigned marked = __ballot_sync(FULL_WARP, own < end && (word(own) & mask));
            for (; marked; marked &= marked - 1) work(base + __ffs(marked) - 1);
        }
    }
};

// Each block works in shared memory, or if `spill` is not null in its own `memory_len` values of that.
// The bounds leave registers for all the blocks of a launch at once.
extern "C" __global__ void __launch_bounds__(512, 2)
    dense_review(const __grid_constant__ Dense job, int method, u64 share, real* spill, u64 memory_len) {
    const Sweep sweep(job, share);
    if (job.pivoted_flags)
        for (u64 lane = sweep.first + threadIdx.x; lane < sweep.end; lane += blockDim.x)
            if (is_active(job.active, lane)) job.pivoted_flags[lane] = 0;
    real* memory = spill ? spill + blockIdx.x * memory_len : stage;
    sweep.for_each_marked([&](u64 lane) { return job.statuses[lane]; }, SUSPECT,
                          [&](u64 lane) { review_lane(job, method, lane, memory); });
}

// Solves the lanes whose QR is pivoted. Each block has a column of memory, which it finds as `dense_review` does.
extern "C" __global__ void dense_substitute_pivoted(const __grid_constant__ Dense job, u64 share, real* spill, u64 memory_len) {
    real* x = spill ? spill + blockIdx.x * memory_len : stage;
    const auto solve = [&](u64 lane) {
        if (!is_active(job.active, lane)) return;
        for (u64 side = 0; side < job.right_sides; ++side) {
            const real* rhs = job.rhs.lane(lane) + side * job.rows;
            const bool finite = solve_pivoted(job.pivoted_of(lane), rhs, job.result_of(lane) + side * job.columns, x);
            if (job.right_sides == 1 && threadIdx.x == 0) job.report_substituted(lane, finite);
        }
    };
    Sweep(job, share).for_each_marked([&](u64 lane) { return job.pivoted_flags[job.owner(lane)]; }, 1, solve);
}
