/* A search as the cache keeps it. It is saved after each round, so a search resumes where it was
 * stopped, and one with more effort carries on from one with less. */
#ifndef TUNER_SEARCH_RECORD_H
#define TUNER_SEARCH_RECORD_H

#include "tuner/search/tuning.h"

enum { MOST_FINALISTS = 3 };

typedef struct {
    digest key, seed_key;
    effort completed;
    json_t *trials;    /* candidate name to microseconds, or to why it was rejected */
    json_t *finalists; /* names, the winner first */
    double seconds, reference_seconds;
} search_record;

/* Empty if the cache has none. */
void record_load(const tuning *run, const problem *subject, size_t batch, search_record *out);
void record_save(const tuning *run, const search_record *record);
void record_clear(search_record *record);
void record_free(search_record *record);

/* The name of finalist number `place`, or NULL. */
const char *record_finalist(const search_record *record, size_t place);

/* What won the same problem with another compiler, templates or version: worth trying early, and
 * no more than that. Empty if nothing did. */
short_name record_seed(const tuning *run, const search_record *record);

#endif
