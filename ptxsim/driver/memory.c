/* Allocation, copies and fills. A synchronous call is its Async form on the default stream. */
#include <inttypes.h>

#include "ptxsim/driver/driver.h"
#include "ptxsim/execute/global.h"

static size_t free_bytes(void) {
    return global_bytes_in_use() < DEVICE_MEMORY ? DEVICE_MEMORY - global_bytes_in_use() : 0;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    ENTER(NEEDS_CONTEXT);
    TRY(require(address && size, "cuMemAlloc needs a size, and a place for the address"));
    TRY(check_not_capturing("cuMemAlloc", false));
    const allocation_t *memory =
        size <= free_bytes() ? global_allocate(size, current_context()) : NULL;
    if (!memory)
        return fail(CUDA_ERROR_OUT_OF_MEMORY, "there is no room for %zu bytes", size);
    *address = memory->address;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER(NEEDS_CONTEXT);
    if (!address)
        return CUDA_SUCCESS;
    TRY(check_not_capturing("cuMemFree", false));
    allocation_t *memory = global_find(address);
    if (!memory || memory->address != address || memory->is_variable)
        return fail(CUDA_ERROR_INVALID_VALUE, "0x%llx is not from cuMemAlloc, or is freed",
                    address);
    global_free(memory);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    ENTER(NEEDS_CONTEXT);
    if (available)
        *available = free_bytes();
    if (total)
        *total = DEVICE_MEMORY;
    return CUDA_SUCCESS;
}

typedef struct {
    allocation_t *memory;
    uint64_t offset;
} location_t;

static CUresult locate(CUdeviceptr address, size_t size, location_t *out) {
    allocation_t *memory = global_find(address);
    *out = (location_t){memory, memory ? address - memory->address : 0};
    if (!memory)
        return fail(CUDA_ERROR_INVALID_VALUE, "0x%llx is in no allocation", address);
    if (!global_holds(memory, address, size))
        return fail(CUDA_ERROR_INVALID_VALUE,
                    "%zu bytes at offset %" PRId64 " are not within an allocation of %" PRIu64,
                    size, (int64_t)out->offset, memory->size);
    return CUDA_SUCCESS;
}

static CUresult check_host(const void *pointer) {
    return require(pointer && !global_find((uintptr_t)pointer),
                   "the host's side of the copy is NULL, or a device pointer");
}

static CUresult upload(const operation_t *operation) {
    location_t to;
    TRY(check_host(operation->host_from));
    TRY(locate(operation->to, operation->size, &to));
    memcpy(to.memory->bytes + to.offset, operation->host_from, operation->size);
    global_mark_written(to.memory, to.offset, operation->size);
    return CUDA_SUCCESS;
}

static CUresult download(const operation_t *operation) {
    location_t from;
    TRY(check_host(operation->host_to));
    TRY(locate(operation->from, operation->size, &from));
    memcpy(operation->host_to, from.memory->bytes + from.offset, operation->size);
    return CUDA_SUCCESS;
}

static CUresult copy_within(const operation_t *operation) {
    location_t to, from;
    TRY(locate(operation->to, operation->size, &to));
    TRY(locate(operation->from, operation->size, &from));
    global_copy(to.memory, to.offset, from.memory, from.offset, operation->size);
    return CUDA_SUCCESS;
}

static CUresult fill(const operation_t *operation) {
    location_t to;
    TRY(locate(operation->to, operation->size, &to));
    memset(to.memory->bytes + to.offset, operation->value, operation->size);
    global_mark_written(to.memory, to.offset, operation->size);
    return CUDA_SUCCESS;
}

static CUresult transfer(CUstream stream, const operation_t *operation) {
    ENTER(NEEDS_CONTEXT);
    return operation->size ? submit(stream, operation) : CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    return transfer(stream, &(operation_t){upload, .to = to, .host_from = from, .size = size});
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    return transfer(stream, &(operation_t){download, .host_to = to, .from = from, .size = size});
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return transfer(stream, &(operation_t){copy_within, .to = to, .from = from, .size = size});
}

CUresult cuMemsetD8Async(CUdeviceptr dst, unsigned char uc, size_t n, CUstream stream) {
    return transfer(stream, &(operation_t){fill, .to = dst, .value = uc, .size = n});
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
    return cuMemcpyHtoDAsync(to, from, size, NULL);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
    return cuMemcpyDtoHAsync(to, from, size, NULL);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) {
    return cuMemcpyDtoDAsync(to, from, size, NULL);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t size) {
    return cuMemsetD8Async(to, value, size, NULL);
}
