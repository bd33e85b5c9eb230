/* Reads back what tuner/search/record.c says of each search. */
#include "pipeline/cache_commands/catalog.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "tuner/search/record.h"

const char *stored_search_text(const stored_search_t *search, const char *member) {
    return json_text_of(json_object_get(search->entry, "subject"), member);
}

static const architecture_t *find_architecture(const stored_search_t *search) {
    for (const architecture_t *arch = search->target->generator->architectures; arch->name; arch++)
        if (strcmp(arch->name, stored_search_text(search, "arch")) == 0 &&
            strcmp(arch->cpu ? arch->cpu->family->name : "",
                   stored_search_text(search, "family")) == 0)
            return arch;
    return NULL;
}

static bool read_problem(stored_search_t *out) {
    signature_parts_t parts;
    if (signature_parse(stored_search_text(out, "signature"), &parts) != OK)
        return false;
    for (size_t i = 0; target_at(i); i++)
        if (target_at(i)->packer == parts.packer)
            out->target = target_at(i);
    if (!out->target)
        return false;
    out->signature =
        weights_signature(parts.packer, &parts.format, parts.n, parts.k, &parts.activations);
    out->problem = (problem_t){parts.format, parts.n, parts.k, parts.activations,
                               .arch = find_architecture(out)};
    opscope_type *type = &out->problem.io_type;
    while (io_type_name(*type) &&
           strcmp(io_type_name(*type), stored_search_text(out, "io_type")) != 0)
        ++*type;
    return out->problem.arch && io_type_name(*type);
}

static bool read_search(stored_search_t *out) {
    int batch, threads, failed_gates, processors, completed;
    if (!read_problem(out) ||
        json_unpack(out->entry, "{s:{s:i, s:i, s:i, s:i}, s:i, s:[s]}", "subject", "batch", &batch,
                    "threads", &threads, "failed_gates", &failed_gates, "processors", &processors,
                    "effort", &completed, "finalists", &out->winner) != 0)
        return false;
    out->problem.failed_selftests = (unsigned)failed_gates;
    out->problem.multiprocessors = (unsigned)processors;
    out->batch = (size_t)batch;
    out->threads = (size_t)threads;
    out->completed_effort = (effort_t)completed;
    out->is_result = json_has_text(out->entry, "role", ROLE_RESULT);
    out->was_measured = *json_text_of(out->entry, "measured_on");
    return batch > 0 && threads >= 0 && processors >= 0 && effort_name(out->completed_effort);
}

bool filter_is_empty(const search_filter_t *filter) {
    return !(filter->keys.count || filter->targets.count || filter->architectures.count ||
             filter->formats.count || filter->shapes.count || filter->io_types.count ||
             filter->batch_count || filter->threads);
}

static bool matches_any(const text_list_t *globs, const char *name, const char *other_name) {
    for (size_t i = 0; i < globs->count; i++)
        if (fnmatch(globs->items[i], name, 0) == 0 ||
            (other_name && fnmatch(globs->items[i], other_name, 0) == 0))
            return true;
    return !globs->count;
}

static bool passes(const search_filter_t *filter, const stored_search_t *search) {
    const problem_t *problem = &search->problem;
    bool has_key = !filter->keys.count, has_batch = !filter->batch_count;
    for (size_t i = 0; i < filter->keys.count; i++)
        has_key |= strncmp(search->item.key.hex, filter->keys.items[i],
                           strlen(filter->keys.items[i])) == 0;
    for (size_t i = 0; i < filter->batch_count; i++)
        has_batch |= filter->batches[i] == search->batch;
    return has_key && has_batch &&
           (!filter->threads || (filter->includes_gpus && !search->threads) ||
            filter->threads == search->threads) &&
           matches_any(&filter->targets, search->target->name, search->target->alias) &&
           matches_any(&filter->architectures, problem->arch->name, NULL) &&
           matches_any(&filter->formats, format_name(&problem->format).text,
                       format_storage_name(&problem->format).text) &&
           matches_any(&filter->shapes, shape_name(problem->n, problem->k).text, NULL) &&
           matches_any(&filter->io_types, io_type_name(problem->io_type), NULL);
}

