/* What kernels are made and tried with: the cache, the templates, each target's compiler, and a
 * device for each architecture. */
#ifndef PIPELINE_WORKSHOP_H
#define PIPELINE_WORKSHOP_H

#include "pipeline/template_folder.h"
#include "tuner/search/tuning.h"
#include "weights/import/selection.h"

/* Where every kernel must have been verified. By default that is ANYWHERE, unless the platform
 * `ships_untried`. */
typedef enum { BY_DEFAULT, ON_A_DEVICE, ANYWHERE, WHEREVER_POSSIBLE } requirement_t;

typedef struct {
    text_list_t targets, architectures; /* empty for the defaults */
    size_t device, threads;
    requirement_t required;
    bool builds_nothing; /* so nothing is said of how kernels would be verified */
    const char *cache_folder, *template_folder;
} workshop_options_t;

/* It points into itself, so it must not be moved. */
typedef struct {
    cache_t store;
    const target_t *targets[TARGET_COUNT]; /* by opscope_target; NULL for those not asked for */

    template_overrides_t overrides;
    toolchain_t tools[TARGET_COUNT];
    size_t tuning_count;
    tuning_t *tunings; /* one for each architecture, by target, and each target's best first */
    tuning_t fallback; /* the CPU's; it has no architecture if it is among those, or not needed */
    json_t *gates;     /* their outcomes */
} workshop_t;

/* Three stages, of which a caller takes as many as it needs. The first sets the cache and the
 * targets, and needs no compiler. The second runs nothing on a device. */
status_t workshop_open(const workshop_options_t *options, workshop_t *out);
status_t workshop_equip(const workshop_options_t *options, workshop_t *shop);
status_t workshop_pass_gates(workshop_t *shop);

void workshop_close(workshop_t *shop);

/* How many objects were not in the cache. */
size_t workshop_compilations(const workshop_t *shop);

const backend_t *backend_of(const target_t *subject);

/* For main(): if this process was started as a worker, serves and exits. */
void serve_if_worker(int argc, char **argv);

#endif
