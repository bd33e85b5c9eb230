/* Compiles through the cache. Objects are keyed by source text, compiler, flags and version. */
#ifndef CACHE_OBJECTS_H
#define CACHE_OBJECTS_H

#include "cache/store.h"
#include "jit/backend.h"

typedef struct {
    cache *store;
    const backend *backend;
    compiler_facts compiler;
    atomic_size_t compilations; /* how many objects were not found */
} toolchain;

/* Fills the plan's objects from its draft. */
status compile_plan(toolchain *tools, library_plan *plan);

/* Takes them out of the cache, so that they will be compiled again. */
status forget_objects(toolchain *tools, const library_plan *plan);

#endif
