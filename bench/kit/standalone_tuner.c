/* Sets up a standalone tuner, and runs its searches. */
#include "bench/kit/standalone_tuner.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "probes/select/calibration.h"
#include "tuner/search/plans.h"
#include "tuner/verify/synthetic.h"

status_t standalone_tuner_open(const target_t *target, const backend_t *compiler,
                               const char *template_folder, standalone_tuner_t *out) {
    const char *temporary = getenv("TMPDIR");
    path_t folder;
    TRY(path_printf(&folder, "%s/opscope-XXXXXX", temporary && *temporary ? temporary : "/tmp"));
    if (!mkdtemp(folder.text))
        return FAIL(SYSTEM_ERROR, "cannot create %s: %s", folder.text, strerror(errno));
    TRY(cache_open(folder.text, &out->store));
    TRY(template_folder_load(template_folder, &out->template_folder));
    out->tools.store = &out->store;
    out->tools.backend = compiler;
    out->tuner = (tuner_t){
        .target = target, .tools = &out->tools, .templates = out->template_folder.templates};
    out->limits = (search_limits_t){.effort = EFFORT_NORMAL, .deadline = INFINITY};
    return compiler->identify_compiler(&out->tools.compiler);
}

void standalone_tuner_close(standalone_tuner_t *standalone) {
    worker_stop(&standalone->tuner.worker);
    template_folder_free(&standalone->template_folder);
    if (standalone->store.folder.text[0])
        folder_remove(standalone->store.folder.text);
}

void standalone_tuner_set_device(standalone_tuner_t *standalone, const device_t *device,
                                 const architecture_t *arch) {
    worker_stop(&standalone->tuner.worker);
    standalone->tuner.arch = arch;
    standalone->tuner.device = *device;
    standalone->tuner.worker = (worker_t){.target = standalone->tuner.target, .device = *device};
}

status_t find_architecture(const target_t *target, const char *name, const architecture_t **out) {
    *out = target_architecture(target, name);
    return *out ? OK
                : FAIL(BAD_INPUT, "unknown architecture '%s'; use one such as %s", name,
                       target->common_architectures[1]);
}

status_t create_synthetic_fixture(const standalone_tuner_t *standalone, const problem_t *problem,
                                  test_fixture_t *out) {
    SCOPED(encoded_free) encoded_t tensor = {0};
    SCOPED(matrix_free) matrix_t x = {0};
    TRY(synthetic_weights(&problem->format, problem->n, problem->k, &tensor));
    /* Regular codes draw less power than real ones, so every channel copies those of a random
     * one. */
    const part_t *first = &tensor.parts[0];
    const size_t channel_bytes = stored_cols(&first->shape) * code_bytes(&first->shape.encoding);
    for (size_t channel = 0; first->shape.n >= 64 && channel < first->shape.n; channel++)
        memmove(first->codes + channel * channel_bytes,
                first->codes + max_size(channel % 64 | 1, 3) * channel_bytes, channel_bytes);
    TRY(default_activations(problem->k, &x));
    return test_fixture_create(&tensor, standalone->tuner.target->packer, &problem->activations,
                               problem->io_type, &x, out);
}

status_t standalone_tuner_search(standalone_tuner_t *standalone, const problem_t *problem,
                                 const test_fixture_t *fixture, size_t batch,
                                 search_result_t *result, library_plan_t *plan) {
    worker_set_fixture(&standalone->tuner.worker, fixture);
    const status_t status =
        search_run(&standalone->tuner, problem, batch, &standalone->limits, true, result);
    worker_stop(&standalone->tuner.worker);
    TRY(status);
    return build_plan(&standalone->tuner, problem, &result->winner, plan);
}

void serve_if_worker_for(const target_t *target, const backend_t *loader, int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], WORKER_FLAG) == 0 && strcmp(argv[2], target->name) == 0)
        exit(worker_serve(target, loader));
}
