/* Keys, loads and saves search records. */
#include "tuner/search/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "config.h"

digest_t key_with_device(const tuner_t *tuner, digest_t key) {
    short_name_t setting = {0};
    name_append(&setting, "threads=%zu features=%" PRIx64 " shared=%zu simulated=%d",
                tuner->device.threads, tuner->device.features, tuner->device.shared_bytes,
                tuner->device.is_simulated);
    return digest_with_text(digest_with_text(key, setting.text), tuner->device.name);
}

digest_t key_with_tools(const tuner_t *tuner, digest_t key) {
    key = digest_with_text(key, PACKAGE_VERSION);
    key = digest_with_text(key, tuner->tools->compiler.identity.hex);
    return digest_with_text(key, tuner->templates_digest.hex);
}

static digest_t problem_digest(const tuner_t *tuner, const problem_t *problem, size_t batch) {
    short_name_t setting = {0};
    name_append(&setting, "%s %s %s m=%zu failed=%x", tuner->target->name, problem->arch->name,
                io_type_name(problem->io_type), batch, problem->failed_selftests);
    return digest_with_text(digest_with_text((digest_t){0}, problem_signature(tuner, problem).text),
                            setting.text);
}

/* A driver may compile the kernels, so another version's winner is only worth trying first. */
digest_t key_with_environment(const tuner_t *tuner, digest_t key) {
    return key_with_tools(tuner,
                          digest_with(key_with_device(tuner, key), &tuner->device.driver_version,
                                      sizeof tuner->device.driver_version));
}

static digest_t similar_search_key(const tuner_t *tuner, const problem_t *problem, size_t batch) {
    return digest_with_text(key_with_tools(tuner, problem_digest(tuner, problem, batch)),
                            tuner->device.name);
}

static void make_keys(const tuner_t *tuner, const problem_t *problem, size_t batch,
                      search_record_t *out) {
    enum { FEW_OUTLIERS = 32 }; /* one column in this many */
    enum { MIN_LARGE_BATCH = 64 };
    const digest_t problem_key = problem_digest(tuner, problem, batch);
    out->previous_winner_key = key_with_device(tuner, problem_key);
    out->key = key_with_environment(tuner, problem_key);
    out->any_device_key = key_with_tools(tuner, problem_key);
    out->similar_search_keys[SIMILAR_BUT_THREADS] = similar_search_key(tuner, problem, batch);
    out->similar_search_keys[SIMILAR_BUT_BATCH] =
        similar_search_key(tuner, problem, batch < MIN_LARGE_BATCH ? batch : SIZE_MAX);
    problem_t without_outliers = *problem;
    if (without_outliers.format.structure == STRUCTURE_OUTLIERS &&
        without_outliers.format.inner_dim * FEW_OUTLIERS <= without_outliers.k)
        without_outliers.format = (format_t){.base = without_outliers.format.base};
    out->format_family_key =
        key_with_environment(tuner, problem_digest(tuner, &without_outliers, batch));
}

/* An unknown effort counts as none, so that the search is done again. */
static effort_t stored_effort(const json_t *entry) {
    const json_int_t level = json_integer_value(json_object_get(entry, "effort"));
    return level > EFFORT_NONE && level <= EFFORT_EXHAUSTIVE ? (effort_t)level : EFFORT_NONE;
}

/* Leaves the record empty if the entry is absent, or is not as put_record() writes it. */
static bool read_record(const tuner_t *tuner, digest_t key, search_record_t *out) {
    json_auto_t *stored = cache_get_json(tuner->tools->store, CACHED_SEARCH, key);
    json_t *trials = json_object_get(stored, "trials");
    json_t *finalists = json_object_get(stored, "finalists");
    const double seconds = json_number_of(stored, "seconds");
    const double reference_seconds = json_number_of(stored, "reference_seconds");
    if (!json_object_get(stored, "subject") || !json_is_object(trials) ||
        !json_is_array(finalists) || !(seconds >= 0 && reference_seconds >= 0)) {
        record_clear(out);
        return false;
    }
    record_free(out);
    out->trials = json_incref(trials);
    out->finalists = json_incref(finalists);
    out->seconds = seconds;
    out->reference_seconds = reference_seconds;
    out->was_contended = json_is_true(json_object_get(stored, "contended"));
    out->completed = stored_effort(stored);
    out->multiprocessors = (unsigned)json_integer_value(
        json_object_get(json_object_get(stored, "subject"), "processors"));
    snprintf(out->measured_on, sizeof out->measured_on, "%s", json_text_of(stored, "measured_on"));
    return true;
}

