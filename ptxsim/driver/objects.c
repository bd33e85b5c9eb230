/* The list of everything that a handle can point to. */
#include <stdlib.h>
#include <string.h>

#include "ptxsim/driver/driver.h"

static object_t *newest;

CUresult object_create(void *handle_out, size_t size, object_kind_t kind, const void *parent) {
    TRY(require(handle_out, "the place for the handle is NULL"));
    object_t *object = calloc(1, size);
    if (!object)
        return fail(CUDA_ERROR_OUT_OF_MEMORY, "the host has no memory");
    *object = (object_t){.older = newest, .kind = kind, .parent = parent};
    newest = object;
    memcpy(handle_out, (const void *)&object, sizeof(object_t *));
    return CUDA_SUCCESS;
}

void *next_object(const void *previous, object_kind_t kind) {
    object_t *next = previous ? ((const object_t *)previous)->older : newest;
    while (next && next->kind != kind)
        next = next->older;
    return next;
}

CUresult object_check(const void *handle, object_kind_t kind) {
    static const char *const names[] = {"context", "module", "function",        "stream",
                                        "event",   "graph",  "executable graph"};
    for (const object_t *next = newest; next; next = next->older) {
        if (next == handle && next->kind == kind)
            return CUDA_SUCCESS;
    }
    return fail(kind == OBJECT_CONTEXT ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_HANDLE,
                "%p is no %s, or has been destroyed", handle, names[kind]);
}

static void destroy(object_t *object) {
    destroy_children(object);
    for (object_t **link = &newest; *link; link = &(*link)->older) {
        if (*link == object) {
            *link = object->older;
            break;
        }
    }
    if (object->release)
        object->release(object);
    free(object);
}

/* A child is newer than its parent, so destroying one leaves the older part of the list alone. */
void destroy_children(const void *parent) {
    for (object_t *next = newest, *older; next && next != parent; next = older) {
        older = next->older;
        if (next->parent == parent)
            destroy(next);
    }
}

CUresult object_destroy(void *handle, object_kind_t kind) {
    TRY(object_check(handle, kind));
    destroy(handle);
    return CUDA_SUCCESS;
}
