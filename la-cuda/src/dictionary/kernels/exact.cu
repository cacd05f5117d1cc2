// The exact scan, for rows that the screen cannot settle. One block of threads takes one row.

#include "choice.cuh"

#define SCAN_THREADS 512
// Room for the largest k and two rounds of newcomers.
#define SCAN_KEYS 2048
#define NO_ROW (~0ull)

__device__ __forceinline__ float score_block(const Dictionary& dictionary, const float* row, u64 columns, u64 block,
                                             float (&codes)[BLOCK]) {
    const float* atoms = dictionary.atoms + block * BLOCK * dictionary.width;
#pragma unroll
    for (int atom = 0; atom < BLOCK; atom++) codes[atom] = 0;
#pragma unroll 4
    for (u64 column = 0; column < columns; column += 4) {
        float4 x = load_four(row, column, columns);
#pragma unroll
        for (int atom = 0; atom < BLOCK; atom++)
            codes[atom] = add_products(codes[atom], x, load_four(atoms + atom * dictionary.width, column, columns));
    }
    return finish_block(dictionary, block, codes);
}

// Bitonic sort of the first `count` keys, largest first.
__device__ void sort_keys(u64* keys, u32 count) {
    u32 size = 2;
    while (size < count) size *= 2;
    for (u32 i = count + threadIdx.x; i < size; i += SCAN_THREADS) keys[i] = 0;
    __syncthreads();
    for (u32 run = 2; run <= size; run *= 2)
        for (u32 gap = run / 2; gap > 0; gap /= 2) {
            for (u32 i = threadIdx.x; i < size / 2; i += SCAN_THREADS) {
                u32 low = 2 * i - (i & (gap - 1));
                u64 a = keys[low], b = keys[low + gap];
                if ((a < b) == ((low & run) == 0)) keys[low] = b, keys[low + gap] = a;
            }
            __syncthreads();
        }
}

// Gives `row` the result of `source`. Each thread reads only what it wrote there itself.
__device__ __forceinline__ void repeat_result(const Routing& routing, u64 row, u64 source) {
    for (u32 place = threadIdx.x; place < routing.k; place += SCAN_THREADS) {
        u64 from = source * routing.k + place;
        write_choice(routing, row * routing.k + place, routing.indices[from], routing.gates[from], routing.codes + from * BLOCK);
    }
    if (threadIdx.x == 0) {
        routing.status[row] = routing.status[source];
        routing.candidates[row] = routing.candidates[source];
    }
}

// Scans the rows listed in `exact_rows`, or every row if the dictionary is empty and nothing listed them.
extern "C" __global__ void __launch_bounds__(SCAN_THREADS) scan_exactly(Routing routing) {
    __shared__ u64 keys[SCAN_KEYS];
    __shared__ u32 cursor;
    const Dictionary& dictionary = routing.dictionary;
    u32 total = routing.exact_rows ? routing.counters[EXACT_COUNT] : routing.row_count;
    // All rows of zeros have the same result, so a block of threads scans only the first that it meets.
    u64 zero_row = NO_ROW;
    for (u32 item = blockIdx.x; item < total; item += gridDim.x) {
        u64 row = routing.exact_rows ? routing.exact_rows[item] : item;
        const float* x = routing.rows + row * dictionary.width;
        u32 largest = 0, count = 0;
        for (u64 column = threadIdx.x; column < dictionary.width; column += SCAN_THREADS)
            largest = max(largest, magnitude_bits(x[column]));
        if (threadIdx.x == 0) cursor = 0;
        bool failed = __syncthreads_or(largest >= INFINITE_BITS);
        bool zero = !__syncthreads_or(largest != 0);
        if (zero && zero_row != NO_ROW) {
            repeat_result(routing, row, zero_row);
            continue;
        }
        if (zero) zero_row = row;
        // Zeros times finite atoms sum to +0, which needs no atoms. If all gates then tie, the first k blocks win.
        u64 columns = zero && dictionary.largest[0] < INFINITE_BITS ? 0 : dictionary.width;
        u32 blocks = columns == 0 && biases_are_alike(dictionary) ? routing.k : dictionary.blocks;

        float codes[BLOCK];
        u64 worst_kept = 0;
        for (u64 first = 0; first < blocks && !failed; first += SCAN_THREADS) {
            u64 block = first + threadIdx.x;
            float gate = block < blocks ? score_block(dictionary, x, columns, block, codes) : 0;
            bool enters = block < blocks && rank_key(gate, block) > worst_kept;
            if (enters) keys[atomicAdd(&cursor, 1u)] = rank_key(gate, block);
            count += __syncthreads_count(enters);
            if (count > SCAN_KEYS - SCAN_THREADS || first + SCAN_THREADS >= blocks) {
                sort_keys(keys, count);
                count = routing.k;
                worst_kept = keys[count - 1];
                if (threadIdx.x == 0) cursor = count;
            }
            failed = __syncthreads_or(magnitude_bits(gate) >= INFINITE_BITS);
        }

        for (u32 place = threadIdx.x; place < routing.k; place += SCAN_THREADS) {
            u32 block = failed ? NO_BLOCK : ~(u32)keys[place];
#pragma unroll
            for (int atom = 0; atom < BLOCK; atom++) codes[atom] = not_a_number();
            float gate = failed ? not_a_number() : score_block(dictionary, x, columns, block, codes);
            write_choice(routing, row * routing.k + place, block, gate, codes);
        }
        if (threadIdx.x == 0) {
            routing.status[row] = failed ? STATUS_NOT_FINITE : STATUS_SUCCESS;
            routing.candidates[row] = failed ? 0 : blocks;
        }
    }
}
