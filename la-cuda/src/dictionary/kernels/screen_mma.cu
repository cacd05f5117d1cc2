// The screen's product on `mma.sync`. Each of a block's eight warps takes 16 rows of a tile and
// reads its fragments through the L1 cache.

#include "epilogue.cuh"

template <typename Epilogue> __device__ __forceinline__ void screen(const Routing& routing) {
    const Dictionary& dictionary = routing.dictionary;
    u32 thread = threadIdx.x % 4, group = lane_index() / 4, line = threadIdx.x / 32 * 16 + group;
    u32 found[2 * THREAD_BLOCKS];
    Epilogue epilogue = {};
    const u64 first = (u64)routing.row_tiles * routing.first_tile, end = (u64)routing.row_tiles * routing.end_tile;
    for (u64 item = first + blockIdx.x; item < end; item += gridDim.x) {
        u32 row_tile = item % routing.row_tiles, tile = item / routing.row_tiles;
        epilogue.begin(routing, row_tile * TILE_ROWS + line);
        Products d = {};
        // Both operands take their columns in the same unusual order, which a sum does not notice.
        for (u32 piece = thread; piece < 8 * dictionary.stages; piece += 4) {
            const uint4* rows = routing.row_copy + piece_offset(row_tile, TILE_ROWS, line, piece, dictionary.stages);
            const uint4* atoms = dictionary.copy + piece_offset(tile, TILE_ATOMS, group, piece, dictionary.stages);
            uint4 upper = rows[0], lower = rows[64];
#pragma unroll
            for (int j = 0; j < 2 * THREAD_SLOTS; j += 4) {
                uint4 b = atoms[16 * j];
                mma_m16n8k16(d[j], d[j + 1], d[j + 2], d[j + 3], upper.x, lower.x, upper.y, lower.y, b.x, b.y);
                mma_m16n8k16(d[j], d[j + 1], d[j + 2], d[j + 3], upper.z, lower.z, upper.w, lower.w, b.z, b.w);
            }
        }
        epilogue.overlap(routing, found);
        epilogue.finish(routing, d, tile, dictionary.terms + (u64)tile * TILE_ATOMS + thread, found);
    }
    epilogue.overlap(routing, found);
}

extern "C" __global__ void __launch_bounds__(256, 1) screen_sample(Routing routing) { screen<Sample>(routing); }
extern "C" __global__ void __launch_bounds__(256, 1) screen_sift(Routing routing) { screen<Sift>(routing); }