void record_load(const tuner_t *tuner, const problem_t *problem, size_t batch,
                 search_record_t *out) {
    *out = (search_record_t){.problem = *problem, .batch = batch};
    make_keys(tuner, problem, batch, out);
    if (!tuner->device.is_simulated || !read_record(tuner, out->any_device_key, out))
        read_record(tuner, out->key, out);
}

void record_load_for_this_device(const tuner_t *tuner, search_record_t *record) {
    read_record(tuner, record->key, record);
}

/* A measurement is shared only if its architecture is the best that the device runs, or that one's
 * base, and it does not replace one that had more effort. */
static bool is_worth_sharing(const tuner_t *tuner, const search_record_t *record) {
    const platform_t *platform = tuner->target->platform;
    if (!record->measured_on[0] || !platform->find_simulator)
        return false;
    const architecture_t *best = tuner->target->generator->architectures;
    while (best != tuner->arch && !platform->supports(&tuner->device, best->features))
        best++;
    json_auto_t *shared =
        cache_get_json(tuner->tools->store, CACHED_SEARCH, record->any_device_key);
    return (best == tuner->arch || best->base == tuner->arch) &&
           record->completed >= stored_effort(shared);
}

static void save_for_format_family(cache_t *store, const search_record_t *record) {
    json_auto_t *earlier = cache_get_json(store, CACHED_WARM_START, record->format_family_key);
    if (record->completed < stored_effort(earlier))
        return;
    json_auto_t *family_entry =
        json_pack("{s:s, s:i, s:s}", "search", record->key.hex, "effort", (int)record->completed,
                  "winner", record_finalist(record, 0));
    cache_put_json(store, CACHED_WARM_START, record->format_family_key, family_entry);
}

/* A key is only a hash, so the entry says what it is of. pipeline/cache_commands/catalog.c reads
 * this. */
static json_t *describe_search(const tuner_t *tuner, const search_record_t *record) {
    const problem_t *problem = &record->problem;
    return json_pack("{s:s, s:s, s:s?, s:s, s:I, s:i, s:i, s:o, s:I, s:s, s:o, s:s}", "signature",
                     problem_signature(tuner, problem).text, "arch", problem->arch->name, "family",
                     problem->arch->cpu ? problem->arch->cpu->family->name : NULL, "io_type",
                     io_type_name(problem->io_type), "batch", (json_int_t)record->batch,
                     "failed_gates", (int)problem->failed_selftests, "processors",
                     (int)problem->multiprocessors, "device", json_from_text(tuner->device.name),
                     "threads", (json_int_t)tuner->device.threads, "generator", PACKAGE_STRING,
                     "compiler", json_from_text(tuner->tools->compiler.version), "tools",
                     key_with_tools(tuner, (digest_t){0}).hex);
}

static void put_record(const tuner_t *tuner, const search_record_t *record, digest_t key,
                       const char *role) {
    json_auto_t *stored =
        json_pack("{s:s, s:o, s:i, s:o, s:f, s:f, s:b, s:O, s:O}", "role", role, "subject",
                  describe_search(tuner, record), "effort", (int)record->completed, "measured_on",
                  json_from_text(record->measured_on), "seconds", record->seconds,
                  "reference_seconds", record->reference_seconds, "contended",
                  record->was_contended, "trials", record->trials, "finalists", record->finalists);
    cache_put_json(tuner->tools->store, CACHED_SEARCH, key, stored);
}

static digest_t checkpoint_key(const search_record_t *record) {
    return digest_with_text(record->key, "unfinished");
}

/* A warm-started search tries few candidates, and must not replace the trials that it started from.
 */
static void save_for_similar_searches(cache_t *store, const search_record_t *record) {
    for (size_t i = 0; i < SIMILARITY_COUNT; i++) {
        json_auto_t *earlier =
            cache_get_json(store, CACHED_WARM_START, record->similar_search_keys[i]);
        if (json_object_size(record->trials) >= json_object_size(earlier))
            cache_put_json(store, CACHED_WARM_START, record->similar_search_keys[i],
                           record->trials);
    }
}

