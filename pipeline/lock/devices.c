/* Pairs each of a run's architectures with a device of the lock file. */
#include "pipeline/lock/devices.h"

#include <string.h>

#include "base/log.h"
#include "bundle/library.h"
#include "config.h"
#include "jit/cpu/linker.h"

/* Two families have a "portable". */
static short_name_t arch_key(const tuner_t *tuner) {
    short_name_t key = {0};
    name_append(&key, "%s %s",
                tuner->arch->cpu ? tuner->arch->cpu->family->name : tuner->target->name,
                tuner->arch->name);
    return key;
}

static short_name_t device_key(const tuner_t *tuner) {
    short_name_t key = arch_key(tuner);
    name_append(&key, " on %.100s", tuner->device.name[0] ? tuner->device.name : "no device");
    if (tuner->device.threads)
        name_append(&key, ", threads=%zu", tuner->device.threads);
    for (char *character = key.text; *character;
         character++) /* a driver may name its device in any bytes */
        if (*character < ' ' || *character > '~')
            *character = '?';
    return key;
}

/* The key of the stored device that an architecture takes its winners from, or "". */
static const char *source_key(const lock_file_t *lock, const char *arch) {
    return json_text_of(lock->winner_sources, arch);
}

static const json_t *stored_device(const lock_file_t *lock, const char *key) {
    return json_object_get(json_object_get(lock->stored, "devices"), key);
}

static const json_t *source_of(const lock_file_t *lock, const tuner_t *tuner) {
    return stored_device(lock, source_key(lock, arch_key(tuner).text));
}

const json_t *locked_winners(const lock_file_t *lock, const tuner_t *tuner) {
    return json_object_get(source_of(lock, tuner), "winners");
}

json_t *recorded_winners(const lock_file_t *lock, const tuner_t *tuner) {
    return json_object_get(json_object_get(lock->devices, device_key(tuner).text), "winners");
}

/* The words before the vendor and the number are translated, so they are left out. */
static status_t linker_version(const tuner_t *tuner, short_name_t *out) {
    SCOPED(buffer_free) buffer_t text = {0};
    const bool from_llvm = tuner->arch->cpu && !tuner->arch->cpu->family->is_host;
    TRY(link_tool_run(LINKER, from_llvm, (const char *[]){NULL, "--version", NULL}, &text));
    const char *version = buffer_text(&text) + strcspn(buffer_text(&text), "(0123456789");
    name_append(out, "%.*s", (int)strcspn(version, "\n"), version);
    return OK;
}

/* The rest of the tools bear on a bundle's bytes, but not on which kernel is fastest. */
static bool has_same_tuning_setting(const json_t *a, const json_t *b) {
    static const char *const members[] = {"generator", "compiler", "templates", "io_type"};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (!json_has_text(a, members[i], json_text_of(b, members[i])))
            return false;
    return true;
}

/* A run that can time kernels tunes its own. One that cannot, or may not, takes another device's
 * winners. It prefers those made with the same settings, then measured ones, then this device's. */
static void choose_source(lock_file_t *lock, const tuner_t *tuner, json_t *setting) {
    const short_name_t this_device = device_key(tuner), arch = arch_key(tuner);
    int best_rank = -1;
    const char *key;
    json_t *device;
    json_object_foreach(json_object_get(lock->stored, "devices"), key, device) {
        const json_t *stored_setting = json_object_get(device, "setting");
        const bool is_this_device = strcmp(key, this_device.text) == 0;
        const bool may_serve =
            lock->is_enforced || (has_same_tuning_setting(setting, stored_setting) &&
                                  (is_this_device || !is_timed(&tuner->device)));
        const int rank = 4 * (lock->is_enforced && agrees_with(stored_setting, setting)) +
                         2 * json_has_text(device, "timing", "measured") + is_this_device;
        if (may_serve && json_has_text(device, "arch", arch.text) && rank > best_rank) {
            json_object_set_new(lock->winner_sources, arch.text, json_string(key));
            best_rank = rank;
        }
    }
}

