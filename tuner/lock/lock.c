/* Notes a run's tensors, devices and winners, and holds them to the lock file's. */
#include "tuner/lock/lock.h"

#include <string.h>

#include "cache/library.h"
#include "config.h"
#include "jit/cpu/linker.h"
#include "tuner/lock/drift.h"
#include "tuner/lock/file.h"
#include "tuner/search/heat.h"
#include "tuner/search/winners.h"

status lock_open(const char *name, bool is_strict, lock_file *out) {
    *out = (lock_file){0};
    if (!name)
        return OK;
    *out = (lock_file){name, is_strict, NULL, json_object(), json_object(), json_object()};
    TRY(lock_file_read(name, &out->stored));
    if (is_strict && !out->stored)
        return FAIL(BAD_INPUT, "there is no lock file %s; run without --locked to make it", name);
    return OK;
}

void lock_close(lock_file *lock) {
    json_decref(lock->stored);
    json_decref(lock->tensors);
    json_decref(lock->devices);
    json_decref(lock->sources);
}

static json_t *stored_part(const lock_file *lock, const char *section, const char *key) {
    return json_object_get(json_object_get(lock->stored, section), key);
}

void lock_note_tensor(lock_file *lock, const layer *subject, digest hash, const char *asked,
                      digest calibration) {
    json_auto_t *name = json_from_text(subject->name);
    json_object_set_new(lock->tensors, json_string_value(name),
                        json_pack("{s:s, s:s, s:s, s:s?}", "shape",
                                  shape_name(subject->rows, subject->cols).text, "hash", hash.hex,
                                  "asked", asked, "calibration",
                                  calibration.hex[0] ? calibration.hex : NULL));
}

/* With `noted`, which this releases, as the later word on `subject`. */
static status require_same(const lock_file *lock, const char *subject, const json_t *locked,
                           json_t *noted) {
    drift found = {0};
    if (lock->is_strict)
        drift_compare(&found, subject, locked, noted);
    json_decref(noted);
    return drift_verdict(&found, lock->path);
}

status lock_note_format(const lock_file *lock, const char *tensor, const format *stored) {
    if (!lock->path)
        return OK;
    json_auto_t *name = json_from_text(tensor);
    json_t *noted = json_pack("{s:s}", "format", format_storage_name(stored).text);
    json_object_update(json_object_get(lock->tensors, json_string_value(name)), noted);
    return require_same(lock, tensor, stored_part(lock, "tensors", json_string_value(name)), noted);
}

/* Two families have a "portable". */
static short_name arch_key(const tuning *run) {
    short_name key = {0};
    name_append(&key, "%s %s", run->arch->cpu ? run->arch->cpu->family->name : run->target->name,
                run->arch->name);
    return key;
}

static short_name device_key(const tuning *run) {
    short_name key = arch_key(run);
    name_append(&key, " on %.100s", run->device.name[0] ? run->device.name : "no device");
    if (run->device.threads)
        name_append(&key, ", threads=%zu", run->device.threads);
    for (char *each = key.text; *each; each++) /* a driver may name its device in any bytes */
        *each = *each >= ' ' && *each <= '~' ? *each : '?';
    return key;
}

/* A run that can time finds winners of its own. One that cannot, or may not, takes those that were
 * measured before those that were estimated, and of each kind its own device's. */
static json_t *find_source(const lock_file *lock, const tuning *run) {
    const short_name own = device_key(run);
    if (!lock->is_strict && is_timed(&run->device))
        return stored_part(lock, "devices", own.text);
    json_t *best = NULL, *each;
    int best_rank = -1;
    const char *key;
    json_object_foreach(json_object_get(lock->stored, "devices"), key, each) {
        const int rank =
            2 * json_has_text(each, "timing", "measured") + (strcmp(key, own.text) == 0);
        if (json_has_text(each, "arch", arch_key(run).text) && rank > best_rank) {
            best = each;
            best_rank = rank;
        }
    }
    return best;
}

static status linker_version(const tuning *run, short_name *out) {
    SCOPED(buffer_free) buffer text = {0};
    const bool from_llvm = run->arch->cpu && !run->arch->cpu->family->is_host;
    TRY(link_tool_run(LINKER, from_llvm, (const char *[]){NULL, "--version", NULL}, &text));
    name_append(out, "%.*s", (int)strcspn(buffer_text(&text), "\n"), buffer_text(&text));
    return OK;
}

/* The rest of the tools bear on a bundle's bytes, but not on which kernel is fastest. */
static bool tunes_alike(const json_t *a, const json_t *b) {
    static const char *const members[] = {"generator", "compiler", "templates", "io_type"};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (!json_has_text(a, members[i], json_text_of(b, members[i])))
            return false;
    return true;
}

