// From a block's sums to its place in a row's result.
#pragma once

#include "defined.cuh"
#include "layout.cuh"

// Adds the bias to a block's sums and returns its gate.
__device__ __forceinline__ float finish_block(const Dictionary& dictionary, u64 block, float (&codes)[BLOCK]) {
    float squares = 0;
#pragma unroll
    for (int atom = 0; atom < BLOCK; atom++) {
        if (dictionary.bias) codes[atom] = __fadd_rn(codes[atom], dictionary.bias[block * BLOCK + atom]);
        squares = __fadd_rn(squares, __fmul_rn(codes[atom], codes[atom]));
    }
    return BLOCK > 1 ? __fsqrt_rn(squares) : SIGNED ? codes[0] : fabsf(codes[0]);
}

// Larger for the better block: the larger gate, then the lower index.
__device__ __forceinline__ u64 rank_key(float gate, u32 block) { return (u64)ordered(gate) << 32 | ~block; }

__device__ __forceinline__ void write_choice(const Routing& routing, u64 place, u32 block, float gate, const float* codes) {
    routing.indices[place] = block;
    routing.gates[place] = gate;
#pragma unroll
    for (int atom = 0; atom < BLOCK; atom++) routing.codes[place * BLOCK + atom] = codes[atom];
}
