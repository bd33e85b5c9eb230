/* The tuner, set up for one GPU with no job around it. */
#ifndef BENCH_KIT_STANDALONE_TUNER_H
#define BENCH_KIT_STANDALONE_TUNER_H

#include "pipeline/template_folder.h"
#include "tuner/search/search.h"

/* It points into itself, so it must not be moved. */
typedef struct {
    cache_t store; /* its own, and empty at first, so that nothing is taken on trust */
    toolchain_t tools;
    template_folder_t overrides;
    tuner_t run;
    search_limits_t limits;
} rig_t;

/* `template_folder` may be NULL. A rig that failed to open must still be closed. */
status_t rig_open(const target_t *subject, const backend_t *compiler, const char *template_folder,
                  rig_t *out);
void rig_close(rig_t *self);

/* Gives the rig its device and architecture. */
void rig_aim(rig_t *self, const device_t *where, const architecture_t *arch);

status_t find_architecture(const target_t *subject, const char *name, const architecture_t **found);

/* With no weights to fit, the real ones are the verifier's patterns with random codes. */
status_t examine_patterns(const rig_t *self, const problem_t *subject, test_fixture_t *out);

/* Searches as opscope-gen does, and builds the winner. */
status_t rig_find_winner(rig_t *self, const problem_t *subject, const test_fixture_t *exam,
                         size_t batch, search_result_t *result, library_plan_t *plan);

/* For main(): if this process was started as this target's worker, serves and exits. */
void serve_if_worker_for(const target_t *subject, const backend_t *loader, int argc, char **argv);

#endif
