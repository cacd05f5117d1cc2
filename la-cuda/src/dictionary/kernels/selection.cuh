// Rows as weighted sums of chosen blocks: la-core's `Selection`.
#pragma once

#include "defined.cuh"

struct Selection {
    const float* atoms;
    const u32* indices;
    u64 width, blocks, rows, k;
};

// The places that chose each block, in ascending order.
struct Groups {
    const uint2* spans; // per block: (first, count)
    const u32* places;
};

__device__ __forceinline__ float4 add_scaled(float4 sum, float weight, float4 v) {
    return make_float4(__fadd_rn(sum.x, __fmul_rn(weight, v.x)), __fadd_rn(sum.y, __fmul_rn(weight, v.y)),
                       __fadd_rn(sum.z, __fmul_rn(weight, v.z)), __fadd_rn(sum.w, __fmul_rn(weight, v.w)));
}

// Four columns of a decoded row: NaN if an index is out of range.
__device__ __forceinline__ float4 decode_four(const Selection& selection, const float* codes, u64 row, u64 column) {
    float4 sum = make_float4(0, 0, 0, 0);
    bool failed = false;
#pragma unroll 8
    for (u64 place = row * selection.k; place < (row + 1) * selection.k; place++) {
        u64 block = selection.indices[place];
        failed |= block >= selection.blocks;
        if (block >= selection.blocks) block = 0;
#pragma unroll
        for (int atom = 0; atom < BLOCK; atom++) {
            float code = codes[place * BLOCK + atom];
            const float* values = selection.atoms + (block * BLOCK + atom) * selection.width;
            sum = add_scaled(sum, code, load_four(values, column, selection.width));
        }
    }
    return failed ? make_float4(not_a_number(), not_a_number(), not_a_number(), not_a_number()) : sum;
}