status lock_note_device(lock_file *lock, tuning *run, opscope_type io_type, const size_t *batches,
                        size_t batch_count) {
    short_name linker = {0};
    TRY(linker_version(run, &linker));
    SCOPED(buffer_free) buffer sizes = {0};
    for (size_t i = 0; i < batch_count; i++)
        buffer_printf(&sizes, i ? ",%zu" : "%zu", batches[i]);
    json_t *setting = json_pack("{s:s, s:o, s:o, s:s, s:s, s:s, s:s}", "generator", PACKAGE_STRING,
                                "compiler", json_from_text(run->tools->compiler.version), "linker",
                                json_from_text(linker.text), "templates", run->templates_digest.hex,
                                "runtime", library_support_digest().hex, "io_type",
                                io_type_name(io_type), "batches", buffer_text(&sizes));
    json_t *source = find_source(lock, run);
    if (lock->is_strict || tunes_alike(setting, json_object_get(source, "setting")))
        json_object_set(lock->sources, arch_key(run).text, source);
    if (lock->is_strict) {
        run->failed_gates |= (unsigned)json_integer_value(json_object_get(source, "failed_gates"));
        run->device.processors =
            (unsigned)json_integer_value(json_object_get(source, "processors"));
    }
    json_t *noted = json_pack("{s:s, s:s, s:i, s:i, s:o, s:{}}", "arch", arch_key(run).text,
                              "timing", is_timed(&run->device) ? "measured" : "estimated",
                              "failed_gates", (int)run->failed_gates, "processors",
                              (int)run->device.processors, "setting", setting, "winners");
    return json_object_set_new(lock->devices, device_key(run).text, noted) == 0
               ? OK
               : FAIL(SYSTEM_ERROR, "out of memory");
}

static void compare_devices(const lock_file *lock, drift *found) {
    const char *key;
    json_t *each;
    short_name listed = {0};
    json_object_foreach(json_object_get(lock->stored, "devices"), key, each) {
        name_append(&listed, listed.text[0] ? "; %s" : "%s", key);
    }
    json_object_foreach(lock->devices, key, each) {
        const char *arch = json_text_of(each, "arch");
        const json_t *source = json_object_get(lock->sources, arch);
        if (source)
            drift_compare(found, arch, json_object_get(source, "setting"),
                          json_object_get(each, "setting"));
        else
            drift_add(found, "%s: it has no winners; --target and --arch can ask for %s", arch,
                      listed.text);
    }
}

static void compare_tensors(const lock_file *lock, drift *found) {
    const char *name;
    json_t *each;
    json_object_foreach(lock->tensors, name, each) {
        const json_t *locked = stored_part(lock, "tensors", name);
        if (locked)
            drift_compare(found, name, locked, each);
        else
            drift_add(found, "%s: the tensor is new", name);
    }
    json_object_foreach(json_object_get(lock->stored, "tensors"), name, each) {
        if (!json_object_get(lock->tensors, name))
            drift_add(found, "%s: the tensor is gone", name);
    }
}

status lock_require_no_drift(const lock_file *lock) {
    drift found = {0};
    if (lock->is_strict) {
        compare_devices(lock, &found);
        compare_tensors(lock, &found);
    }
    return drift_verdict(&found, lock->path);
}

static short_name winner_key(const problem *subject, size_t batch) {
    short_name key = shape_name(subject->rows, subject->cols);
    name_append(&key, " %s activations=%s M=%zu", format_storage_name(&subject->format).text,
                activations_name(&subject->activations).text, batch);
    return key;
}

static const json_t *locked_winner(const lock_file *lock, const tuning *run, const char *key) {
    return json_object_get(
        json_object_get(json_object_get(lock->sources, arch_key(run).text), "winners"), key);
}

static effort effort_of(const json_t *winner) {
    effort level = EFFORT_EXHAUSTIVE;
    while (level > EFFORT_NONE && !json_has_text(winner, "effort", effort_name(level)))
        level--;
    return level;
}

status lock_pin(const lock_file *lock, const tuning *run, const problem *subject, size_t batch,
                search_result *result) {
    const short_name key = winner_key(subject, batch);
    const json_t *locked = locked_winner(lock, run, key.text);
    const char *name = json_text_of(locked, "kernel");
    candidate winner = {0};
    if (locked && effort_of(locked) >= effort_now(run))
        TRY(find_winner(run, subject, batch, name, &winner));
    if (!winner.name[0]) {
        drift found = {0};
        if (lock->is_strict)
            drift_add(&found, locked ? "%s: there is no kernel '%s'" : "%s: it has no winner%s",
                      key.text, name);
        return drift_verdict(&found, lock->path);
    }
    if (strcmp(result->winner.name, name) != 0)
        search_result_free(result);
    result->winner = winner;
    result->completed = effort_of(locked);
    return OK;
}

status lock_note_winner(const lock_file *lock, const tuning *run, const problem *subject,
                        size_t batch, const search_result *result) {
    if (!lock->path)
        return OK;
    SCOPED(library_plan_free) library_plan plan = {0};
    TRY(build_plan(run, subject, &result->winner, &plan));
    digest code = digest_of(plan.draft.outline.steps, sizeof plan.draft.outline.steps);
    for (size_t i = 0; i < plan.draft.unit_count; i++)
        code = digest_with(code, plan.objects[i].data, plan.objects[i].size);
    const short_name key = winner_key(subject, batch);
    json_t *own = json_object_get(json_object_get(lock->devices, device_key(run).text), "winners");
    json_object_set_new(own, key.text,
                        json_pack("{s:s, s:s, s:s}", "kernel", result->winner.name, "effort",
                                  effort_name(result->completed), "code", code.hex));
    return require_same(lock, key.text, locked_winner(lock, run, key.text),
                        json_pack("{s:s}", "code", code.hex));
}

status lock_save(const lock_file *lock, bool *has_changed) {
    *has_changed = false;
    return lock->is_strict
               ? OK
               : lock_file_update(lock->path, lock->tensors, lock->devices, has_changed);
}
