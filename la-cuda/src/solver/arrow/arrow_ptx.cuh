// `c += a · b` for an 8 × 4 by 4 × 8 product on the f64 tensor cores. Thread `t` of the warp gives
// `a[t / 4][t % 4]` and `b[t % 4][t / 4]`, and holds `c[t / 4][2 (t % 4) + {0, 1}]`.
#if __CUDA_ARCH__ >= 800
#define HAS_F64_MMA 1
__device__ inline void mma_f64(double& c0, double& c1, double a, double b) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(c0), "+d"(c1)
                 : "d"(a), "d"(b));
}
#endif
