/* Makes one kernel library from a cache's winners. */
#include <string.h>

#include "base/log.h"
#include "bundle/destination.h"
#include "bundle/library.h"
#include "bundle/manifest.h"
#include "pipeline/cache_commands/commands.h"
#include "pipeline/cache_commands/verify_winner.h"
#include "tuner/search/winners.h"

typedef struct {
    winner_verifier_t tester;
    kernel_library_t library;
    json_t *plans; /* for the report */
} export_state_t;

static void export_state_free(export_state_t *state) {
    winner_verifier_close(&state->tester);
    kernel_library_free(&state->library);
    json_decref(state->plans);
}

/* No program can link two CPU families. "portable" goes with either, and the host's comes first. */
static const cpu_family_t *choose_family(const search_catalog_t *searches) {
    const cpu_family_t *chosen = NULL;
    for (size_t i = 0; i < searches->count; i++) {
        const architecture_t *arch = searches->items[i].problem.arch;
        if (arch->cpu && !is_portable(arch) && (!chosen || arch->cpu->family->is_host))
            chosen = arch->cpu->family;
    }
    return chosen ? chosen : cpu_family_of(0);
}

/* Moves to the front the results whose winners can be built, and returns how many they are. */
static status_t keep_usable(search_catalog_t *searches, size_t *count) {
    size_t foreign = 0;
    *count = 0;
    for (stored_search_t *each = searches->items; each < searches->items + searches->count;
         each++) {
        foreign += each->is_result && !each->tuner;
        if (!each->is_result || !each->tuner)
            continue;
        candidate_t winner;
        TRY(stored_winner(each, &winner));
        if (!winner.name[0]) {
            log_warning("search %.12s was left out: this version has no kernel %s",
                        each->item.key.hex, each->winner);
            continue;
        }
        const stored_search_t usable = *each;
        *each = searches->items[*count];
        searches->items[(*count)++] = usable;
    }
    if (foreign)
        log_warning(
            "searches left out, as they are for another family of CPUs: %zu; --arch chooses those",
            foreign);
    return OK;
}

/* Which to prefer, among searches of one problem and batch size. */
static size_t merit(const stored_search_t *search) {
    return (size_t)(search->was_measured << 4 | search->is_current << 3 |
                    search->is_from_this_device << 2) |
           search->completed_effort;
}

static status_t add_plan(export_state_t *state, tuner_t *run, const stored_search_t *search,
                         const candidate_t *point) {
    kernel_library_t *library = &state->library;
    log_activity("verifying %s on %s", search->signature.text, run->arch->name);
    TRY(GROW(library->plans, library->count));
    library_plan_t *plan = &library->plans[library->count++];
    const status_t outcome = verify_winner(&state->tester, run, search->problem, point, plan);
    plan->largest_m = SIZE_MAX;
    if (outcome == CHECK_FAILED)
        return FAIL(outcome,
                    "%s: the %s kernel %s is wrong: %s. Unless --template-dir is to blame, run "
                    "opscope-cache verify --remove",
                    search->signature.text, run->arch->name, point->name, failure_message());
    return outcome;
}

static status_t add_winner(export_state_t *state, const stored_search_t *search,
                           size_t next_batch) {
    candidate_t winner;
    TRY(stored_winner(search, &winner));
    TRY(add_plan(state, search->tuner, search, &winner));
    state->library.plans[state->library.count - 1].tuned_batch = search->batch;
    state->library.plans[state->library.count - 1].largest_m =
        plan_max_m(search->target, search->batch, next_batch);
    json_t *listed = stored_search_to_json(search, false);
    json_object_set_new(listed, "verified", json_string(verified_on(&search->tuner->device)));
    return json_array_append_new(state->plans, listed) == 0 ? OK
                                                            : FAIL(SYSTEM_ERROR, "out of memory");
}

/* Adds portable kernels, unless some were tuned, which would be the last plans added. */
static status_t add_fallback(export_state_t *state, const stored_search_t *any) {
    tuning_context_t *shop = &state->tester.context;
    if (!any->problem.arch->cpu || is_portable(state->library.plans[state->library.count - 1].arch))
        return OK;
    tuner_t *run = &shop->fallback;
    for (size_t i = 0; i < shop->tuner_count; i++)
        if (is_portable(shop->tuners[i].arch))
            run = &shop->tuners[i];
    problem_t subject = any->problem;
    subject.arch = run->arch;
    const candidate_t point = run->target->generator->fallback(&subject);
    return add_plan(state, run, any, &point);
}

static bool have_same_problem(const stored_search_t *a, const stored_search_t *b) {
    return strcmp(a->signature.text, b->signature.text) == 0 &&
           a->problem.io_type == b->problem.io_type;
}

/* The catalog is in the table's order, so searches of one problem and batch size are adjacent. This
 * takes the best of each such group. */
static status_t add_winners(export_state_t *state, const stored_search_t *first,
                            const stored_search_t *end) {
    const stored_search_t *best = first;
    for (const stored_search_t *next = first + 1; next <= end; next++) {
        const bool continues = next < end && have_same_problem(next, best);
        const size_t next_batch = continues && next->tuner == best->tuner ? next->batch : 0;
        if (next_batch == best->batch) {
            best = merit(next) > merit(best) ? next : best;
            continue;
        }
        TRY(add_winner(state, best, next_batch));
        if (!continues)
            TRY(add_fallback(state, best));
        best = next;
    }
    return OK;
}

static status_t gather_plans(cache_command_t *self, export_state_t *state) {
    search_catalog_t *searches = &self->searches;
    size_t count;
    TRY(winner_verifier_open(&self->options->tuning, searches, choose_family(searches), true,
                             &state->tester));
    TRY(keep_usable(searches, &count));
    if (!count)
        return FAIL(
            BAD_INPUT,
            "%s has no finished search%s; tune with opscope-gen first, or see opscope-cache list",
            self->cache.folder.text,
            filter_is_empty(&self->options->filter) ? "" : " that matches");
    return add_winners(state, searches->items, searches->items + count);
}

status_t cache_command_export(cache_command_t *self, json_t *report) {
    destination_t where;
    TRY(destination_find("exported", self->options->output, self->options->library_name, &where));
    staging_clean_abandoned(where.folder.text);
    TRY(require_replaceable(where.folder.text, CONTAINS_KERNELS));
    SCOPED(export_state_free) export_state_t state = {.plans = json_array()};
    TRY(gather_plans(self, &state));
    SCOPED(staging_discard) staging_t stage = {0};
    TRY(staging_begin(where.folder.text, &stage));
    TRY(library_write(&stage, where.name.text, &state.library, state.tester.context.toolchains));
    json_auto_t *no_tensors = json_array();
    TRY(manifest_write(stage.folder.text, where.name.text, (digest_t){0}, no_tensors,
                       &state.library));
    TRY(require_replaceable(where.folder.text,
                            CONTAINS_KERNELS)); /* it may have changed meanwhile */
    TRY(staging_publish(&stage));
    json_object_set_new(report, "library", destination_to_json(&where, state.library.plans->arch));
    json_object_set(report, "plans", state.plans);
    return OK;
}
