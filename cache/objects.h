/* Compiles through the cache. Objects are keyed by source text, compiler and flags. */
#ifndef CACHE_OBJECTS_H
#define CACHE_OBJECTS_H

#include "cache/store.h"
#include "gen/table.h"
#include "jit/backend.h"

typedef struct {
    cache *store;
    const backend *backend;
    digest compiler;
    atomic_size_t compilations; /* how many objects were not found */
} toolchain;

/* Fills the plan's objects from its draft. */
status compile_plan(toolchain *tools, library_plan *plan);

/* Compiles a table's source, which must not need any header but the standard ones. */
status compile_table(toolchain *tools, const buffer *source, buffer *object);

#endif
