/* Runs the generator's self-test of each instruction. */
#include "tuner/search/selftests.h"

#include "base/log.h"
#include "base/parallel.h"
#include "tuner/search/record.h"
#include "tuner/search/round.h"

enum { MAX_SELFTESTS = 32 }; /* the bits of problem_t.failed_selftests */

typedef struct {
    selftest_t selftest;
    digest_t key;
    bool must_run;
    trial_t trial;
} selftest_trial_t;

typedef struct {
    tuner_t *tuner;
    size_t count;
    selftest_trial_t *entries;
} selftest_list_t;

static void selftest_list_free(selftest_list_t *list) {
    for (size_t i = 0; i < list->count; i++)
        trial_free(&list->entries[i].trial);
    free(list->entries);
}

static status_t list_selftests(selftest_list_t *list) {
    const tuner_t *tuner = list->tuner;
    TRY(ALLOCATE(list->entries, MAX_SELFTESTS));
    SCOPED(buffer_free) buffer_t unused = {0};
    for (selftest_trial_t *entry = list->entries;
         list->count < MAX_SELFTESTS &&
         tuner->target->generator->selftest(tuner->arch, (unsigned)list->count, &entry->selftest);
         entry++, list->count++) {
        short_name_t setting = {0};
        name_append(&setting, "%s %s %u", tuner->arch->name, entry->selftest.instruction,
                    tuner->device.driver_version);
        entry->key = key_with_tools(
            tuner, key_with_device(tuner, digest_with_text((digest_t){0}, setting.text)));
        entry->must_run = entry->selftest.is_applicable &&
                          !cache_get(tuner->tools->store, CACHED_SELFTEST, entry->key, &unused);
    }
    return OK;
}

static status_t compile_selftests(void *context, size_t first, size_t last) {
    const selftest_list_t *list = context;
    for (selftest_trial_t *entry = list->entries + first; entry < list->entries + last; entry++)
        if (entry->must_run)
            TRY(trial_reject_on_failure(
                &entry->trial, build_plan(list->tuner, &entry->selftest.problem,
                                          &entry->selftest.candidate, &entry->trial.plan)));
    return OK;
}

static status_t run_selftest(tuner_t *tuner, selftest_trial_t *entry) {
    trial_t *trial = &entry->trial;
    if (!trial->rejection)
        TRY(trial_reject_on_failure(
            trial,
            worker_verify_small_problem(&tuner->worker, &entry->selftest.problem, &trial->plan)));
    if (trial->rejection) {
        log_warning("%s fails on %s, so %s kernels will do without it: %s",
                    entry->selftest.instruction, tuner->device.name, tuner->arch->name,
                    trial->rejection);
        worker_stop(&tuner->worker);
        return OK;
    }
    json_auto_t *passed = json_pack("{s:s}", "passed", entry->selftest.instruction);
    cache_put_json(tuner->tools->store, CACHED_SELFTEST, entry->key, passed);
    return OK;
}

status_t run_selftests(tuner_t *tuner, json_t *report) {
    if (!tuner->target->generator->selftest || !is_timed(&tuner->device))
        return OK;
    SCOPED(selftest_list_free) selftest_list_t list = {.tuner = tuner};
    TRY(list_selftests(&list));
    TRY(parallel_ranges(list.count, 1, compile_selftests, &list));
    for (size_t i = 0; i < list.count; i++) {
        selftest_trial_t *entry = &list.entries[i];
        if (entry->must_run)
            TRY(run_selftest(tuner, entry));
        const bool has_failed = entry->trial.rejection;
        tuner->failed_selftests |= (unsigned)has_failed << i;
        const char *outcome = !entry->selftest.is_applicable ? "not applicable"
                              : has_failed                   ? "failed"
                                                             : "passed";
        log_verbose("self-test of %s on %s: %s", entry->selftest.instruction, tuner->arch->name,
                    outcome);
        json_array_append_new(report,
                              json_pack("{s:s, s:s, s:s}", "arch", tuner->arch->name, "instruction",
                                        entry->selftest.instruction, "outcome", outcome));
    }
    worker_stop(&tuner->worker);
    return OK;
}
