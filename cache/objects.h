/* Compiles through the cache. Objects are keyed by source text, compiler, flags and version. */
#ifndef CACHE_OBJECTS_H
#define CACHE_OBJECTS_H

#include "cache/store.h"
#include "jit/backend.h"

typedef struct {
    cache_t *store;
    const backend_t *backend;
    compiler_info_t compiler;
    atomic_size_t compilations; /* cache misses so far */
} toolchain_t;

/* Fills the plan's objects from its generated sources. */
status_t compile_plan(toolchain_t *tools, library_plan_t *plan);

/* Removes the plan's objects from the cache, so that they will be compiled again. */
status_t evict_objects(toolchain_t *tools, const library_plan_t *plan);

#endif
