// The screen's product on Hopper. One thread feeds a ring of stages by bulk copies, and two
// warpgroups each multiply 64 rows by the tile's atoms. The blocks of a cluster take neighbouring
// row tiles and share the atoms, each fetching its part for all.

#if __CUDA_ARCH__ == 900

#include "epilogue.cuh"
#include "hopper_ptx.cuh"

#define RING 4
// The feeder can be RING tiles ahead of an epilogue that still reads its terms.
#define TERM_RING (RING + 1)
#define ROW_BYTES (TILE_ROWS * STAGE_COLUMNS * 2)
#define ATOM_BYTES (TILE_ATOMS * STAGE_COLUMNS * 2)
#define TERM_BYTES (TILE_ATOMS * 16)

struct Shared {
    char rows[RING][ROW_BYTES];
    char atoms[RING][ATOM_BYTES];
    AtomTerms terms[TERM_RING][TILE_ATOMS];
    u64 filled[RING], drained[RING];
};

// This block's tiles, with rows varying fastest so that the atoms are read from memory once.
struct Walk {
    u32 row_tile, tile, visited;

    __device__ __forceinline__ Walk(const Routing& routing)
        : row_tile(blockIdx.x % routing.row_tiles), tile(routing.first_tile + blockIdx.x / routing.row_tiles), visited(0) {}

    __device__ __forceinline__ void advance(const Routing& routing) {
        row_tile += gridDim.x;
        tile += row_tile / routing.row_tiles;
        row_tile %= routing.row_tiles;
        visited++;
    }
};

__device__ __forceinline__ void feed(const Routing& routing, Shared& shared) {
    const Dictionary& dictionary = routing.dictionary;
    const u32 part = ATOM_BYTES / CLUSTER, own_part = blockIdx.x % CLUSTER * part;
    u32 step = 0;
    for (Walk walk(routing); walk.tile < routing.end_tile; walk.advance(routing)) {
        const char* rows = (const char*)routing.row_copy + (u64)walk.row_tile * dictionary.stages * ROW_BYTES;
        const char* atoms = (const char*)dictionary.copy + (u64)walk.tile * dictionary.stages * ATOM_BYTES + own_part;
        for (u32 stage = 0; stage < dictionary.stages; stage++, step++, rows += ROW_BYTES, atoms += ATOM_BYTES) {
            u32 slot = step % RING, filled = shared_address(shared.filled + slot);
            barrier_wait(shared_address(shared.drained + slot), (step / RING & 1) ^ 1);
            barrier_expect(filled, ROW_BYTES + ATOM_BYTES + (stage ? 0 : TERM_BYTES));
            bulk_copy(shared_address(shared.rows[slot]), rows, ROW_BYTES, filled);
            bulk_multicast(shared_address(shared.atoms[slot]) + own_part, atoms, part, filled, (1 << CLUSTER) - 1);
            if (stage == 0)
                bulk_copy(shared_address(shared.terms[walk.visited % TERM_RING]),
                          dictionary.terms + (u64)walk.tile * TILE_ATOMS, TERM_BYTES, filled);
        }
    }
}

// Every warp tells every block of the cluster that it has finished with a stage.
__device__ __forceinline__ void release(Shared& shared, u32 step) {
    if (lane_index() < CLUSTER) barrier_arrive(shared_address(shared.drained + step % RING), lane_index());
}

template <typename Epilogue> __device__ __forceinline__ void multiply(const Routing& routing, Shared& shared) {
    u32 warp = __shfl_sync(FULL_WARP, threadIdx.x / 32, 0), step = 0;
    u32 found[2 * THREAD_BLOCKS];
    Epilogue epilogue = {};
    Products products = {};
    for (Walk walk(routing); walk.tile < routing.end_tile; walk.advance(routing)) {
        epilogue.begin(routing, walk.row_tile * TILE_ROWS + warp * 16 + lane_index() / 4);
        for (u32 stage = 0; stage < routing.dictionary.stages; stage++, step++) {
            u32 slot = step % RING;
            u64 rows = matrix_descriptor(shared_address(shared.rows[slot]) + warp / 4 * (ROW_BYTES / 2));
            u64 atoms = matrix_descriptor(shared_address(shared.atoms[slot]));
            barrier_wait(shared_address(shared.filled + slot), step / RING & 1);
            wgmma_fence();
#pragma unroll
            for (int i = 0; i < STAGE_COLUMNS / 16; i++) wgmma_m64n256k16(products, rows + 2 * i, atoms + 2 * i, stage | i);
            wgmma_commit();
            wgmma_wait<1>();
            if (stage) release(shared, step - 1);
        }
        epilogue.overlap(routing, found);
        __syncwarp();
        wgmma_wait<0>();
        pin(products);
        release(shared, step - 1);
        epilogue.finish(routing, products, walk.tile, shared.terms[walk.visited % TERM_RING] + threadIdx.x % 4, found);
        __syncwarp();
    }
    epilogue.overlap(routing, found);
}

template <typename Epilogue> __device__ __forceinline__ void screen(const Routing& routing) {
    extern __shared__ char memory[];
    Shared& shared = *(Shared*)(memory + (-shared_address(memory) & 1023));
    if (threadIdx.x == 0) {
        for (int slot = 0; slot < RING; slot++) {
            barrier_init(shared_address(shared.filled + slot), 1);
            barrier_init(shared_address(shared.drained + slot), 8 * CLUSTER);
        }
        publish_barriers();
    }
    cluster_sync();
    if (threadIdx.x >= 256) {
        give_up_registers();
        if (threadIdx.x == 256) feed(routing, shared);
        // No block may leave while another can still signal it.
        cluster_sync();
    } else {
        claim_registers();
        multiply<Epilogue>(routing, shared);
        cluster_sync();
    }
}

#define SCREEN_KERNEL extern "C" __global__ void __cluster_dims__(CLUSTER, 1, 1) __launch_bounds__(384, 1)
SCREEN_KERNEL screen_sample(const __grid_constant__ Routing routing) { screen<Sample>(routing); }
SCREEN_KERNEL screen_sift(const __grid_constant__ Routing routing) { screen<Sift>(routing); }

#endif
