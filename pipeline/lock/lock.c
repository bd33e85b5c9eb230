/* Records a run's tensors and winners, and compares them with the lock file's. */
#include "pipeline/lock/lock.h"

#include <string.h>

#include "base/log.h"
#include "pipeline/lock/devices.h"
#include "pipeline/lock/file.h"
#include "tuner/search/round.h"
#include "tuner/search/winners.h"

status_t lock_open(const char *name, bool is_enforced, lock_file_t *out) {
    *out = (lock_file_t){0};
    if (!name)
        return OK;
    *out = (lock_file_t){.path = name,
                         .is_enforced = is_enforced,
                         .tensors = json_object(),
                         .devices = json_object(),
                         .winner_sources = json_object()};
    TRY(lock_file_read(name, &out->stored));
    if (is_enforced && !out->stored)
        return FAIL(BAD_INPUT, "there is no lock file %s; run without --locked to make it", name);
    return OK;
}

void lock_close(lock_file_t *lock) {
    json_decref(lock->stored);
    json_decref(lock->tensors);
    json_decref(lock->devices);
    json_decref(lock->winner_sources);
    json_decref(lock->bundle);
}

static json_t *stored_tensor_entry(const lock_file_t *lock, const char *name) {
    return json_object_get(json_object_get(lock->stored, "tensors"), name);
}

void lock_record_tensor(lock_file_t *lock, const layer_t *layer, digest_t hash,
                        const char *options_name, digest_t calibration) {
    lock->order = digest_with_text(lock->order, layer->name);
    json_auto_t *name = json_from_text(layer->name);
    if (json_object_get(lock->tensors, json_string_value(name)))
        lock->ambiguous_name = layer->name;
    json_object_set_new(lock->tensors, json_string_value(name),
                        json_pack("{s:s, s:s, s:s, s:s?}", "shape",
                                  shape_name(layer->rows, layer->cols).text, "hash", hash.hex,
                                  "asked", options_name, "calibration",
                                  calibration.hex[0] ? calibration.hex : NULL));
}

/* Under --locked, fails if `recorded` differs from `locked`. It releases `recorded`. */
static status_t require_same(const lock_file_t *lock, const char *label, const json_t *locked,
                             json_t *recorded) {
    drift_t drift = {0};
    if (lock->is_enforced)
        drift_compare(&drift, label, locked, recorded);
    json_decref(recorded);
    return drift_require_none(&drift, lock->path);
}

/* Of each part's dequantized values, so it is the same for every target's layout. */
static status_t encoded_digest(const encoded_t *tensor, digest_t *out) {
    *out = (digest_t){0};
    for (const part_t *part = tensor->parts; part < tensor->parts + tensor->part_count; part++) {
        const size_t cols = part->shape.k;
        AUTO_FREE float *values = NULL;
        TRY(ALLOCATE(values, cols));
        for (size_t row = 0; row < part->shape.n; row++) {
            part_dequantize_row(part, row, values);
            *out = digest_with(*out, values, cols * sizeof *values);
        }
        *out = digest_with(*out, part->gather_indices,
                           part->gather_indices ? cols * sizeof *part->gather_indices : 0);
        *out =
            digest_with(*out, part->column_scales, part->column_scales ? cols * sizeof(float) : 0);
    }
    return OK;
}

status_t lock_record_format(const lock_file_t *lock, const char *tensor, const format_t *format,
                            const encoded_t *codes) {
    if (!lock->path)
        return OK;
    json_auto_t *name = json_from_text(tensor);
    json_t *entry = json_object_get(lock->tensors, json_string_value(name));
    const json_t *locked = stored_tensor_entry(lock, json_string_value(name));
    json_auto_t *recorded = json_pack("{s:s}", "format", format_storage_name(format).text);
    if (codes) {
        digest_t hash;
        TRY(encoded_digest(codes, &hash));
        json_object_set_new(recorded, "encoded", json_string(hash.hex));
    }
    json_object_update(entry, recorded);
    if (!codes) {
        json_object_set(entry, "encoded", json_object_get(locked, "encoded"));
        if (!agrees_with(locked, entry))
            json_object_del(entry, "encoded");
    }
    return require_same(lock, tensor, locked, json_incref(recorded));
}

bool lock_is_complete(const lock_file_t *lock) {
    const char *name;
    json_t *tensor;
    json_object_foreach(lock->tensors, name, tensor) {
        if (!json_object_get(tensor, "encoded"))
            return false;
    }
    return true;
}

