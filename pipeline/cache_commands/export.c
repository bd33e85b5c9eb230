/* Makes one kernel library from a cache's winners. */
#include <string.h>

#include "base/log.h"
#include "bundle/destination.h"
#include "bundle/export.h"
#include "bundle/manifest.h"
#include "bundle/staging.h"
#include "pipeline/cache_commands/commands.h"
#include "pipeline/cache_commands/verify_winner.h"
#include "pipeline/fallback.h"
#include "pipeline/ggml_plans.h"
#include "tuner/search/winners.h"

typedef struct {
    winner_verifier_t verifier;
    kernel_library_t library;
    plan_set_t ggml_plans;
    json_t *plans; /* for the report */
} exporter_t;

static void exporter_free(exporter_t *exporter) {
    winner_verifier_close(&exporter->verifier);
    kernel_library_free(&exporter->library);
    plan_set_free(&exporter->ggml_plans);
    json_decref(exporter->plans);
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
    for (stored_search_t *search = searches->items; search < searches->items + searches->count;
         search++) {
        foreign += search->is_result && !search->tuner;
        if (!search->is_result || !search->tuner)
            continue;
        candidate_t winner;
        TRY(stored_winner(search, &winner));
        if (!winner.name[0]) {
            log_warning("search %.12s was left out: this version has no kernel %s",
                        search->item.key.hex, search->winner);
            continue;
        }
        const stored_search_t usable = *search;
        *search = searches->items[*count];
        searches->items[(*count)++] = usable;
    }
    if (foreign)
        log_warning(
            "searches left out, as they are for another family of CPUs: %zu; --arch chooses those",
            foreign);
    return OK;
}

/* Which to prefer, among searches of one problem and batch size. */
static size_t preference(const stored_search_t *search) {
    return (size_t)(search->was_measured << 4 | search->is_current << 3 |
                    search->is_from_this_device << 2) |
           search->completed_effort;
}

static status_t add_plan(exporter_t *exporter, tuner_t *tuner, const architecture_t *arch,
                         const stored_search_t *search, const candidate_t *candidate) {
    problem_t problem = search->problem;
    problem.arch = arch;
    kernel_library_t *library = &exporter->library;
    log_activity("verifying %s on %s", search->signature.text, arch->name);
    TRY(GROW(library->plans, library->count));
    library_plan_t *plan = &library->plans[library->count++];
    const status_t status = verify_winner(&exporter->verifier, tuner, problem, candidate, plan);
    plan->largest_m = SIZE_MAX;
    if (status == CHECK_FAILED)
        return FAIL(status,
                    "%s: the %s kernel %s is wrong: %s. Unless --template-dir is to blame, run "
                    "opscope-cache verify --remove",
                    search->signature.text, arch->name, candidate->name, failure_message());
    return status;
}

static status_t add_winner(exporter_t *exporter, const stored_search_t *search, size_t next_batch) {
    candidate_t winner;
    TRY(stored_winner(search, &winner));
    TRY(add_plan(exporter, search->tuner, search->problem.arch, search, &winner));
    exporter->library.plans[exporter->library.count - 1].tuned_batch = search->batch;
    exporter->library.plans[exporter->library.count - 1].largest_m =
        plan_max_m(search->target, search->batch, next_batch);
    json_t *listed = stored_search_to_json(search, false);
    json_object_set_new(listed, "verified", json_string(verified_on(&search->tuner->device)));
    return json_array_append_new(exporter->plans, listed) == 0
               ? OK
               : FAIL(SYSTEM_ERROR, "out of memory");
}

/* Gives each plan from number `first` on a counterpart for its architecture's base. */
static status_t add_base_plans(exporter_t *exporter, const stored_search_t *any, size_t first) {
    kernel_library_t *library = &exporter->library;
    for (size_t i = first, end = library->count; i < end; i++) {
        const size_t batch = library->plans[i].tuned_batch;
        candidate_t winner, candidate;
        TRY(find_candidate_by_name(any->tuner, &any->problem, batch, library->plans[i].name,
                                   &winner));
        TRY(base_candidate(any->tuner, &any->problem, batch, &winner, &candidate));
        TRY(add_plan(exporter, any->tuner, any->problem.arch->base, any, &candidate));
        library->plans[library->count - 1].tuned_batch = batch;
        library->plans[library->count - 1].largest_m = library->plans[i].largest_m;
    }
    return OK;
}

