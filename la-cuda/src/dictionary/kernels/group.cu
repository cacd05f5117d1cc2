// Lists the places that chose each block in ascending order, so that sums over them are reproducible.
//
// Atomics sort the places into cells of (chunk of places, block), and counting orders each cell,
// which stays small even for a block that every row chose.

#include "selection.cuh"

struct Grouping {
    const u32* indices;
    // Per (chunk, block): first its size, then where it starts, then where it ends.
    u32* cells;
    u32* cursor;
    u32* unordered;
    uint2* spans;
    u32* places;
    u32 place_count, blocks, chunks, chunk_places;

    __device__ __forceinline__ u32* cell(u64 place) const { return cells + place / chunk_places * blocks + indices[place]; }
    __device__ __forceinline__ bool valid(u64 place) const { return place < place_count && indices[place] < blocks; }
};

extern "C" __global__ void __launch_bounds__(128) count_cells(Grouping grouping) {
    if (grouping.valid(global_thread())) atomicAdd(grouping.cell(global_thread()), 1u);
}

extern "C" __global__ void __launch_bounds__(128) place_cells(Grouping grouping) {
    u64 block = global_thread();
    u32 chunks = block < grouping.blocks ? grouping.chunks : 0, size = 0, first = 0;
    for (u64 chunk = 0; chunk < chunks; chunk++) size += grouping.cells[chunk * grouping.blocks + block];
    u32 end = warp_running_sum(size);
    if (lane_index() == 31) first = atomicAdd(grouping.cursor, end);
    first = __shfl_sync(FULL_WARP, first, 31) + end - size;
    if (chunks) grouping.spans[block] = make_uint2(first, size);
    for (u64 chunk = 0; chunk < chunks; chunk++) {
        u32& cell = grouping.cells[chunk * grouping.blocks + block];
        u32 cell_size = cell;
        cell = first;
        first += cell_size;
    }
}

extern "C" __global__ void __launch_bounds__(128) fill_cells(Grouping grouping) {
    if (grouping.valid(global_thread())) grouping.unordered[atomicAdd(grouping.cell(global_thread()), 1u)] = global_thread();
}

extern "C" __global__ void __launch_bounds__(128) order_cells(Grouping grouping) {
    u64 place = global_thread();
    if (!grouping.valid(place)) return;
    const u32* cell = grouping.cell(place);
    u32 first = place < grouping.chunk_places ? grouping.spans[grouping.indices[place]].x : *(cell - grouping.blocks);
    u32 earlier = 0;
    for (u32 i = first; i < *cell; i++) earlier += grouping.unordered[i] < place;
    grouping.places[first + earlier] = place;
}

// The transpose of decoding: adds each row, times its codes, to the sums of the atoms it chose.
// One thread takes four columns of one block.
extern "C" __global__ void __launch_bounds__(256)
accumulate(Selection selection, Groups groups, const float* codes, const float* rows, float* sums) {
    u64 width = selection.width, pieces = (width + 3) / 4;
    for (u64 item = global_thread(); item < selection.blocks * pieces; item += thread_count()) {
        u64 block = item / pieces, column = item % pieces * 4;
        uint2 span = groups.spans[block];
        float4 sum[BLOCK];
#pragma unroll
        for (int atom = 0; atom < BLOCK; atom++) sum[atom] = load_four(sums + (block * BLOCK + atom) * width, column, width);
#pragma unroll 4
        for (u32 i = 0; i < span.y; i++) {
            u32 place = groups.places[span.x + i];
            float4 row = load_four(rows + place / (u32)selection.k * width, column, width);
#pragma unroll
            for (int atom = 0; atom < BLOCK; atom++) sum[atom] = add_scaled(sum[atom], codes[(u64)place * BLOCK + atom], row);
        }
#pragma unroll
        for (int atom = 0; atom < BLOCK; atom++) store_four(sums + (block * BLOCK + atom) * width, column, width, sum[atom]);
    }
}
