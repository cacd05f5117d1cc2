// out = formula(x, y). x or y may be out itself, so each thread loads all it needs before it stores.
#include "common.cuh"

enum { FILL, SCALE, DIVIDE_BY, AXPBY, MULTIPLY, DIVIDE };

constexpr bool READS_X = FORMULA != FILL;
constexpr bool READS_Y = FORMULA >= AXPBY;

__device__ __forceinline__ real apply(real alpha, real x, real beta, real y) {
    switch (FORMULA) {
        case FILL: return alpha;
        case SCALE: return alpha * x;
        case DIVIDE_BY: return x / alpha;
        case AXPBY: return fma(alpha, x, beta * y);
        case MULTIPLY: return x * y;
        default: return x / y;
    }
}

constexpr int WIDTH = 16 / sizeof(real);

struct alignas(16) Packet {
    real values[WIDTH];
};

// Contiguous arrays aligned to 16 bytes: one packet a thread.
extern "C" __global__ void __launch_bounds__(THREADS)
    flat(real *out, const real *x, const real *y, real alpha, real beta, u64 count) {
    u64 first = global_thread() * WIDTH;
    if (first + WIDTH <= count) {
        Packet a = {}, b = {};
        if (READS_X) a = *(const Packet *)(x + first);
        if (READS_Y) b = *(const Packet *)(y + first);
#pragma unroll
        for (int i = 0; i < WIDTH; i++) a.values[i] = apply(alpha, a.values[i], beta, b.values[i]);
        *(Packet *)(out + first) = a;
    } else {
        for (u64 i = first; i < count; i++) out[i] = apply(alpha, READS_X ? x[i] : 0, beta, READS_Y ? y[i] : 0);
    }
}

// Any strides and broadcasts: BATCH elements a thread.
extern "C" __global__ void __launch_bounds__(THREADS)
    strided(Lanes<real> out, Lanes<const real> x, Lanes<const real> y, Lanes<const real> lane_alpha, real alpha,
            real beta, Divisor len, u64 count) {
    u64 first = (u64)blockIdx.x * (THREADS * BATCH) + threadIdx.x;
    real alphas[BATCH], xs[BATCH], ys[BATCH], *targets[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
        u64 at = first + i * THREADS;
        if (at >= count) break;
        u64 lane = len.quotient(at), element = at - lane * len.value;
        alphas[i] = lane_alpha.data ? *lane_alpha.lane(lane) : alpha;
        xs[i] = READS_X ? x.lane(lane)[element] : 0;
        ys[i] = READS_Y ? y.lane(lane)[element] : 0;
        targets[i] = out.lane(lane) + element;
    }
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
        if (first + i * THREADS < count) *targets[i] = apply(alphas[i], xs[i], beta, ys[i]);
    }
}
