/* Reads a baseline. */
#include "tuner/baseline/baseline.h"

status baseline_read(const char *name, tolerances allowed, baseline *out) {
    *out = (baseline){.path = name, .allowed = allowed};
    return FAIL(UNAVAILABLE, "this build cannot compare with a baseline");
}

void baseline_free(baseline *subject) {
    json_decref(subject->report);
}

status baseline_retime(const baseline *earlier, tuning *run, const char *tensor,
                       const problem *subject, size_t batch, const library_plan *plan,
                       search_result *result) {
    (void)earlier, (void)run, (void)tensor, (void)subject, (void)batch, (void)plan, (void)result;
    return OK;
}

status baseline_judge(const baseline *earlier, json_t *report) {
    (void)earlier, (void)report;
    return OK;
}