static void compare_tensors(const lock_file_t *lock, drift_t *drift) {
    const size_t before = drift->count;
    const char *name;
    json_t *tensor;
    json_object_foreach(lock->tensors, name, tensor) {
        const json_t *locked = stored_tensor_entry(lock, name);
        if (locked)
            drift_compare(drift, name, locked, tensor);
        else
            drift_add(drift, "%s: the tensor is new", name);
    }
    json_object_foreach(json_object_get(lock->stored, "tensors"), name, tensor) {
        if (!json_object_get(lock->tensors, name))
            drift_add(drift, "%s: the tensor is gone", name);
    }
    if (drift->count == before && !json_has_text(lock->stored, "order", lock->order.hex))
        drift_add(drift, "the tensors are in another order");
}

status_t lock_require_no_drift(const lock_file_t *lock) {
    if (lock->ambiguous_name)
        return FAIL(BAD_INPUT,
                    "the lock file would spell '%s' as it does another tensor's name, since one is "
                    "not UTF-8; rename either",
                    lock->ambiguous_name);
    drift_t drift = {0};
    if (lock->is_enforced) {
        compare_devices(lock, &drift);
        compare_tensors(lock, &drift);
    }
    return drift_require_none(&drift, lock->path);
}

static short_name_t winner_key(const problem_t *problem, size_t batch) {
    short_name_t key = shape_name(problem->n, problem->k);
    name_append(&key, " %s activations=%s M=%zu", format_storage_name(&problem->format).text,
                activations_name(&problem->activations).text, batch);
    return key;
}

static effort_t effort_of(const json_t *winner) {
    effort_t level = EFFORT_EXHAUSTIVE;
    while (level > EFFORT_NONE && !json_has_text(winner, "effort", effort_name(level)))
        level--;
    return level;
}

status_t lock_lookup_winner(const lock_file_t *lock, const tuner_t *tuner, const problem_t *problem,
                            size_t batch, effort_t min_effort, search_result_t *result) {
    const short_name_t key = winner_key(problem, batch);
    const json_t *locked = json_object_get(locked_winners(lock, tuner), key.text);
    const char *name = json_text_of(locked, "kernel");
    candidate_t winner = {0};
    if (locked && effort_of(locked) >= min_effort)
        TRY(find_candidate_by_name(tuner, problem, batch, name, &winner));
    if (!winner.name[0]) {
        drift_t drift = {0};
        if (lock->is_enforced)
            drift_add(&drift, locked ? "%s: there is no kernel '%s'" : "%s: it has no winner%s",
                      key.text, name);
        return drift_require_none(&drift, lock->path);
    }
    if (strcmp(result->winner.name, name) != 0)
        search_result_free(result);
    result->winner = winner;
    result->was_locked = true;
    result->completed = effort_of(locked);
    return OK;
}

status_t lock_record_winner(const lock_file_t *lock, const tuner_t *tuner, const problem_t *problem,
                            size_t batch, const search_result_t *result) {
    if (!lock->path)
        return OK;
    SCOPED(library_plan_free) library_plan_t plan = {0};
    TRY(build_plan(tuner, problem, &result->winner, &plan));
    digest_t code =
        digest_of(plan.generated.descriptor.steps, sizeof plan.generated.descriptor.steps);
    for (size_t i = 0; i < plan.generated.unit_count; i++)
        code = digest_with(code, plan.objects[i].data, plan.objects[i].size);
    const short_name_t key = winner_key(problem, batch);
    json_object_set_new(recorded_winners(lock, tuner), key.text,
                        json_pack("{s:s, s:s, s:s}", "kernel", result->winner.name, "effort",
                                  effort_name(result->completed), "code", code.hex));
    return require_same(lock, key.text, json_object_get(locked_winners(lock, tuner), key.text),
                        json_pack("{s:s}", "code", code.hex));
}

status_t lock_save(const lock_file_t *lock, bool *has_changed) {
    *has_changed = false;
    if (lock->is_enforced)
        return OK;
    size_t gone = 0;
    const char *name;
    json_t *tensor;
    json_object_foreach(json_object_get(lock->stored, "tensors"), name, tensor) {
        gone += !json_object_get(lock->tensors, name);
    }
    if (gone)
        log_warning("this run lacks %zu of the tensors in %s, so they leave it, with every "
                    "device's winners for them",
                    gone, lock->path);
    return lock_file_update(lock->path, lock->order, lock->tensors, lock->devices, has_changed);
}
