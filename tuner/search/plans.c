/* Builds plans, and verifies them. */
#include "tuner/search/plans.h"

#include <stdio.h>
#include <string.h>

status_t build_plan(const tuner_t *run, const problem_t *subject, const candidate_t *point,
                    library_plan_t *out) {
    *out = (library_plan_t){.signature = problem_signature(run, subject),
                            .target = run->target->packer->target,
                            .arch = subject->arch};
    snprintf(out->name, sizeof out->name, "%s", point->name);
    TRY(run->target->generator->emit(subject, point, run->templates, &out->generated));
    return compile_plan(run->tools, out);
}

status_t verify_on_proxy_problem(const tuner_t *run, worker_t *helper, const problem_t *subject,
                                 const candidate_t *point, const library_plan_t *plan) {
    const problem_t small = run->target->generator->proxy_problem(subject, point);
    SCOPED(generated_plan_free) generated_plan_t emitted = {0};
    TRY(run->target->generator->emit(&small, point, run->templates, &emitted));
    for (size_t i = 0; i < MAX_UNITS; i++)
        if (strcmp(buffer_text(&emitted.sources[i]), buffer_text(&plan->generated.sources[i])) != 0)
            return FAIL(CHECK_FAILED, "its miniature has other sources, and so proves nothing");
    library_plan_t shrunk = *plan;
    shrunk.generated.descriptor = emitted.descriptor;
    short_name_t shape = {0};
    name_append(&shape, "at %zu x %zu", small.n, small.k);
    return with_context(shape.text, worker_verify_small_problem(helper, &small, &shrunk));
}

status_t verify_synthetic_once(tuner_t *run, const library_plan_t *plan, const runner_t *prepared,
                               verify_level_t how) {
    digest_t key =
        digest_with_text(digest_with_text((digest_t){0}, plan->signature.text), plan->name);
    key =
        digest_with(key, plan->generated.descriptor.steps, sizeof plan->generated.descriptor.steps);
    for (size_t i = 0; i < plan->generated.unit_count; i++)
        key = digest_with(key, plan->objects[i].data, plan->objects[i].size);
    if (json_integer_value(json_object_get(run->verified_binaries, key.hex)) >= how)
        return OK;
    TRY((how == VERIFY_FULL ? verify_synthetic_full : verify_synthetic_quick)(run->worker.fixture,
                                                                              prepared));
    json_object_set_new(run->verified_binaries, key.hex, json_integer(how));
    return OK;
}