static status_t record_device(lock_file_t *lock, tuner_t *tuner, opscope_type io_type,
                              const size_t *batches, size_t batch_count) {
    short_name_t linker = {0};
    TRY(linker_version(tuner, &linker));
    SCOPED(buffer_free) buffer_t sizes = {0};
    for (size_t i = 0; i < batch_count; i++)
        buffer_printf(&sizes, i ? ",%zu" : "%zu", batches[i]);
    json_t *setting = json_pack(
        "{s:s, s:o, s:o, s:s, s:s, s:s, s:s}", "generator", PACKAGE_STRING, "compiler",
        json_from_text(tuner->tools->compiler.version), "linker", json_from_text(linker.text),
        "templates", tuner->templates_digest.hex, "runtime", library_support_digest().hex,
        "io_type", io_type_name(io_type), "batches", buffer_text(&sizes));
    choose_source(lock, tuner, setting);
    const json_t *stored_setting =
        json_object_get(stored_device(lock, device_key(tuner).text), "setting");
    if (stored_setting && !lock->is_enforced && !has_same_tuning_setting(setting, stored_setting))
        log_warning("the lock file's winners for %s are of another generator, compiler, templates "
                    "or I/O type, so this run's replace them",
                    device_key(tuner).text);
    if (lock->is_enforced) {
        const json_t *source = source_of(lock, tuner);
        tuner->failed_selftests |=
            (unsigned)json_integer_value(json_object_get(source, "failed_gates"));
        tuner->device.multiprocessors =
            (unsigned)json_integer_value(json_object_get(source, "processors"));
    }
    json_t *recorded =
        json_pack("{s:s, s:s, s:i, s:i, s:o, s:O, s:{}}", "arch", arch_key(tuner).text, "timing",
                  is_timed(&tuner->device) ? "measured" : "estimated", "failed_gates",
                  (int)tuner->failed_selftests, "processors", (int)tuner->device.multiprocessors,
                  "setting", setting, "bundle", lock->bundle, "winners");
    return json_object_set_new(lock->devices, device_key(tuner).text, recorded) == 0
               ? OK
               : FAIL(SYSTEM_ERROR, "out of memory");
}

status_t lock_record_devices(lock_file_t *lock, tuner_t *tuners, size_t count,
                             const lock_settings_t *settings, short_name_t *bundle_name) {
    json_t *architectures = json_array();
    lock->bundle = json_pack("{s:n, s:o}", "name", "architectures", architectures);
    for (tuner_t *tuner = tuners; tuner < tuners + count; tuner++) {
        json_array_append_new(architectures, json_string(arch_key(tuner).text));
        TRY(record_device(lock, tuner, settings->io_types[tuner->target->platform->target],
                          settings->batches, settings->batch_count));
    }
    const char *locked_name =
        json_text_of(json_object_get(source_of(lock, tuners), "bundle"), "name");
    if (lock->is_enforced && !settings->has_bundle_name && *locked_name)
        *bundle_name = library_name_from(locked_name);
    json_object_set_new(lock->bundle, "name", json_string(bundle_name->text));
    return OK;
}

/* Devices that were locked by separate runs may go into one bundle, but none may be left out. */
static void compare_bundles(const lock_file_t *lock, const char *key, bool is_first,
                            drift_t *drift) {
    const json_t *locked = json_object_get(stored_device(lock, key), "bundle"), *arch;
    json_auto_t *name = json_pack("{s:O}", "name", json_object_get(lock->bundle, "name"));
    if (is_first)
        drift_compare(drift, "the bundle", locked, name);
    size_t i;
    json_array_foreach(json_object_get(locked, "architectures"), i, arch) {
        if (json_is_string(arch) && !*source_key(lock, json_string_value(arch)))
            drift_add(drift, "%s: its bundle also had %s, which --target and --arch leave out", key,
                      json_string_value(arch));
    }
}

void compare_devices(const lock_file_t *lock, drift_t *drift) {
    const char *unused;
    json_t *device;
    bool is_first = true;
    json_object_foreach(lock->devices, unused, device) {
        const char *arch = json_text_of(device, "arch"), *key = source_key(lock, arch);
        if (!*key) {
            drift_add(drift,
                      "%s: no device in the file has winners for it; see --target and --arch",
                      arch);
            continue;
        }
        drift_compare(drift, key, json_object_get(stored_device(lock, key), "setting"),
                      json_object_get(device, "setting"));
        compare_bundles(lock, key, is_first, drift);
        is_first = false;
    }
}
