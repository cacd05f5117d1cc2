// A driver, or with MAJOR an NVRTC, that answers what opening a GPU asks. It has no memory pools, and runs nothing.

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define SUCCEEDS(name) int name() { return 0; }

#ifdef MAJOR
int nvrtcVersion(int *major, int *minor) { return *major = MAJOR, *minor = MINOR, 0; }
int nvrtcGetNumSupportedArchs(int *count) { return *count = 3, 0; }
int nvrtcGetSupportedArchs(int *all) { return all[0] = 75, all[1] = 89, all[2] = NEWEST, 0; }
SUCCEEDS(nvrtcCreateProgram) SUCCEEDS(nvrtcCompileProgram) SUCCEEDS(nvrtcDestroyProgram)
SUCCEEDS(nvrtcGetProgramLogSize) SUCCEEDS(nvrtcGetProgramLog)
SUCCEEDS(nvrtcGetCUBINSize) SUCCEEDS(nvrtcGetCUBIN) SUCCEEDS(nvrtcGetPTXSize) SUCCEEDS(nvrtcGetPTX)
#else
enum { CLOCK_RATE = 13, MULTIPROCESSORS = 16, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76, F64_RATIO = 87 };

int cuDeviceGetAttribute(int *value, int attribute) {
    int capability = atoi(getenv("STUB_CAPABILITY"));
    *value = attribute == CAPABILITY_MAJOR ? capability / 10 : attribute == CAPABILITY_MINOR ? capability % 10
           : attribute == MULTIPROCESSORS ? 2 : attribute == CLOCK_RATE ? 1000000 : attribute == F64_RATIO ? 64 : 0;
    return 0;
}

int cuDriverGetVersion(int *version) { return *version = atoi(getenv("STUB_DRIVER")), 0; }
int cuDeviceGetCount(int *count) { return *count = 2, 0; }
int cuDeviceGet(int *device) { return *device = 0; }
int cuDeviceGetName(char *name) { return strcpy(name, "Stub"), 0; }
int cuDeviceTotalMem_v2(size_t *bytes) { return *bytes = 1 << 30, 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { return *free = *total = 1 << 30, 0; }
int cuDevicePrimaryCtxRetain(void **context) { return *context = NULL, 0; }
int cuStreamCreate(void **stream) { return *stream = NULL, 0; }
SUCCEEDS(cuInit) SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuStreamSynchronize) SUCCEEDS(cuStreamDestroy_v2)
#endif