static int compare_searches(const void *a, const void *b) {
    const stored_search_t *left = a, *right = b;
    const int by_signature = strcmp(left->signature.text, right->signature.text);
    const size_t pairs[][2] = {{left->target->platform->target, right->target->platform->target},
                               {left->problem.n, right->problem.n},
                               {left->problem.k, right->problem.k},
                               {by_signature > 0, by_signature < 0},
                               {left->problem.io_type, right->problem.io_type},
                               {(uintptr_t)left->problem.arch, (uintptr_t)right->problem.arch},
                               {left->batch, right->batch}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (pairs[i][0] != pairs[i][1])
            return pairs[i][0] < pairs[i][1] ? -1 : 1;
    return strcmp(left->item.key.hex, right->item.key.hex);
}

status_t search_catalog_read(const cache_t *store, const inventory_t *files,
                             const search_filter_t *filter, search_catalog_t *out) {
    *out = (search_catalog_t){0};
    SCOPED(buffer_free) buffer_t text = {0};
    for (const cache_item_t *item = files->items; item < files->items + files->count; item++) {
        if (item->kind != CACHED_SEARCH ||
            cache_inspect(store, item->kind, item->key, &text) != ENTRY_VALID)
            continue;
        json_auto_t *entry = json_loadb(buffer_text(&text), text.size, 0, NULL);
        stored_search_t search = {.item = *item, .entry = entry};
        if (!read_search(&search)) {
            out->unknown_count++;
        } else if (passes(filter, &search)) {
            TRY(GROW(out->items, out->count));
            out->items[out->count++] = search;
            json_incref(entry);
        }
    }
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, compare_searches);
    return OK;
}

void search_catalog_free(search_catalog_t *catalog) {
    for (size_t i = 0; i < catalog->count; i++)
        json_decref(catalog->items[i].entry);
    free(catalog->items);
    *catalog = (search_catalog_t){0};
}

static json_t *microseconds(const stored_search_t *search, const char *member) {
    const double seconds = json_number_of(search->entry, member);
    return json_from_number(search->was_measured && seconds > 0 ? 1e6 * seconds : NAN);
}

json_t *stored_search_to_json(const stored_search_t *search, bool with_candidates) {
    const problem_t *problem = &search->problem;
    json_t *trials = json_object_get(search->entry, "trials");
    char used[32] = "";
    struct tm parts;
    if (gmtime_r(&search->item.used, &parts))
        strftime(used, sizeof used, "%FT%TZ", &parts);
    return json_pack(
        "{s:s, s:s, s:s, s:s, s:s, s:s, s:I, s:I, s:s, s:s, s:I, s:s, s:o, s:s, s:s, s:s, s:o, "
        "s:o, s:I, s:s, s:s, s:s, s:o*}",
        "key", search->item.key.hex, "role", json_text_of(search->entry, "role"), "target",
        search->target->name, "arch", problem->arch->name, "format",
        format_name(&problem->format).text, "storage", format_storage_name(&problem->format).text,
        "rows", (json_int_t)problem->n, "cols", (json_int_t)problem->k, "activations",
        activations_name(&problem->activations).text, "io_type", io_type_name(problem->io_type),
        "batch", (json_int_t)search->batch, "device", stored_search_text(search, "device"),
        "threads", search->threads ? json_integer((json_int_t)search->threads) : json_null(),
        "effort", effort_name(search->completed_effort), "kernel", search->winner, "timing",
        search->was_measured ? "measured" : "estimated", "microseconds",
        microseconds(search, "seconds"), "reference_microseconds",
        microseconds(search, "reference_seconds"), "tried", (json_int_t)json_object_size(trials),
        "generator", stored_search_text(search, "generator"), "compiler",
        stored_search_text(search, "compiler"), "used", used, "candidates",
        with_candidates ? trials_to_report(trials, search->was_measured) : NULL);
}
