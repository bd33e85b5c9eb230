/* Keys, loads and saves search records. */
#include "tuner/search/record.h"

#include <inttypes.h>

#include "config.h"

static void make_keys(const tuning *run, const problem *subject, size_t batch, search_record *out) {
    short_name setting = {0};
    name_append(&setting, "%s %s %s m=%zu threads=%zu features=%" PRIx64, run->target->name,
                subject->arch->name, io_type_name(subject->io_type), batch, run->worker.threads,
                run->device.features);
    out->seed_key = digest_with_text((digest){0}, problem_signature(run, subject).text);
    out->seed_key =
        digest_with_text(digest_with_text(out->seed_key, setting.text), run->device.name);
    out->key = digest_with_text(out->seed_key, PACKAGE_VERSION);
    out->key = digest_with_text(out->key, run->tools.compiler.hex);
    out->key = digest_with_text(out->key, run->templates_digest.hex);
}

void record_load(const tuning *run, const problem *subject, size_t batch, search_record *out) {
    *out = (search_record){0};
    make_keys(run, subject, batch, out);
    json_auto_t *stored = cache_get_json(run->tools.store, CACHED_SEARCH, out->key);
    int completed;
    if (json_unpack(stored, "{s:i, s:F, s:F, s:O, s:O}", "effort", &completed, "seconds",
                    &out->seconds, "reference_seconds", &out->reference_seconds, "trials",
                    &out->trials, "finalists", &out->finalists) == 0)
        out->completed = (effort)completed;
    else
        record_clear(out);
}

void record_save(const tuning *run, const search_record *record) {
    /* With no winner, nothing is learned that the next run should believe. */
    if (!record_finalist(record, 0))
        return;
    json_auto_t *stored = json_pack("{s:i, s:s, s:f, s:f, s:O, s:O}", "effort",
                                    (int)record->completed, "timing", "measured", "seconds",
                                    record->seconds, "reference_seconds", record->reference_seconds,
                                    "trials", record->trials, "finalists", record->finalists);
    cache_put_json(run->tools.store, CACHED_SEARCH, record->key, stored);
    cache_put_json(run->tools.store, CACHED_SEED, record->seed_key, record->finalists);
}

void record_clear(search_record *record) {
    record_free(record);
    *record = (search_record){.key = record->key,
                              .seed_key = record->seed_key,
                              .trials = json_object(),
                              .finalists = json_array()};
}

void record_free(search_record *record) {
    json_decref(record->trials);
    json_decref(record->finalists);
    record->trials = record->finalists = NULL;
}

const char *record_finalist(const search_record *record, size_t place) {
    return json_string_value(json_array_get(record->finalists, place));
}

short_name record_seed(const tuning *run, const search_record *record) {
    json_auto_t *finalists = cache_get_json(run->tools.store, CACHED_SEED, record->seed_key);
    const char *winner = json_string_value(json_array_get(finalists, 0));
    short_name name = {0};
    name_append(&name, "%s", winner ? winner : "");
    return name;
}
