// Reduces each item to one value. With LARGEST, each block stores only the largest of its values.
#include "groups.cuh"

enum { SUM, DOT, NORM_1, NORM_2, NORM_K, NORM_MAX, ERROR_NORM, MAXIMUM };

constexpr bool READS_Y = FOLD == DOT || FOLD == ERROR_NORM;
constexpr bool IS_MAXIMUM = FOLD == NORM_MAX || FOLD == MAXIMUM;

struct Add {
    __device__ __forceinline__ real operator()(real a, real b) const { return a + b; }
};

struct Larger {
    __device__ __forceinline__ real operator()(real a, real b) const { return max_or_nan(a, b); }
};

__device__ __forceinline__ real combine(real a, real b) { return IS_MAXIMUM ? max_or_nan(a, b) : a + b; }

// A load that also brings the 256 bytes around it into the second-level cache, for the neighbouring groups.
__device__ __forceinline__ real load_widely(const real *address) {
    real value;
#if __CUDA_ARCH__ < 800
    value = __ldg(address);
#elif REAL_BYTES == 8
    asm volatile("ld.global.nc.L2::256B.f64 %0, [%1];" : "=d"(value) : "l"(address));
#else
    asm volatile("ld.global.nc.L2::256B.f32 %0, [%1];" : "=f"(value) : "l"(address));
#endif
    return value;
}

// |x| to the power k.
__device__ __forceinline__ real raise(real x, u32 k) {
    if (FOLD == NORM_2) return x * x;
    real product = 1;
    for (real base = fabs(x); k; k /= 2, base *= base) {
        if (k % 2) product *= base;
    }
    return product;
}

__device__ __forceinline__ real root(real sum, u32 k) {
    return FOLD == NORM_2 ? sqrt(sum) : (real)pow((double)sum, 1.0 / k);
}

__device__ __forceinline__ real term(real x, real y, real atol, real rtol, u32 k) {
    switch (FOLD) {
        case DOT: return x * y;
        case NORM_1:
        case NORM_MAX: return fabs(x);
        case NORM_2:
        case NORM_K: return raise(x, k);
        case ERROR_NORM: {
            real ratio = x / fma(fabs(y), rtol, atol);
            return ratio * ratio;
        }
        default: return x;
    }
}

// The norm again, relative to the largest magnitude, for terms that overflow or underflow.
__device__ __noinline__ real rescaled_norm(const real *x, u32 len, u32 k) {
    real largest = 0, sum = 0;
    for (u32 at = threadIdx.x % GROUP; at < len; at += GROUP) largest = max_or_nan(largest, fabs(x[at]));
    largest = combine_group<GROUP>(largest, Larger());
    bool scalable = largest > 0 && largest <= REAL_MAX;
    for (u32 at = threadIdx.x % GROUP; scalable && at < len; at += GROUP) sum += raise(x[at] / largest, k);
    sum = combine_group<GROUP>(sum, Add());
    return scalable ? largest * root(sum, k) : largest;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    reduce(Lanes<real> out, Lanes<const real> xs, Lanes<const real> ys, Lanes<const real> atols, Items items,
           real rtol, u32 k) {
    constexpr u32 PER_BLOCK = THREADS / GROUP;
    const u32 member = threadIdx.x % GROUP;
    real largest = -real_infinity();
    for (u64 first = (u64)blockIdx.x * PER_BLOCK; first < items.count; first += (u64)gridDim.x * PER_BLOCK) {
        const u64 item = first + threadIdx.x / GROUP;
        const Segment segment = locate(items, item);
        const real *x = xs.lane(segment.lane) + segment.start;
        const real *y = ys.lane(segment.lane) + segment.start;
        const real *atol = atols.lane(segment.lane) + segment.start;

        real value = FOLD == MAXIMUM ? -real_infinity() : 0;
#pragma unroll 1
        for (u32 start = member; start < segment.len; start += GROUP * BATCH) {
            real a[BATCH], b[BATCH], c[BATCH];
#pragma unroll
            for (u32 i = 0, at = start; i < BATCH; i++, at += GROUP) {
                a[i] = at < segment.len ? load_widely(x + at) : 0;
                b[i] = at < segment.len && READS_Y ? load_widely(y + at) : 0;
                c[i] = at < segment.len && FOLD == ERROR_NORM ? __ldg(atol + at) : 0;
            }
#pragma unroll
            for (u32 i = 0, at = start; i < BATCH; i++, at += GROUP) {
                if (at < segment.len) value = combine(value, term(a[i], b[i], c[i], rtol, k));
            }
        }
        value = IS_MAXIMUM ? combine_group<GROUP>(value, Larger()) : combine_group<GROUP>(value, Add());

        if (FOLD == ERROR_NORM) value /= (real)items.len;
        if (FOLD == NORM_2 || FOLD == NORM_K) {
            const bool doubtful = segment.len > 0 && (value < REAL_MIN / REAL_EPSILON || value > REAL_MAX);
            value = root(value, k);
            if (__any_sync(FULL_WARP, doubtful)) {
                const real rescaled = rescaled_norm(x, doubtful ? segment.len : 0, k);
                if (doubtful) value = rescaled;
            }
        }
        if (segment.len > 0 && LARGEST) largest = max_or_nan(largest, value);
        if (segment.len > 0 && !LARGEST && member == 0) *out.lane(item) = value;
    }
    if (LARGEST) {
        if (GROUP < THREADS) largest = combine_group<THREADS>(largest, Larger());
        if (threadIdx.x == 0) *out.lane(blockIdx.x) = largest;
    }
}
