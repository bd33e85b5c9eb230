/* What kernels are made and tried with: the cache, the templates, each target's compiler, and a
 * device for each architecture. */
#ifndef PIPELINE_WORKSHOP_H
#define PIPELINE_WORKSHOP_H

#include "pipeline/template_folder.h"
#include "tuner/search/tuning.h"
#include "weights/import/selection.h"

/* Where every kernel must have been verified. By default that is ANYWHERE, unless the platform
 * `ships_untried`. */
typedef enum { BY_DEFAULT, ON_A_DEVICE, ANYWHERE, WHEREVER_POSSIBLE } requirement;

typedef struct {
    text_list targets, architectures; /* empty for the defaults */
    size_t device, threads;
    requirement required;
    bool builds_nothing; /* so nothing is said of how kernels would be verified */
    const char *cache_folder, *template_folder;
} workshop_options;

/* It points into itself, so it must not be moved. */
typedef struct {
    cache store;
    const target *targets[TARGET_COUNT]; /* by opscope_target; NULL for those not asked for */

    template_overrides overrides;
    toolchain tools[TARGET_COUNT];
    size_t tuning_count;
    tuning *tunings; /* one for each architecture, by target, and each target's best first */
    tuning fallback; /* the CPU's; it has no architecture if it is among those, or not needed */
    json_t *gates;   /* their outcomes */
} workshop;

/* Three stages, of which a caller takes as many as it needs. The first sets the cache and the
 * targets, and needs no compiler. The second runs nothing on a device. */
status workshop_open(const workshop_options *options, workshop *out);
status workshop_equip(const workshop_options *options, workshop *shop);
status workshop_pass_gates(workshop *shop);

void workshop_close(workshop *shop);

/* How many objects were not in the cache. */
size_t workshop_compilations(const workshop *shop);

const backend *backend_of(const target *subject);

/* For main(): if this process was started as a worker, serves and exits. */
void serve_if_worker(int argc, char **argv);

#endif
