/* Runs the generator's gates. */
#include "tuner/search/selftests.h"

#include "base/log.h"
#include "base/parallel.h"
#include "tuner/search/record.h"
#include "tuner/search/round.h"

enum { MAX_GATES = 32 }; /* the bits of problem.failed_gates */

typedef struct {
    selftest_t asked;
    digest_t key;
    bool must_run;
    trial_t trial;
} gate_trial_t;

typedef struct {
    tuner_t *run;
    size_t count;
    gate_trial_t *gates;
} gate_list_t;

static void gate_list_free(gate_list_t *list) {
    for (size_t i = 0; i < list->count; i++)
        trial_free(&list->gates[i].trial);
    free(list->gates);
}

static status_t list_gates(gate_list_t *list) {
    const tuner_t *run = list->run;
    TRY(ALLOCATE(list->gates, MAX_GATES));
    SCOPED(buffer_free) buffer_t unused = {0};
    for (gate_trial_t *each = list->gates;
         list->count < MAX_GATES &&
         run->target->generator->selftest(run->arch, (unsigned)list->count, &each->asked);
         each++, list->count++) {
        short_name_t setting = {0};
        name_append(&setting, "%s %s %u", run->arch->name, each->asked.instruction,
                    run->device.driver_version);
        each->key = key_with_tools(
            run, key_with_device(run, digest_with_text((digest_t){0}, setting.text)));
        each->must_run = each->asked.is_applicable &&
                         !cache_get(run->tools->store, CACHED_SELFTEST, each->key, &unused);
    }
    return OK;
}

static status_t compile_gates(void *context, size_t first, size_t last) {
    const gate_list_t *list = context;
    for (gate_trial_t *each = list->gates + first; each < list->gates + last; each++)
        if (each->must_run)
            TRY(trial_reject_on_failure(&each->trial,
                                        build_plan(list->run, &each->asked.problem,
                                                   &each->asked.candidate, &each->trial.plan)));
    return OK;
}

static status_t try_gate(tuner_t *run, gate_trial_t *each) {
    trial_t *trial = &each->trial;
    if (!trial->rejection)
        TRY(trial_reject_on_failure(
            trial, worker_verify_small_problem(&run->worker, &each->asked.problem, &trial->plan)));
    if (trial->rejection) {
        log_warning("%s fails on %s, so %s kernels will do without it: %s", each->asked.instruction,
                    run->device.name, run->arch->name, trial->rejection);
        worker_stop(&run->worker);
        return OK;
    }
    json_auto_t *passed = json_pack("{s:s}", "passed", each->asked.instruction);
    cache_put_json(run->tools->store, CACHED_SELFTEST, each->key, passed);
    return OK;
}

status_t run_selftests(tuner_t *run, json_t *report) {
    if (!run->target->generator->selftest || !is_timed(&run->device))
        return OK;
    SCOPED(gate_list_free) gate_list_t list = {.run = run};
    TRY(list_gates(&list));
    TRY(parallel_ranges(list.count, 1, compile_gates, &list));
    for (size_t i = 0; i < list.count; i++) {
        gate_trial_t *each = &list.gates[i];
        if (each->must_run)
            TRY(try_gate(run, each));
        const bool has_failed = each->trial.rejection;
        run->failed_selftests |= (unsigned)has_failed << i;
        const char *outcome = !each->asked.is_applicable ? "not applicable"
                              : has_failed               ? "failed"
                                                         : "passed";
        log_verbose("gate %s on %s: %s", each->asked.instruction, run->arch->name, outcome);
        json_array_append_new(report,
                              json_pack("{s:s, s:s, s:s}", "arch", run->arch->name, "instruction",
                                        each->asked.instruction, "outcome", outcome));
    }
    worker_stop(&run->worker);
    return OK;
}
