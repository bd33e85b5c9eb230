/* What each target provides to compile a generator's sources and load the result. */
#ifndef JIT_BACKEND_H
#define JIT_BACKEND_H

#include "gen/generator.h"

typedef struct {
    char name[128];
    uint64_t features;
    size_t cache_bytes; /* of the last level */
} device;

typedef struct {
    status (*find_device)(device *out);

    /* Names the compiler exactly enough for a cache key. One that is absent is UNAVAILABLE. */
    status (*identify_compiler)(digest *out);

    /* Appends an object. Needs no device, and may be called from many threads. A source that does
     * not compile, or breaks the kernel contract, is CHECK_FAILED. */
    status (*compile)(const draft *plan, size_t unit, const architecture *arch, buffer *object);

    /* Makes the steps callable in this process, until unload(). */
    status (*load)(plan_outline *outline, const buffer objects[MOST_PARTS], void **handle);
    void (*unload)(void *handle);
} backend;

extern const backend cpu_backend;

#endif
