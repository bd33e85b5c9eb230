/* The tuner, set up for one GPU with no job around it. */
#ifndef BENCH_KIT_RIG_H
#define BENCH_KIT_RIG_H

#include "pipeline/template_folder.h"
#include "tuner/search/search.h"

/* It points into itself, so it must not be moved. */
typedef struct {
    cache store; /* its own, and empty at first, so that nothing is taken on trust */
    toolchain tools;
    template_overrides overrides;
    tuning run;
} rig;

/* `template_folder` may be NULL. A rig that failed to open must still be closed. */
status rig_open(const target *subject, const backend *compiler, const char *template_folder,
                rig *out);
void rig_close(rig *self);

/* Gives the rig its device and architecture. */
void rig_aim(rig *self, const device *where, const architecture *arch);

status find_architecture(const target *subject, const char *name, const architecture **found);

/* With no weights to fit, the real ones are the verifier's patterns with random codes. */
status examine_patterns(const rig *self, const problem *subject, examination *out);

/* Searches as opscope-gen does, and builds the winner. */
status rig_find_winner(rig *self, const problem *subject, const examination *exam, size_t batch,
                       search_result *result, library_plan *plan);

/* For main(): if this process was started as this target's worker, serves and exits. */
void serve_if_worker_for(const target *subject, const backend *loader, int argc, char **argv);

#endif
