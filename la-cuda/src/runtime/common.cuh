// What every kernel may include. NVRTC has no standard headers.
#pragma once

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr u32 FULL_WARP = 0xffffffffu;

#if defined(REAL_BYTES)
#if REAL_BYTES == 8
typedef double real;
constexpr real REAL_EPSILON = 2.220446049250313e-16;
constexpr real REAL_MIN = 2.2250738585072014e-308;
constexpr real REAL_MAX = 1.7976931348623157e308;
#else
typedef float real;
constexpr real REAL_EPSILON = 1.1920929e-7f;
constexpr real REAL_MIN = 1.17549435e-38f;
constexpr real REAL_MAX = 3.40282347e38f;
#endif

__device__ __forceinline__ real real_nan() { return (real)__int_as_float(0x7fc00000); }
__device__ __forceinline__ real real_infinity() { return (real)__int_as_float(0x7f800000); }

// Starts to copy one value from global to shared memory. It needs no register, so any number can be in flight.
// Before compute capability 8.0 it is a plain copy.
__device__ __forceinline__ void start_copy(real *shared, const real *global) {
#if __CUDA_ARCH__ < 800
    *shared = *global;
#else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"((u32)__cvta_generic_to_shared(shared)),
                 "l"(__cvta_generic_to_global(global)), "n"(REAL_BYTES) : "memory");
#endif
}

// Waits for this thread's copies. Other threads see them after a barrier.
__device__ __forceinline__ void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}
#endif

// The larger value, or NaN if either is NaN.
template <class T> __device__ __forceinline__ T max_or_nan(T a, T b) { return (b > a || b != b) ? b : a; }

// This thread's number within a one-dimensional grid.
__device__ __forceinline__ u64 global_thread() { return (u64)blockIdx.x * blockDim.x + threadIdx.x; }

struct Divisor {
    u64 value, reciprocal;

    // n / value. The product with the reciprocal falls short by at most one.
    __device__ __forceinline__ u64 quotient(u64 n) const {
        u64 estimate = __umul64hi(n, reciprocal);
        return estimate + (n - estimate * value >= value);
    }
};

// Strided, broadcast lanes.
template <class T> struct Lanes {
    T *data;
    u64 stride;
    Divisor repeat;

    // The first element that lane `index` of the operation touches.
    __device__ __forceinline__ T *lane(u64 index) const {
        return data + (repeat.value == 1 ? index : repeat.quotient(index)) * stride;
    }
};
