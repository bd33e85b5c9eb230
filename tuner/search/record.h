/* A search as the cache keeps it. It is saved after each round, so a search resumes where it was
 * stopped, and one with more effort carries on from one with less.
 *
 * Measurements and estimates have separate keys, so an estimate can never replace a measurement. A
 * measurement is also filed under no device's name, where a run on a simulator looks first. */
#ifndef TUNER_SEARCH_RECORD_H
#define TUNER_SEARCH_RECORD_H

#include "tuner/search/tuner.h"

enum { MAX_FINALISTS = 3 };

/* What an entry is: a search's result, its copy under no device's name, or a checkpoint. */
#define ROLE_RESULT "result"
#define ROLE_COPY "copy"
#define ROLE_UNFINISHED "unfinished"

/* How a search can differ from another of its problem and still be warm-started from it, nearest
 * first. For the second, both batch sizes must be large. */
typedef enum { SIMILAR_BUT_THREADS, SIMILAR_BUT_BATCH, SIMILARITY_COUNT } similarity_t;

typedef struct {
    problem_t problem;
    size_t batch;
    digest_t key, previous_winner_key;
    digest_t any_device_key;    /* for a measurement from any device */
    digest_t format_family_key; /* shared by formats that differ only in a few outlier columns */
    digest_t similar_search_keys[SIMILARITY_COUNT];
    effort_t completed;
    json_t *trials;    /* candidate name to microseconds, or to why it was rejected */
    json_t *finalists; /* names, the winner first */
    double seconds, reference_seconds;
    bool was_contended;       /* as in timing_t */
    unsigned multiprocessors; /* of the device, which its search space depends on */
    char measured_on[128];    /* the device; empty if the seconds are estimates */
} search_record_t;

/* Add to a key what results on this device, and from these tools, depend on. */
digest_t key_with_device(const tuner_t *tuner, digest_t key);
digest_t key_with_tools(const tuner_t *tuner, digest_t key);
/* Both, and the driver's version: all that a search's key takes from where it ran. */
digest_t key_with_environment(const tuner_t *tuner, digest_t key);

/* Empty if the cache has none. */
void record_load(const tuner_t *tuner, const problem_t *problem, size_t batch,
                 search_record_t *out);
/* Replaces a measurement from elsewhere with this device's own record. */
void record_load_for_this_device(const tuner_t *tuner, search_record_t *record);
void record_save(const tuner_t *tuner, const search_record_t *record);
/* Between rounds. A leader that was timed by partial calls and passed only the quick test is no
 * result yet, so it is saved under another key, which only record_resume() reads. */
void record_save_checkpoint(const tuner_t *tuner, const search_record_t *record);
void record_resume(const tuner_t *tuner, search_record_t *record);
void record_clear(search_record_t *record);
/* Clears all but the trials that were rejected. */
void record_keep_rejections(search_record_t *record);
void record_free(search_record_t *record);

/* Each trial's `kernel`, its `microseconds` if they were measured, and why it was `rejected`. */
json_t *trials_to_report(json_t *trials, bool were_measured);

/* A candidate's time in a record's trials; 0 if it is untried or was rejected. */
double trial_seconds(const json_t *trials, const char *name);
/* Multiplies the trials' times and the reference's. */
void record_rescale(search_record_t *record, double factor);

/* The name of finalist number `place`, or NULL. */
const char *record_finalist(const search_record_t *record, size_t place);

/* The leader of a search in the same format family, and the effort that it completed; or an empty
 * name. A model's layers differ in how many outlier columns they have, which hardly changes the
 * best tile. */
short_name_t record_format_family_winner(const tuner_t *tuner, const search_record_t *record,
                                         effort_t *completed);

/* The trials of the most similar search that was finished with at least normal effort, for the
 * caller to release. NULL if there is none. */
json_t *record_similar_search_trials(const tuner_t *tuner, const search_record_t *record,
                                     similarity_t *similarity);

/* What won the same problem with another compiler, templates or version: worth trying early, and
 * no more than that. Empty if nothing did. */
short_name_t record_previous_winner(const tuner_t *tuner, const search_record_t *record);

#endif
