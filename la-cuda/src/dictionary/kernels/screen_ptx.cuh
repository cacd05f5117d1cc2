// Instructions of the screen that every supported device has.
#pragma once

__device__ __forceinline__ float approximate_sqrt(float value) {
    float root;
    asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(value));
    return root;
}

// d (16 x 8, f32) += a (16 x 16, f16) b (16 x 8, f16), across the warp.
__device__ __forceinline__ void mma_m16n8k16(float& d0, float& d1, float& d2, float& d3, unsigned a0, unsigned a1,
                                             unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ < 800
    // Turing takes eight columns at a time.
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3};\n"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%6,%7}, {%9}, {%0,%1,%2,%3};"
#else
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
#endif
        : "+f"(d0), "+f"(d1), "+f"(d2), "+f"(d3)
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

// A place in a thread's local array. Left to itself, the compiler walks it with 64-bit generic
// pointers, which doubles the cost of the epilogue.
typedef unsigned LocalCursor;

__device__ __forceinline__ LocalCursor local_cursor(unsigned* word) { return (unsigned)__cvta_generic_to_local(word); }

// If `gate >= threshold`, appends `score` with its last six bits replaced by `slot`.
__device__ __forceinline__ void push_if_reaching(LocalCursor& cursor, float gate, float threshold, float score, unsigned slot) {
    asm volatile("{\n.reg .pred reaches;\n.reg .b32 packed;\n"
                 "setp.ge.f32 reaches, %1, %2;\n"
                 "lop3.b32 packed, %3, 0xffffffc0, %4, 0xea;\n"
                 "@reaches st.local.b32 [%0], packed;\n"
                 "@reaches add.u32 %0, %0, 4;\n}"
                 : "+r"(cursor) : "f"(gate), "f"(threshold), "r"(__float_as_uint(score)), "r"(slot) : "memory");
}

__device__ __forceinline__ unsigned words_between(LocalCursor first, LocalCursor last) { return (last - first) / 4; }
