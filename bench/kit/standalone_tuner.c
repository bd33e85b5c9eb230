/* Sets the tuner up. */
#include "bench/kit/standalone_tuner.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "probes/select/calibration.h"
#include "tuner/search/plans.h"
#include "tuner/verify/synthetic.h"

status_t rig_open(const target_t *subject, const backend_t *compiler, const char *template_folder,
                  rig_t *out) {
    const char *temporary = getenv("TMPDIR");
    path_t folder;
    TRY(path_printf(&folder, "%s/opscope-XXXXXX", temporary && *temporary ? temporary : "/tmp"));
    if (!mkdtemp(folder.text))
        return FAIL(SYSTEM_ERROR, "cannot create %s: %s", folder.text, strerror(errno));
    TRY(cache_open(folder.text, &out->store));
    TRY(template_folder_load(template_folder, &out->overrides));
    out->tools.store = &out->store;
    out->tools.backend = compiler;
    out->run =
        (tuner_t){.target = subject, .tools = &out->tools, .templates = out->overrides.templates};
    out->limits = (search_limits_t){.effort = EFFORT_NORMAL, .deadline = INFINITY};
    return compiler->identify_compiler(&out->tools.compiler);
}

void rig_close(rig_t *self) {
    worker_stop(&self->run.worker);
    template_folder_free(&self->overrides);
    if (self->store.folder.text[0])
        folder_remove(self->store.folder.text);
}

void rig_aim(rig_t *self, const device_t *where, const architecture_t *arch) {
    worker_stop(&self->run.worker);
    self->run.arch = arch;
    self->run.device = *where;
    self->run.worker = (worker_t){.target = self->run.target, .device = *where};
}

status_t find_architecture(const target_t *subject, const char *name,
                           const architecture_t **found) {
    *found = target_architecture(subject, name);
    return *found ? OK
                  : FAIL(BAD_INPUT, "unknown architecture '%s'; use one such as %s", name,
                         subject->common_architectures[1]);
}

status_t examine_patterns(const rig_t *self, const problem_t *subject, test_fixture_t *out) {
    SCOPED(encoded_free) encoded_t tensor = {0};
    SCOPED(matrix_free) matrix_t x = {0};
    TRY(synthetic_weights(&subject->format, subject->n, subject->k, &tensor));
    /* Regular codes draw less power than real ones, so all rows take those of the random rows. */
    const part_t *first = &tensor.parts[0];
    const size_t row_bytes = stored_cols(&first->shape) * code_bytes(&first->shape.encoding);
    for (size_t row = 0; first->shape.n >= 64 && row < first->shape.n; row++)
        memmove(first->codes + row * row_bytes,
                first->codes + max_size(row % 64 | 1, 3) * row_bytes, row_bytes);
    TRY(default_activations(subject->k, &x));
    return test_fixture_create(&tensor, self->run.target->packer, &subject->activations,
                               subject->io_type, &x, out);
}

status_t rig_find_winner(rig_t *self, const problem_t *subject, const test_fixture_t *exam,
                         size_t batch, search_result_t *result, library_plan_t *plan) {
    worker_set_fixture(&self->run.worker, exam);
    const status_t outcome = search_run(&self->run, subject, batch, &self->limits, true, result);
    worker_stop(&self->run.worker);
    TRY(outcome);
    return build_plan(&self->run, subject, &result->winner, plan);
}

void serve_if_worker_for(const target_t *subject, const backend_t *loader, int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], WORKER_FLAG) == 0 && strcmp(argv[2], subject->name) == 0)
        exit(worker_serve(subject, loader));
}
