/* Contexts, and each thread's stack of them. */
#include "ptxsim/driver/driver.h"
#include "ptxsim/execute/global.h"

enum { MAX_DEPTH = 64 };

static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local unsigned depth;

CUcontext current_context(void) {
    return depth ? stack[depth - 1] : NULL;
}

static void empty_context(CUcontext context) {
    destroy_children(context);
    global_free_all(context);
    context->sticky_error = CUDA_SUCCESS;
}

/* A primary context keeps its handle even while nobody retains it. */
static CUresult find_primary(CUdevice device, CUcontext *out) {
    TRY(check_device(device));
    for (*out = NULL; (*out = next_object(*out, OBJECT_CONTEXT));) {
        if ((*out)->is_primary && (*out)->device == device)
            return CUDA_SUCCESS;
    }
    TRY(object_create(out, sizeof **out, OBJECT_CONTEXT, NULL));
    (*out)->device = device;
    (*out)->is_primary = true;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *ctx, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(require(ctx, "the place for the context is NULL"));
    TRY(find_primary(device, ctx));
    (*ctx)->retained++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    ENTER(NEEDS_INIT);
    CUcontext context;
    TRY(find_primary(device, &context));
    if (!context->retained)
        return fail(CUDA_ERROR_INVALID_CONTEXT, "the primary context is not retained");
    if (--context->retained == 0)
        empty_context(context);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    ENTER(NEEDS_INIT);
    CUcontext context;
    TRY(find_primary(device, &context));
    empty_context(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    ENTER(NEEDS_INIT);
    TRY(object_check(context, OBJECT_CONTEXT));
    if (depth == MAX_DEPTH)
        return fail(CUDA_ERROR_OUT_OF_MEMORY, "%d contexts are pushed already", MAX_DEPTH);
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    ENTER(NEEDS_INIT);
    if (!depth)
        return fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    if (context)
        *context = current_context();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
    ENTER(NEEDS_INIT);
    if (ctx)
        TRY(object_check(ctx, OBJECT_CONTEXT));
    depth -= depth > 0;
    return ctx ? cuCtxPushCurrent(ctx) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *ctx) {
    ENTER(NEEDS_INIT);
    TRY(require(ctx, "the place for the context is NULL"));
    *ctx = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER(NEEDS_INIT);
    TRY(require(device, "the place for the device is NULL"));
    TRY(object_check(current_context(), OBJECT_CONTEXT));
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER(NEEDS_CONTEXT);
    return check_not_capturing("cuCtxSynchronize", true);
}

/* cuda.h declares one of these two, depending on its version. The flags only say how to wait. */
CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(require((flags & ~(unsigned)CU_CTX_FLAGS_MASK) == 0, "there are no such flags"));
    TRY(check_device(device));
    TRY(object_create(context, sizeof **context, OBJECT_CONTEXT, NULL));
    (*context)->device = device;
    (*context)->retained = 1;
    return cuCtxPushCurrent(*context);
}

#if CUDA_VERSION >= 12050
CUresult cuCtxCreate_v4(CUcontext *ctx, CUctxCreateParams *params, unsigned flags,
                        CUdevice device) {
    if (params && (params->numExecAffinityParams || params->cigParams))
        return fail(CUDA_ERROR_NOT_SUPPORTED, "a simulated context takes no parameters");
    return cuCtxCreate_v2(ctx, flags, device);
}
#endif

CUresult cuCtxDestroy(CUcontext context) {
    ENTER(NEEDS_INIT);
    TRY(object_check(context, OBJECT_CONTEXT));
    if (context->is_primary)
        return fail(CUDA_ERROR_INVALID_CONTEXT, "a primary context is released, not destroyed");
    empty_context(context);
    depth -= current_context() == context;
    return object_destroy(context, OBJECT_CONTEXT);
}
