/* A workshop for whatever a cache holds, and the patterns for one problem at a time. */
#include "pipeline/cache_commands/assay.h"

#include <string.h>

#include "tuner/search/record.h"
#include "tuner/search/winners.h"

static status add_once(text_list *list, const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], name) == 0)
            return OK;
    TRY(GROW(list->items, list->count));
    list->items[list->count++] = name;
    return OK;
}

static void borrowed_lists_free(workshop_options *options) {
    free((void *)options->targets.items);
    free((void *)options->architectures.items);
}

static void place_search(workshop *shop, stored_search *search) {
    search->run = NULL;
    for (tuning *run = shop->tunings; run < shop->tunings + shop->tuning_count; run++) {
        if (run->arch != search->subject.arch)
            continue;
        search->run = run;
        search->is_current =
            strcmp(stored_fact(search, "tools"), with_tools(run, (digest){0}).hex) == 0;
        search->is_own = strcmp(stored_fact(search, "device"), run->device.name) == 0 &&
                         search->threads == run->device.threads;
    }
}

status assay_open(const workshop_options *options, search_catalog *searches,
                  const cpu_family *family, bool with_gpus, assay *out) {
    SCOPED(borrowed_lists_free) workshop_options needed = *options;
    needed.targets = needed.architectures = (text_list){0};
    stored_search *end = searches->items + searches->count;
    for (const stored_search *each = searches->items; each < end; each++) {
        const architecture *arch = each->subject.arch;
        if (arch->cpu ? arch->cpu->family != family : !with_gpus)
            continue;
        TRY(add_once(&needed.targets, each->target->name));
        TRY(add_once(&needed.architectures, arch->name));
    }
    if (needed.targets.count) {
        TRY(workshop_open(&needed, &out->shop));
        TRY(workshop_equip(&needed, &out->shop));
    }
    for (stored_search *each = searches->items; each < end; each++)
        place_search(&out->shop, each);
    return OK;
}

void assay_close(assay *subject) {
    workshop_close(&subject->shop);
    examination_free(&subject->exam);
}

status assay_each(const workshop_options *options, search_catalog *searches, search_visitor *visit,
                  void *context) {
    const cpu_family *families[] = {cpu_family_of(0), cpu_family_of(UINT64_MAX), NULL};
    for (const cpu_family **family = families; *family; family++) {
        SCOPED(assay_close) assay tester = {0};
        TRY(assay_open(options, searches, *family, (*family)->is_host, &tester));
        for (size_t i = 0; i < searches->count; i++)
            if (searches->items[i].run)
                TRY(visit(&tester, &searches->items[i], context));
    }
    return OK;
}

status stored_winner(const stored_search *search, candidate *out) {
    return find_winner(search->run, &search->subject, search->batch, search->winner, out);
}

static status examine(assay *tester, const tuning *run, const problem *subject) {
    short_name wanted = problem_signature(run, subject);
    name_append(&wanted, " %d", subject->io_type);
    if (run->device.is_absent || strcmp(wanted.text, tester->examined.text) == 0)
        return OK;
    examination_free(&tester->exam);
    TRY(examination_of_patterns(subject, run->target->packer, &tester->exam));
    tester->examined = wanted;
    workshop *shop = &tester->shop;
    for (size_t i = 0; i < shop->tuning_count; i++)
        worker_examine(&shop->tunings[i].worker, &tester->exam);
    worker_examine(&shop->fallback.worker, &tester->exam);
    return OK;
}

status assay_build(assay *tester, tuning *run, problem subject, const candidate *point,
                   library_plan *out) {
    subject.arch = run->arch;
    TRY(examine(tester, run, &subject));
    const status outcome = rebuild_winner(run, &subject, point, out);
    if (outcome != OK)
        worker_stop(&run->worker);
    return outcome;
}
