/* The tuner, set up for one GPU without the rest of opscope-gen's pipeline. */
#ifndef BENCH_KIT_STANDALONE_TUNER_H
#define BENCH_KIT_STANDALONE_TUNER_H

#include "pipeline/template_folder.h"
#include "tuner/search/search.h"

/* It points into itself, so it must not be moved. */
typedef struct {
    cache_t store; /* private, and empty at first, so that everything is really verified */
    toolchain_t tools;
    template_folder_t template_folder;
    tuner_t tuner;
    search_limits_t limits;
} standalone_tuner_t;

/* `template_folder` may be NULL. Close the tuner even if this fails. */
status_t standalone_tuner_open(const target_t *target, const backend_t *compiler,
                               const char *template_folder, standalone_tuner_t *out);
void standalone_tuner_close(standalone_tuner_t *standalone);

/* Sets the device and the architecture to tune for. */
void standalone_tuner_set_device(standalone_tuner_t *standalone, const device_t *device,
                                 const architecture_t *arch);

status_t find_architecture(const target_t *target, const char *name, const architecture_t **out);

/* There is no checkpoint, so the "real" weights are the verifier's synthetic ones with random
 * codes. */
status_t create_synthetic_fixture(const standalone_tuner_t *standalone, const problem_t *problem,
                                  test_fixture_t *out);

/* Searches as opscope-gen does, and builds the winner. */
status_t standalone_tuner_search(standalone_tuner_t *standalone, const problem_t *problem,
                                 const test_fixture_t *fixture, size_t batch,
                                 search_result_t *result, library_plan_t *plan);

/* For main(): if this process was started as this target's worker, serves and exits. */
void serve_if_worker_for(const target_t *target, const backend_t *loader, int argc, char **argv);

#endif
