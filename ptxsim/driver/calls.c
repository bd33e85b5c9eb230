/* The start and end of every API call, the names of errors, and the interface of ptxsim.h. */
#include <stdarg.h>
#include <stdio.h>

#include "ptxsim/driver/driver.h"
#include "ptxsim/execute/global.h"

/* Recursive, so that an observer may call back. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static ptxsim_observer_t observer;
static _Thread_local char last_message[MESSAGE_SIZE];

CUresult fail(CUresult result, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_message, sizeof last_message, format, arguments);
    va_end(arguments);
    return result;
}

CUresult fail_from(const failure_t *failure) {
    static const CUresult results[] = {
        [FAILURE_NO_MEMORY] = CUDA_ERROR_OUT_OF_MEMORY,
        [FAILURE_BAD_PTX] = CUDA_ERROR_INVALID_PTX,
        [FAILURE_NEWER_PTX] = CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
        [FAILURE_NEWER_TARGET] = CUDA_ERROR_NO_BINARY_FOR_GPU,
        [FAILURE_BOUNDS] = CUDA_ERROR_ILLEGAL_ADDRESS,
        [FAILURE_ALIGNMENT] = CUDA_ERROR_MISALIGNED_ADDRESS,
        [FAILURE_UNINITIALIZED] = CUDA_ERROR_LAUNCH_FAILED,
        [FAILURE_RACE] = CUDA_ERROR_LAUNCH_FAILED,
        [FAILURE_BLOCK_RACE] = CUDA_ERROR_LAUNCH_FAILED,
        [FAILURE_UNDEFINED] = CUDA_ERROR_ILLEGAL_INSTRUCTION,
        [FAILURE_DEADLOCK] = CUDA_ERROR_LAUNCH_TIMEOUT,
        [FAILURE_TRAP] = CUDA_ERROR_LAUNCH_FAILED,
    };
    /* A host that offers several modules expects some to be too new. */
    const bool is_routine =
        failure->kind == FAILURE_NEWER_PTX || failure->kind == FAILURE_NEWER_TARGET;
    if (!is_routine && !observer.wants_block && !observer.finished)
        fprintf(stderr, "ptxsim: %s\n", failure->message);
    return fail(results[failure->kind], "%s", failure->message);
}

CUresult require(bool condition, const char *message) {
    return condition ? CUDA_SUCCESS : fail(CUDA_ERROR_INVALID_VALUE, "%s", message);
}

CUresult begin_call(call_requirement_t needed) {
    pthread_mutex_lock(&lock);
    if (needed >= NEEDS_INIT && !is_initialized())
        return fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
    if (needed < NEEDS_CONTEXT)
        return CUDA_SUCCESS;
    CUcontext context = current_context();
    if (!context)
        return fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    if (object_check(context, OBJECT_CONTEXT) || !context->retained)
        return fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been destroyed");
    if (context->sticky_error)
        return fail(context->sticky_error, "%s", context->fault.message);
    return CUDA_SUCCESS;
}

void end_call(const CUresult *begun) {
    (void)begun;
    pthread_mutex_unlock(&lock);
}

#define NAMED(result) result, #result
static const struct {
    CUresult result;
    const char *name, *meaning;
} errors[] = {
    {NAMED(CUDA_SUCCESS), "no error"},
    {NAMED(CUDA_ERROR_INVALID_VALUE), "invalid argument"},
    {NAMED(CUDA_ERROR_OUT_OF_MEMORY), "out of memory"},
    {NAMED(CUDA_ERROR_NOT_INITIALIZED), "the driver is not initialized"},
    {NAMED(CUDA_ERROR_NO_DEVICE), "there is no device"},
    {NAMED(CUDA_ERROR_INVALID_DEVICE), "invalid device ordinal"},
    {NAMED(CUDA_ERROR_INVALID_CONTEXT), "invalid context"},
    {NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU), "the module has no code for this device"},
    {NAMED(CUDA_ERROR_INVALID_PTX), "the PTX was refused"},
    {NAMED(CUDA_ERROR_UNSUPPORTED_PTX_VERSION), "the PTX is newer than the driver"},
    {NAMED(CUDA_ERROR_INVALID_HANDLE), "invalid handle"},
    {NAMED(CUDA_ERROR_ILLEGAL_STATE), "the call is not allowed in this state"},
    {NAMED(CUDA_ERROR_NOT_FOUND), "there is no such symbol"},
    {NAMED(CUDA_ERROR_ILLEGAL_ADDRESS), "a kernel used an illegal address"},
    {NAMED(CUDA_ERROR_LAUNCH_TIMEOUT), "a kernel could never have ended"},
    {NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED), "the context has been destroyed"},
    {NAMED(CUDA_ERROR_ILLEGAL_INSTRUCTION), "a kernel ran an illegal instruction"},
    {NAMED(CUDA_ERROR_MISALIGNED_ADDRESS), "a kernel used a misaligned address"},
    {NAMED(CUDA_ERROR_LAUNCH_FAILED), "a kernel faulted"},
    {NAMED(CUDA_ERROR_NOT_SUPPORTED), "the operation is not supported"},
    {NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED), "the call is not allowed during capture"},
    {NAMED(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED), "an earlier error spoiled the capture"},
    {NAMED(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT), "the default stream would wait for a capture"},
    {NAMED(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD), "another thread began the capture"},
};

static CUresult describe_error(CUresult error, const char **out, bool wants_name) {
    TRY(require(out, "the place for the text is NULL"));
    for (size_t index = 0; index < sizeof errors / sizeof *errors; index++) {
        if (errors[index].result == error) {
            *out = wants_name ? errors[index].name : errors[index].meaning;
            return CUDA_SUCCESS;
        }
    }
    *out = NULL;
    return fail(CUDA_ERROR_INVALID_VALUE, "the simulator never gives error %d", (int)error);
}

CUresult cuGetErrorName(CUresult error, const char **str) {
    return describe_error(error, str, true);
}

CUresult cuGetErrorString(CUresult error, const char **str) {
    return describe_error(error, str, false);
}

/* NVRTC calls this without looking whether it exists. */
CUresult cuGetExportTable(const void **table, const CUuuid *id) {
    (void)id;
    if (table)
        *table = NULL;
    return fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator has none of the driver's private tables");
}

const ptxsim_observer_t *current_observer(void) {
    return &observer;
}

static void observe(const ptxsim_observer_t *new_observer) {
    pthread_mutex_lock(&lock);
    observer = new_observer ? *new_observer : (ptxsim_observer_t){0};
    pthread_mutex_unlock(&lock);
}

static ptxsim_traffic_t take_traffic(uint64_t address) {
    ptxsim_traffic_t traffic = {0};
    pthread_mutex_lock(&lock);
    allocation_t *memory = global_find(address);
    if (memory) {
        traffic = memory->traffic;
        memory->traffic = (ptxsim_traffic_t){0};
    }
    pthread_mutex_unlock(&lock);
    return traffic;
}

static const char *last_fault(void) {
    return last_message;
}

const ptxsim_interface_t ptxsim = {observe, take_traffic, last_fault};
