/* What kernels are made and tried with: the cache, the templates, each target's compiler, and a
 * device for each architecture. */
#ifndef PIPELINE_TUNING_CONTEXT_H
#define PIPELINE_TUNING_CONTEXT_H

#include "pipeline/template_folder.h"
#include "tuner/search/tuner.h"
#include "weights/import/selection.h"

/* Where every kernel must have been verified. By default that is REQUIRE_ANY, unless the platform
 * allows kernels that never ran. */
typedef enum { REQUIRE_DEFAULT, REQUIRE_DEVICE, REQUIRE_ANY, REQUIRE_NONE } required_verification_t;

typedef struct {
    text_list_t targets, architectures; /* empty for the defaults */
    size_t device, threads;
    required_verification_t required_verification;
    bool builds_nothing; /* so nothing is said of how kernels would be verified */
    const char *cache_folder, *template_folder;
} tuning_options_t;

/* It points into itself, so it must not be moved. */
typedef struct {
    cache_t cache;
    const target_t *targets[TARGET_COUNT]; /* by opscope_target; NULL for those not asked for */

    template_folder_t templates;
    toolchain_t toolchains[TARGET_COUNT];
    size_t tuner_count;
    tuner_t *tuners;   /* one for each architecture, by target, and each target's best first */
    tuner_t fallback;  /* the CPU's; it has no architecture if it is among those, or not needed */
    json_t *selftests; /* their outcomes */
} tuning_context_t;

/* Three steps, of which a caller takes as many as it needs. The first sets the cache and the
 * targets, and needs no compiler. The second runs nothing on a device. */
status_t tuning_context_open(const tuning_options_t *options, tuning_context_t *out);
status_t tuning_context_find_devices(const tuning_options_t *options, tuning_context_t *context);
status_t tuning_context_run_selftests(tuning_context_t *context);

void tuning_context_close(tuning_context_t *context);

/* How many objects were not in the cache. */
size_t tuning_context_compilations(const tuning_context_t *context);

const backend_t *backend_of(const target_t *target);

/* For main(): if this process was started as a worker, serves and exits. */
void serve_if_worker(int argc, char **argv);

#endif
