// The frame of every lane program: `source.rs` fills in each name between @ signs, using only numbers
// and names of its own.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if __FLT_EVAL_METHOD__ == 2
#error "this target does not round each operation to its type"
#endif

typedef @REAL@ real;
#define FOR_REAL(builtin) _Generic((real)0, float: builtin##f, double: builtin)

// Turns between two progress reports.
#define REPORT_EVERY 4096

// `Value`, `Array` and `Launch` are also in `launch.rs`, with the same fields.
typedef union {
    real real;
    int64_t integer;
    bool truth;
} Value;

typedef struct {
    void *data;
    size_t repeat;
    size_t lane_stride;
    size_t item_stride;
    size_t len;
} Array;

typedef struct {
    size_t workers;
    size_t items;
    const Value *setup;
    const Array *arrays;
    void *host;
    real (*apply)(void *host, size_t operation, real a, real b);
    bool (*report)(void *host, size_t finished);
} Launch;

static inline size_t slice_start(Array array, size_t lane, size_t item) {
    return (array.repeat == 1 ? lane : lane / array.repeat) * array.lane_stride + item * array.item_stride;
}

static inline real from_bits(uint64_t bits) {
    return (real)(union { uint64_t bits; double value; }){bits}.value;
}

// In C, converting a value that does not fit is undefined.
static inline int64_t to_int(real a) {
    if (a != a) return 0;
    if (a >= (real)0x1p63) return INT64_MAX;
    return a <= (real)-0x1p63 ? INT64_MIN : (int64_t)a;
}

// A negative index becomes huge when unsigned, so one comparison checks both ends.
#define IS_INSIDE(array, index) ((uint64_t)(index) < (array).len || (worker->faulted = true, false))

// All that a worker keeps from one turn to the next.
typedef struct {
    bool has_started;
    bool faulted;
    size_t lane;
    size_t item;
@STATE@
} Worker;

// A round of a main loop is mostly one chain of operations, each waiting for the last. So a few workers take
// turns of one round each, which lets the processor overlap their chains.
void lane_program(const Launch *launch) {
@SETUP@
    Worker slots[@SLOTS@] = {0};
    size_t started = 0, finished = 0, turns = 0, lane = 0, item = 0;
    for (size_t slot = 0; finished < launch->workers; slot = (slot + 1) % @SLOTS@) {
        Worker *const worker = &slots[slot];
@LOCALS@
        if (!worker->has_started) {
            if (started == launch->workers) continue;
            worker->has_started = true;
            worker->faulted = false;
            worker->lane = lane;
            worker->item = item;
@PROLOGUE@
            started++;
            if (++item == launch->items) item = 0, lane++;
        }
        if (@FLAG@) {
@ROUND@
        } else {
@EPILOGUE@
            worker->has_started = false;
            finished++;
        }
        if (++turns % REPORT_EVERY == 0 && !launch->report(launch->host, finished)) return;
    }
}
