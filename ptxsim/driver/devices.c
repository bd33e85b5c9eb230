/* The simulated devices, and the version of the driver. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptxsim/driver/driver.h"

enum { MAX_DEVICES = 32, DEFAULT_DRIVER_VERSION = 13000 };

/* The limits are each architecture's. The rest is roughly that of a well-known GPU. */
static const device_model_t models[] = {
    /* sm, multiprocessors, threads, blocks, shared, L2, clock, memory clock, bus */
    {80, 108, 2048, 32, 163, 40 << 10, 1410, 1215, 5120},
    {75, 40, 1024, 16, 64, 4 << 10, 1590, 5001, 256},
    {86, 82, 1536, 16, 99, 6 << 10, 1695, 9751, 384},
    {89, 128, 1536, 24, 99, 72 << 10, 2520, 10501, 384},
    {90, 132, 2048, 32, 227, 50 << 10, 1980, 2619, 5120},
    {100, 148, 2048, 32, 227, 126 << 10, 1965, 3996, 7680},
    {120, 170, 1536, 24, 99, 96 << 10, 2407, 14001, 512},
};
enum { MODEL_COUNT = sizeof models / sizeof *models };

static const device_model_t *devices[MAX_DEVICES];
static int device_count;

bool is_initialized(void) {
    return device_count > 0;
}

const device_model_t *model_of(CUdevice device) {
    return devices[device];
}

CUresult check_device(CUdevice device) {
    if (device < 0 || device >= device_count)
        return fail(CUDA_ERROR_INVALID_DEVICE, "there is no device %d", device);
    return CUDA_SUCCESS;
}

/* $PTXSIM_DRIVER_VERSION, or 0. */
static int requested_version(void) {
    const char *setting = getenv("PTXSIM_DRIVER_VERSION");
    const long version = setting ? strtol(setting, NULL, 10) : 0;
    return version >= 10000 && version < 100000 ? (int)version : 0;
}

static int driver_version(void) {
    return requested_version() ? requested_version() : DEFAULT_DRIVER_VERSION;
}

/* CUDA 12.4 brought PTX 8.4, and so on; but 12.6 kept 8.5, and the rest of 12 lags by one. With no
 * version requested, any PTX version is accepted, since unknown instructions are refused anyway. */
uint32_t newest_ptx_version(void) {
    if (!requested_version())
        return UINT32_MAX;
    const int major = driver_version() / 1000, minor = driver_version() % 1000 / 10;
    return (uint32_t)(10 * (major - 4) + minor - (major == 12 && minor >= 6));
}

static const device_model_t *model_named(const char *name, size_t length) {
    for (const device_model_t *model = models; model < models + MODEL_COUNT; model++) {
        char model_name[16];
        if ((size_t)snprintf(model_name, sizeof model_name, "sm_%d", model->architecture) ==
                length &&
            strncmp(model_name, name, length) == 0)
            return model;
    }
    return NULL;
}

static CUresult list_devices(const char *names) {
    int count = 0;
    for (; !names && count < MODEL_COUNT; count++)
        devices[count] = &models[count];
    for (; names && *names && count < MAX_DEVICES; count++) {
        const size_t length = strcspn(names, ",");
        if (!(devices[count] = model_named(names, length)))
            return fail(CUDA_ERROR_INVALID_DEVICE,
                        "PTXSIM_DEVICES names '%.*s'; choose from sm_75, sm_80, sm_86, sm_89, "
                        "sm_90, sm_100 and sm_120",
                        (int)length, names);
        names += length + (names[length] == ',');
    }
    device_count = count;
    return count ? CUDA_SUCCESS : fail(CUDA_ERROR_NO_DEVICE, "PTXSIM_DEVICES is empty");
}

CUresult cuInit(unsigned flags) {
    ENTER(NEEDS_NOTHING);
    TRY(require(flags == 0, "cuInit takes no flags"));
    return is_initialized() ? CUDA_SUCCESS : list_devices(getenv("PTXSIM_DEVICES"));
}

CUresult cuDriverGetVersion(int *version) {
    TRY(require(version, "the place for the version is NULL"));
    *version = driver_version();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER(NEEDS_INIT);
    TRY(require(count, "the place for the count is NULL"));
    *count = device_count;
    return CUDA_SUCCESS;
}

static CUresult check_query(const void *result, CUdevice device) {
    TRY(require(result, "the place for the answer is NULL"));
    return check_device(device);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER(NEEDS_INIT);
    TRY(check_query(device, ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(check_query(length > 0 ? name : NULL, device));
    snprintf(name, (size_t)length, "PTX simulator (sm_%d)", devices[device]->architecture);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(check_query(bytes, device));
    *bytes = DEVICE_MEMORY;
    return CUDA_SUCCESS;
}

/* Features that are not listed are absent. */
static int attribute_of(const device_model_t *model, CUdevice_attribute attribute) {
    const int reserved = model->architecture >= 80 ? 1 << 10 : 0;
    const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = model->architecture / 10,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = model->architecture % 10,
        [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = WARP_SIZE,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = MAX_THREADS,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X] = MAX_THREADS,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y] = MAX_THREADS,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z] = MAX_BLOCK_Z,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X] = INT32_MAX,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y] = MAX_GRID_YZ,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z] = MAX_GRID_YZ,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = DEFAULT_SHARED_LIMIT,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = model->shared_kib << 10,
        [CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK] = reserved,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] =
            (model->shared_kib << 10) + reserved,
        [CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY] = 64 << 10,
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK] = 64 << 10,
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 64 << 10,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = model->multiprocessors,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = model->threads_per_multiprocessor,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR] = model->blocks_per_multiprocessor,
        [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = model->l2_kib << 10,
        [CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = model->clock_mhz * 1000,
        [CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE] = model->memory_mhz * 1000,
        [CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = model->memory_bus_bits,
        [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
    };
    return values[attribute];
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attribute, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(check_query(pi, device));
    TRY(require(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX,
                "there is no such attribute"));
    *pi = attribute_of(devices[device], attribute);
    return CUDA_SUCCESS;
}
