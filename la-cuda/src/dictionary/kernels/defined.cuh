// The arithmetic that defines a routing: ascending columns, every product and sum rounded alone.
// A sum that starts at +0 is never -0, so the zeros that pad a row change no bit.
#pragma once

#include "basics.cuh"

__device__ __forceinline__ float add_products(float sum, float4 x, float4 atom) {
    sum = __fadd_rn(sum, __fmul_rn(x.x, atom.x));
    sum = __fadd_rn(sum, __fmul_rn(x.y, atom.y));
    sum = __fadd_rn(sum, __fmul_rn(x.z, atom.z));
    return __fadd_rn(sum, __fmul_rn(x.w, atom.w));
}
