/* Streams, their capture, and events. */
#include <time.h>

#include "ptxsim/driver/driver.h"

struct CUevent_st {
    object_t base;
    unsigned flags;
    bool is_recorded;
    struct timespec time;
};

static bool is_default(CUstream stream) {
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

static bool is_capturing(CUstream stream) {
    return !is_default(stream) && stream->capture_status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static CUresult invalidate_capture(CUstream stream, CUresult result, const char *description) {
    stream->capture_status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return fail(result, "%s is not allowed while a stream is captured", description);
}

/* The legacy stream waits for every blocking one, which it cannot do if one is captured. */
static CUresult check_stream(CUstream stream) {
    if (!is_default(stream)) {
        TRY(object_check(stream, OBJECT_STREAM));
        if (stream->base.parent != current_context())
            return fail(CUDA_ERROR_INVALID_HANDLE, "the stream belongs to another context");
    } else if (stream != CU_STREAM_PER_THREAD) {
        for (CUstream other_stream = NULL;
             (other_stream = next_object(other_stream, OBJECT_STREAM));) {
            if (is_capturing(other_stream) && other_stream->base.parent == current_context() &&
                !(other_stream->flags & CU_STREAM_NON_BLOCKING))
                return invalidate_capture(other_stream, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                                          "the default stream");
        }
    }
    return CUDA_SUCCESS;
}

static bool forbids_unsafe_calls(CUstream stream) {
    return stream->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
           (stream->capture_mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL &&
            pthread_equal(stream->capturing_thread, pthread_self()));
}

CUresult check_not_capturing(const char *call, bool synchronizes) {
    CUresult result = CUDA_SUCCESS;
    for (CUstream stream = NULL; (stream = next_object(stream, OBJECT_STREAM));) {
        const bool is_awaited = synchronizes && stream->base.parent == current_context();
        if (is_capturing(stream) && (is_awaited || forbids_unsafe_calls(stream)))
            result = invalidate_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, call);
    }
    return result;
}

static CUresult report_invalidated(void) {
    return fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier call spoiled this capture");
}

CUresult submit(CUstream stream, const operation_t *operation) {
    TRY(check_stream(stream));
    if (!is_capturing(stream))
        return operation->perform(operation);
    if (stream->capture_status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
        return report_invalidated();
    return graph_record(stream->capture, operation);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    TRY(require(flags <= CU_STREAM_NON_BLOCKING, "there are no such flags"));
    TRY(object_create(stream, sizeof **stream, OBJECT_STREAM, current_context()));
    (*stream)->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    ENTER(NEEDS_INIT);
    return object_destroy(stream, OBJECT_STREAM);
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    TRY(check_stream(stream));
    if (is_capturing(stream))
        return invalidate_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "waiting for it");
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
    return cuStreamSynchronize(stream);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    ENTER(NEEDS_CONTEXT);
    TRY(require((unsigned)mode <= CU_STREAM_CAPTURE_MODE_RELAXED, "there is no such mode"));
    if (is_default(stream))
        return fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a default stream cannot be captured");
    TRY(check_stream(stream));
    if (is_capturing(stream))
        return fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured already");
    TRY(graph_create(&stream->capture));
    stream->capture->base.parent = stream; /* until the capture ends */
    stream->capture_status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    stream->capture_mode = mode;
    stream->capturing_thread = pthread_self();
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    ENTER(NEEDS_CONTEXT);
    TRY(require(graph, "the place for the graph is NULL"));
    TRY(check_stream(stream));
    *graph = NULL;
    if (!is_capturing(stream))
        return fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    if (stream->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(stream->capturing_thread, pthread_self()))
        return fail(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began this capture");
    const bool is_invalidated = stream->capture_status == CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    stream->capture_status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (is_invalidated) {
        destroy_children(stream);
        return report_invalidated();
    }
    stream->capture->base.parent = NULL;
    *graph = stream->capture;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    ENTER(NEEDS_CONTEXT);
    TRY(require(status, "the place for the status is NULL"));
    if (!is_default(stream))
        TRY(check_stream(stream));
    *status = is_default(stream) ? CU_STREAM_CAPTURE_STATUS_NONE : stream->capture_status;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    TRY(object_create(event, sizeof **event, OBJECT_EVENT, current_context()));
    (*event)->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    ENTER(NEEDS_INIT);
    return object_destroy(event, OBJECT_EVENT);
}

/* A captured event has no time. */
CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    TRY(object_check(event, OBJECT_EVENT));
    TRY(check_stream(stream));
    event->is_recorded = !is_capturing(stream);
    clock_gettime(CLOCK_MONOTONIC, &event->time);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    ENTER(NEEDS_CONTEXT);
    return object_check(event, OBJECT_EVENT);
}

CUresult cuEventSynchronize(CUevent event) {
    return cuEventQuery(event);
}

/* cuda.h renames this from version 12.8, and programs ask for either name. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    ENTER(NEEDS_CONTEXT);
    TRY(require(milliseconds, "the place for the time is NULL"));
    TRY(object_check(start, OBJECT_EVENT));
    TRY(object_check(end, OBJECT_EVENT));
    if (!start->is_recorded || !end->is_recorded ||
        (start->flags | end->flags) & CU_EVENT_DISABLE_TIMING)
        return fail(CUDA_ERROR_INVALID_HANDLE, "an event was not recorded, or keeps no time");
    *milliseconds = (float)((double)(end->time.tv_sec - start->time.tv_sec) * 1e3 +
                            (double)(end->time.tv_nsec - start->time.tv_nsec) / 1e6);
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end) {
    return cuEventElapsedTime(milliseconds, start, end);
}
