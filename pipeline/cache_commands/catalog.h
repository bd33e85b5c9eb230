/* The searches that a cache holds, and ways to choose among them. */
#ifndef PIPELINE_CACHE_COMMANDS_CATALOG_H
#define PIPELINE_CACHE_COMMANDS_CATALOG_H

#include "cache/inventory.h"
#include "pipeline/tuning_context.h"

/* An empty list or a 0 lets everything through. */
typedef struct {
    text_list_t keys; /* or their beginnings */
    text_list_t targets, architectures;
    text_list_t formats; /* globs, for a format's name or its storage name */
    text_list_t shapes;  /* as shape_name() writes them */
    text_list_t io_types;
    const size_t *batches;
    size_t batch_count;
    size_t threads;
    bool includes_gpus; /* whatever `threads` is, though their searches have none */
} search_filter_t;

bool filter_is_empty(const search_filter_t *filter);

typedef struct {
    cache_item_t item;
    json_t *entry;
    const target_t *target;
    problem_t problem;
    short_name_t signature;
    size_t batch, threads;
    effort_t completed_effort;
    bool is_result, was_measured;
    const char *winner;

    /* Set by winner_verifier_open(). */
    tuner_t *tuner;           /* NULL if it has none for this search */
    bool is_current;          /* made with this generator, compiler and templates */
    bool is_from_this_device; /* and on this device, with as many threads */
} stored_search_t;

/* By target, shape, format, I/O type, architecture (the best first) and batch size. */
typedef struct {
    size_t count;
    stored_search_t *items;
    size_t unknown_count; /* how many more are whole, but for a target or format that this build
                             lacks */
} search_catalog_t;

/* Reading an entry here does not count as using it. */
status_t search_catalog_read(const cache_t *store, const inventory_t *files,
                             const search_filter_t *filter, search_catalog_t *out);
void search_catalog_free(search_catalog_t *catalog);

/* A member of the entry's "subject", which says what was searched. */
const char *stored_search_text(const stored_search_t *search, const char *member);

/* For a report; docs/reference/cache.md describes it. */
json_t *stored_search_to_json(const stored_search_t *search, bool with_candidates);

#endif