void record_save(const tuner_t *tuner, const search_record_t *record) {
    /* A search with no winner is not saved, so the next run starts again. */
    if (!record_finalist(record, 0))
        return;
    cache_t *store = tuner->tools->store;
    put_record(tuner, record, record->key, ROLE_RESULT);
    cache_remove(store, CACHED_SEARCH, checkpoint_key(record));
    cache_put_json(store, CACHED_WARM_START, record->previous_winner_key, record->finalists);
    save_for_format_family(store, record);
    if (can_time_partial_calls(tuner) && record->completed >= EFFORT_NORMAL)
        save_for_similar_searches(store, record);
    if (is_worth_sharing(tuner, record))
        put_record(tuner, record, record->any_device_key, ROLE_COPY);
}

void record_save_checkpoint(const tuner_t *tuner, const search_record_t *record) {
    if (!can_time_partial_calls(tuner))
        record_save(tuner, record);
    else if (record_finalist(record, 0))
        put_record(tuner, record, checkpoint_key(record), ROLE_UNFINISHED);
}

void record_resume(const tuner_t *tuner, search_record_t *record) {
    SCOPED(record_free) search_record_t checkpoint = *record;
    checkpoint.trials = checkpoint.finalists = NULL;
    if (!read_record(tuner, checkpoint_key(record), &checkpoint) ||
        json_object_size(checkpoint.trials) <= json_object_size(record->trials))
        return;
    const search_record_t finished = *record;
    *record = checkpoint;
    checkpoint = finished;
}

void record_clear(search_record_t *record) {
    record_free(record);
    record->trials = json_object();
    record->finalists = json_array();
    record->completed = EFFORT_NONE;
    record->seconds = record->reference_seconds = 0;
    record->was_contended = false;
    record->measured_on[0] = '\0';
}

void record_keep_rejections(search_record_t *record) {
    json_auto_t *trials = json_incref(record->trials);
    record_clear(record);
    const char *name;
    json_t *outcome;
    json_object_foreach(trials, name, outcome) {
        if (json_is_string(outcome))
            json_object_set(record->trials, name, outcome);
    }
}

void record_free(search_record_t *record) {
    json_decref(record->trials);
    json_decref(record->finalists);
    record->trials = record->finalists = NULL;
}

json_t *trials_to_report(json_t *trials, bool were_measured) {
    json_t *listed = json_array(), *outcome;
    const char *name;
    json_object_foreach(trials, name, outcome) {
        json_array_append_new(listed,
                              json_pack("{s:s, s:O?, s:O?}", "kernel", name, "microseconds",
                                        were_measured && json_is_real(outcome) ? outcome : NULL,
                                        "rejected", json_is_string(outcome) ? outcome : NULL));
    }
    return listed;
}

double trial_seconds(const json_t *trials, const char *name) {
    return json_real_value(json_object_get(trials, name)) / 1e6;
}

void record_rescale(search_record_t *record, double factor) {
    const char *name;
    json_t *outcome;
    json_object_foreach(record->trials, name, outcome) {
        json_real_set(outcome, factor * json_real_value(outcome)); /* a rejection is a string */
    }
    record->reference_seconds *= factor;
}

const char *record_finalist(const search_record_t *record, size_t place) {
    return json_string_value(json_array_get(record->finalists, place));
}

short_name_t record_format_family_winner(const tuner_t *tuner, const search_record_t *record,
                                         effort_t *completed) {
    json_auto_t *family_entry =
        cache_get_json(tuner->tools->store, CACHED_WARM_START, record->format_family_key);
    *completed = stored_effort(family_entry);
    short_name_t name = {0};
    if (strcmp(json_text_of(family_entry, "search"), record->key.hex) != 0)
        name_append(&name, "%s", json_text_of(family_entry, "winner"));
    return name;
}

json_t *record_similar_search_trials(const tuner_t *tuner, const search_record_t *record,
                                     similarity_t *similarity) {
    for (*similarity = 0; *similarity < SIMILARITY_COUNT; ++*similarity) {
        json_t *trials = cache_get_json(tuner->tools->store, CACHED_WARM_START,
                                        record->similar_search_keys[*similarity]);
        if (trials)
            return trials;
    }
    return NULL;
}

short_name_t record_previous_winner(const tuner_t *tuner, const search_record_t *record) {
    json_auto_t *finalists =
        cache_get_json(tuner->tools->store, CACHED_WARM_START, record->previous_winner_key);
    const char *winner = json_string_value(json_array_get(finalists, 0));
    short_name_t name = {0};
    name_append(&name, "%s", winner ? winner : "");
    return name;
}
