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

static void place_search(tuning_context_t *shop, stored_search_t *search) {
    search->tuner = NULL;
    for (tuner_t *run = shop->tuners; run < shop->tuners + shop->tuner_count; run++) {
        if (run->arch != search->problem.arch)
            continue;
        search->tuner = run;
        search->is_current = strcmp(stored_search_text(search, "tools"),
                                    key_with_tools(run, (digest_t){0}).hex) == 0;
        search->is_from_this_device =
            strcmp(stored_search_text(search, "device"), run->device.name) == 0 &&
            search->threads == run->device.threads;
    }
}

status_t winner_verifier_open(const tuning_options_t *options, search_catalog_t *searches,
                              const cpu_family_t *family, bool with_gpus, winner_verifier_t *out) {
    SCOPED(borrowed_lists_free) tuning_options_t needed = *options;
    needed.targets = needed.architectures = (text_list_t){0};
    stored_search_t *end = searches->items + searches->count;
    for (const stored_search_t *each = searches->items; each < end; each++) {
        const architecture_t *arch = each->problem.arch;
        if (arch->cpu ? arch->cpu->family != family : !with_gpus)
            continue;
        TRY(add_once(&needed.targets, each->target->name));
        TRY(add_once(&needed.architectures, arch->name));
    }
    if (needed.targets.count) {
        TRY(tuning_context_open(&needed, &out->context));
        TRY(tuning_context_find_devices(&needed, &out->context));
    }
    for (stored_search_t *each = searches->items; each < end; each++)
        place_search(&out->context, each);
    return OK;
}

void winner_verifier_close(winner_verifier_t *subject) {
    tuning_context_close(&subject->context);
    test_fixture_free(&subject->fixture);
}

status_t visit_stored_searches(const tuning_options_t *options, search_catalog_t *searches,
                               search_visitor_t *visit, void *context) {
    const cpu_family_t *families[] = {cpu_family_of(0), cpu_family_of(UINT64_MAX), NULL};
    for (const cpu_family_t **family = families; *family; family++) {
        SCOPED(winner_verifier_close) winner_verifier_t tester = {0};
        TRY(winner_verifier_open(options, searches, *family, (*family)->is_host, &tester));
        for (size_t i = 0; i < searches->count; i++)
            if (searches->items[i].tuner)
                TRY(visit(&tester, &searches->items[i], context));
    }
    return OK;
}

status_t stored_winner(const stored_search_t *search, candidate_t *out) {
    return find_candidate_by_name(search->tuner, &search->problem, search->batch, search->winner,
                                  out);
}

static status_t examine(winner_verifier_t *tester, const tuner_t *run, const problem_t *subject) {
    short_name_t wanted = problem_signature(run, subject);
    name_append(&wanted, " %d", subject->io_type);
    if (run->device.is_absent || strcmp(wanted.text, tester->fixture_key.text) == 0)
        return OK;
    test_fixture_free(&tester->fixture);
    TRY(test_fixture_create_synthetic(subject, run->target->packer, &tester->fixture));
    tester->fixture_key = wanted;
    tuning_context_t *shop = &tester->context;
    for (size_t i = 0; i < shop->tuner_count; i++)
        worker_set_fixture(&shop->tuners[i].worker, &tester->fixture);
    worker_set_fixture(&shop->fallback.worker, &tester->fixture);
    return OK;
}

status_t verify_winner(winner_verifier_t *tester, tuner_t *run, problem_t subject,
                       const candidate_t *point, library_plan_t *out) {
    subject.arch = run->arch;
    TRY(examine(tester, run, &subject));
    const status_t outcome = build_and_verify_plan(run, &subject, point, out);
    if (outcome != OK)
        worker_stop(&run->worker);
    return outcome;
}
