/* Sets up tuners for whatever a cache holds, and a synthetic fixture for one problem at a time. */
#include "pipeline/cache_commands/verify_winner.h"

#include <string.h>

#include "tuner/search/record.h"
#include "tuner/search/winners.h"

static status_t add_once(text_list_t *list, const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], name) == 0)
            return OK;
    TRY(GROW(list->items, list->count));
    list->items[list->count++] = name;
    return OK;
}

static void borrowed_lists_free(tuning_options_t *options) {
    free((void *)options->targets.items);
    free((void *)options->architectures.items);
}

static void assign_tuner(tuning_context_t *context, stored_search_t *search) {
    search->tuner = NULL;
    for (tuner_t *tuner = context->tuners; tuner < context->tuners + context->tuner_count;
         tuner++) {
        if (tuner->arch != search->problem.arch)
            continue;
        search->tuner = tuner;
        search->is_current = strcmp(stored_search_text(search, "tools"),
                                    key_with_tools(tuner, (digest_t){0}).hex) == 0;
        search->is_from_this_device =
            strcmp(stored_search_text(search, "device"), tuner->device.name) == 0 &&
            search->threads == tuner->device.threads;
    }
}

status_t winner_verifier_open(const tuning_options_t *options, search_catalog_t *searches,
                              const cpu_family_t *family, bool with_gpus, winner_verifier_t *out) {
    SCOPED(borrowed_lists_free) tuning_options_t needed = *options;
    needed.targets = needed.architectures = (text_list_t){0};
    stored_search_t *end = searches->items + searches->count;
    for (const stored_search_t *search = searches->items; search < end; search++) {
        const architecture_t *arch = search->problem.arch;
        if (arch->cpu ? arch->cpu->family != family : !with_gpus)
            continue;
        TRY(add_once(&needed.targets, search->target->name));
        TRY(add_once(&needed.architectures, arch->name));
    }
    if (needed.targets.count) {
        TRY(tuning_context_open(&needed, &out->context));
        TRY(tuning_context_find_devices(&needed, &out->context));
    }
    for (stored_search_t *search = searches->items; search < end; search++)
        assign_tuner(&out->context, search);
    return OK;
}

void winner_verifier_close(winner_verifier_t *verifier) {
    tuning_context_close(&verifier->context);
    test_fixture_free(&verifier->fixture);
}

status_t visit_stored_searches(const tuning_options_t *options, search_catalog_t *searches,
                               search_visitor_t *visit, void *context) {
    const cpu_family_t *families[] = {cpu_family_of(0), cpu_family_of(UINT64_MAX), NULL};
    for (const cpu_family_t **family = families; *family; family++) {
        SCOPED(winner_verifier_close) winner_verifier_t verifier = {0};
        TRY(winner_verifier_open(options, searches, *family, (*family)->is_host, &verifier));
        for (size_t i = 0; i < searches->count; i++)
            if (searches->items[i].tuner)
                TRY(visit(&verifier, &searches->items[i], context));
    }
    return OK;
}

status_t stored_winner(const stored_search_t *search, candidate_t *out) {
    return find_candidate_by_name(search->tuner, &search->problem, search->batch, search->winner,
                                  out);
}

static status_t prepare_fixture(winner_verifier_t *verifier, const tuner_t *tuner,
                                const problem_t *problem) {
    short_name_t key = problem_signature(tuner, problem);
    name_append(&key, " %d", problem->io_type);
    if (tuner->device.is_absent || strcmp(key.text, verifier->fixture_key.text) == 0)
        return OK;
    test_fixture_free(&verifier->fixture);
    TRY(test_fixture_create_synthetic(problem, tuner->target->packer, &verifier->fixture));
    verifier->fixture_key = key;
    tuning_context_t *context = &verifier->context;
    for (size_t i = 0; i < context->tuner_count; i++)
        worker_set_fixture(&context->tuners[i].worker, &verifier->fixture);
    worker_set_fixture(&context->fallback.worker, &verifier->fixture);
    return OK;
}

status_t verify_winner(winner_verifier_t *verifier, tuner_t *tuner, problem_t problem,
                       const candidate_t *candidate, library_plan_t *out) {
    TRY(prepare_fixture(verifier, tuner, &problem));
    const status_t status = build_and_verify_plan(tuner, &problem, candidate, out);
    if (status != OK)
        worker_stop(&tuner->worker);
    return status;
}
