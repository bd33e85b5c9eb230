/* A backend is a target's compiler and loader: it compiles generated sources to objects, loads
 * those into this process, and says what a bundle gets of them. */
#ifndef JIT_BACKEND_H
#define JIT_BACKEND_H

#include "gen/table.h"

typedef struct {
    digest_t identity;         /* exact enough for a cache key */
    char version[80];          /* for people, such as "clang 19.1.7" */
    char driver[32];           /* the oldest that loads its output, such as "CUDA 13.0"; or empty */
    uint64_t missing_features; /* architecture features that it is too old for */
    const char *remedy;        /* how to get missing_features */
} compiler_info_t;

/* What one translation unit adds to a bundle. */
typedef struct {
    struct {
        const char *extension, *text;
    } sources[2];
    const char *object_extension; /* if the object is written beside the sources; else NULL */
    /* C that defines the unit's opscope_module. If it is empty, the object itself is linked. */
    buffer_t module_source;
} artifact_t;

typedef struct backend {
    /* A compiler that is absent is UNAVAILABLE. */
    status_t (*identify_compiler)(compiler_info_t *out);

    /* Appends an object. Needs no device, and may be called from many threads. A source that does
     * not compile, or breaks the kernel contract, is CHECK_FAILED. */
    status_t (*compile)(const generated_plan_t *plan, size_t unit, const architecture_t *arch,
                        buffer_t *object);

    /* Whether an object from the cache is well formed. NULL if this backend never parses
     * objects. */
    bool (*is_valid_object)(const buffer_t *object);

    /* UNAVAILABLE if load() needs a program that is missing. NULL if it needs none. */
    status_t (*check_load_tools)(void);

    /* Points the steps at their code, until unload(). The descriptor must not move meanwhile. */
    status_t (*load)(plan_descriptor_t *descriptor, const buffer_t objects[MAX_UNITS],
                     void **handle);
    void (*unload)(void *handle);

    /* The texts are borrowed from the plan. */
    status_t (*make_artifact)(const library_plan_t *plan, size_t unit, artifact_t *out);

    /* The loader for an emulated device. NULL if this backend loads for those too. */
    const struct backend *emulated;
} backend_t;

extern const backend_t cpu_backend, cuda_backend, vulkan_backend;

/* UNAVAILABLE says why this backend cannot load plans for an emulated device. */
status_t backend_check_emulated(const backend_t *backend);

/* load() and unload() for a GPU, whose objects become modules for the runtime. */
status_t load_modules(plan_descriptor_t *descriptor, const buffer_t objects[MAX_UNITS],
                      opscope_module (*module_of)(const buffer_t *object), void **handle);
void unload_modules(void *handle);

#endif
