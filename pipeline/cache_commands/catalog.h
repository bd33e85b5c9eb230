/* The searches that a cache holds, and ways to choose among them. */
#ifndef PIPELINE_CACHE_COMMANDS_CATALOG_H
#define PIPELINE_CACHE_COMMANDS_CATALOG_H

#include "cache/inventory.h"
#include "pipeline/workshop.h"

/* An empty list or a 0 lets everything through. */
typedef struct {
    text_list keys; /* or their beginnings */
    text_list targets, architectures;
    text_list formats; /* globs, for a format's name or its storage name */
    text_list shapes;  /* as shape_name() writes them */
    text_list io_types;
    const size_t *batches;
    size_t batch_count;
    size_t threads;
    bool admits_gpus; /* whatever `threads` is, though their searches have none */
} search_filter;

bool filter_is_empty(const search_filter *filter);

typedef struct {
    cache_item item;
    json_t *entry;
    const target *target;
    problem subject;
    short_name signature;
    size_t batch, threads;
    effort completed;
    bool is_result, was_measured;
    const char *winner;

    /* Set by an assay. */
    tuning *run;     /* NULL if it has none for this search */
    bool is_current; /* made with this generator, compiler and templates */
    bool is_own;     /* and on this device, with as many threads */
} stored_search;

/* By target, shape, format, I/O type, architecture (the best first) and batch size. */
typedef struct {
    size_t count;
    stored_search *items;
    size_t unknown; /* how many more are whole, but for a target or format that this build lacks */
} search_catalog;

/* Reading an entry here does not count as using it. */
status search_catalog_read(const cache *store, const inventory *files, const search_filter *filter,
                           search_catalog *out);
void search_catalog_free(search_catalog *subject);

/* A fact under the entry's "subject". */
const char *stored_fact(const stored_search *search, const char *member);

/* For a report; docs/reference/cache.md describes it. */
json_t *stored_search_to_json(const stored_search *search, bool with_candidates);

#endif