/* A search does not say whether its activations were the default, so every one counts. */
static status_t add_counterparts(exporter_t *exporter, const stored_search_t *any) {
    if (!any->problem.arch->cpu || !needs_ggml_plans(&any->problem))
        return OK;
    const problem_t problem = ggml_problem(any->problem);
    SCOPED(test_fixture_free) test_fixture_t fixture = {0};
    TRY(test_fixture_create_synthetic(&problem, any->target->packer, &fixture));
    return with_context(any->signature.text,
                        add_ggml_plans(any->tuner, &any->problem, &fixture, &exporter->library,
                                       &exporter->ggml_plans));
}

/* Adds portable kernels, unless some were tuned, which would be the last plans added. */
static status_t add_portable_plan(exporter_t *exporter, const stored_search_t *any) {
    tuning_context_t *context = &exporter->verifier.context;
    if (!any->problem.arch->cpu ||
        is_portable(exporter->library.plans[exporter->library.count - 1].arch))
        return OK;
    tuner_t *tuner = &context->fallback;
    for (size_t i = 0; i < context->tuner_count; i++)
        if (is_portable(context->tuners[i].arch))
            tuner = &context->tuners[i];
    problem_t problem = any->problem;
    problem.arch = tuner->arch;
    const candidate_t candidate = tuner->target->generator->fallback(&problem);
    return add_plan(exporter, tuner, tuner->arch, any, &candidate);
}

static bool have_same_problem(const stored_search_t *a, const stored_search_t *b) {
    return strcmp(a->signature.text, b->signature.text) == 0 &&
           a->problem.io_type == b->problem.io_type;
}

/* The catalog is in the table's order, so searches of one problem and batch size are adjacent. This
 * takes the best of each such group. */
static status_t add_winners(exporter_t *exporter, const stored_search_t *first,
                            const stored_search_t *end) {
    const stored_search_t *best = first;
    size_t first_of_arch = 0;
    for (const stored_search_t *next = first + 1; next <= end; next++) {
        const bool continues = next < end && have_same_problem(next, best);
        const size_t next_batch = continues && next->tuner == best->tuner ? next->batch : 0;
        if (next_batch == best->batch) {
            best = preference(next) > preference(best) ? next : best;
            continue;
        }
        TRY(add_winner(exporter, best, next_batch));
        const architecture_t *base = best->problem.arch->base;
        if (!next_batch && base && !(continues && next->problem.arch == base))
            TRY(add_base_plans(exporter, best, first_of_arch));
        if (!next_batch)
            TRY(add_counterparts(exporter, best));
        if (!continues)
            TRY(add_portable_plan(exporter, best));
        if (!next_batch)
            first_of_arch = exporter->library.count;
        best = next;
    }
    return OK;
}

static status_t gather_plans(cache_command_t *command, exporter_t *exporter) {
    search_catalog_t *searches = &command->searches;
    size_t count;
    TRY(winner_verifier_open(&command->options->tuning, searches, choose_family(searches), true,
                             &exporter->verifier));
    TRY(keep_usable(searches, &count));
    if (!count)
        return FAIL(
            BAD_INPUT,
            "%s has no finished search%s; tune with opscope-gen first, or see opscope-cache list",
            command->cache.folder.text,
            filter_is_empty(&command->options->filter) ? "" : " that matches");
    TRY(add_winners(exporter, searches->items, searches->items + count));
    return append_ggml_plans(&exporter->ggml_plans, &exporter->library);
}

status_t cache_command_export(cache_command_t *command, json_t *report) {
    destination_t destination;
    TRY(destination_find("exported", command->options->output, command->options->library_name,
                         &destination));
    staging_clean_abandoned(destination.folder.text);
    TRY(require_replaceable(destination.folder.text, CONTAINS_KERNELS));
    SCOPED(exporter_free) exporter_t exporter = {.plans = json_array()};
    TRY(gather_plans(command, &exporter));
    TRY(library_export(destination.folder.text, destination.name.text, (digest_t){0},
                       &exporter.library, exporter.verifier.context.toolchains));
    json_object_set_new(report, "library",
                        destination_to_json(&destination, exporter.library.plans->arch));
    json_object_set(report, "plans", exporter.plans);
    return OK;
}
