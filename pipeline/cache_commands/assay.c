/* A workshop for whatever a cache holds, and the patterns for one problem at a time. */
#include "pipeline/cache_commands/assay.h"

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

static void borrowed_lists_free(workshop_options_t *options) {
    free((void *)options->targets.items);
    free((void *)options->architectures.items);
}

static void place_search(workshop_t *shop, stored_search_t *search) {
    search->run = NULL;
    for (tuning_t *run = shop->tunings; run < shop->tunings + shop->tuning_count; run++) {
        if (run->arch != search->subject.arch)
            continue;
        search->run = run;
        search->is_current =
            strcmp(stored_fact(search, "tools"), with_tools(run, (digest_t){0}).hex) == 0;
        search->is_own = strcmp(stored_fact(search, "device"), run->device.name) == 0 &&
                         search->threads == run->device.threads;
    }
}

status_t assay_open(const workshop_options_t *options, search_catalog_t *searches,
                    const cpu_family_t *family, bool with_gpus, assay_t *out) {
    SCOPED(borrowed_lists_free) workshop_options_t needed = *options;
    needed.targets = needed.architectures = (text_list_t){0};
    stored_search_t *end = searches->items + searches->count;
    for (const stored_search_t *each = searches->items; each < end; each++) {
        const architecture_t *arch = each->subject.arch;
        if (arch->cpu ? arch->cpu->family != family : !with_gpus)
            continue;
        TRY(add_once(&needed.targets, each->target->name));
        TRY(add_once(&needed.architectures, arch->name));
    }
    if (needed.targets.count) {
        TRY(workshop_open(&needed, &out->shop));
        TRY(workshop_equip(&needed, &out->shop));
    }
    for (stored_search_t *each = searches->items; each < end; each++)
        place_search(&out->shop, each);
    return OK;
}

void assay_close(assay_t *subject) {
    workshop_close(&subject->shop);
    examination_free(&subject->exam);
}

status_t assay_each(const workshop_options_t *options, search_catalog_t *searches,
                    search_visitor_t *visit, void *context) {
    const cpu_family_t *families[] = {cpu_family_of(0), cpu_family_of(UINT64_MAX), NULL};
    for (const cpu_family_t **family = families; *family; family++) {
        SCOPED(assay_close) assay_t tester = {0};
        TRY(assay_open(options, searches, *family, (*family)->is_host, &tester));
        for (size_t i = 0; i < searches->count; i++)
            if (searches->items[i].run)
                TRY(visit(&tester, &searches->items[i], context));
    }
    return OK;
}

status_t stored_winner(const stored_search_t *search, candidate_t *out) {
    return find_winner(search->run, &search->subject, search->batch, search->winner, out);
}

static status_t examine(assay_t *tester, const tuning_t *run, const problem_t *subject) {
    short_name_t wanted = problem_signature(run, subject);
    name_append(&wanted, " %d", subject->io_type);
    if (run->device.is_absent || strcmp(wanted.text, tester->examined.text) == 0)
        return OK;
    examination_free(&tester->exam);
    TRY(examination_of_patterns(subject, run->target->packer, &tester->exam));
    tester->examined = wanted;
    workshop_t *shop = &tester->shop;
    for (size_t i = 0; i < shop->tuning_count; i++)
        worker_examine(&shop->tunings[i].worker, &tester->exam);
    worker_examine(&shop->fallback.worker, &tester->exam);
    return OK;
}

status_t assay_build(assay_t *tester, tuning_t *run, problem_t subject, const candidate_t *point,
                     library_plan_t *out) {
    subject.arch = run->arch;
    TRY(examine(tester, run, &subject));
    const status_t outcome = rebuild_winner(run, &subject, point, out);
    if (outcome != OK)
        worker_stop(&run->worker);
    return outcome;
}
