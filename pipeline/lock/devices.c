/* Pairs each of a run's architectures with a device of the lock file. */
#include "pipeline/lock/devices.h"

#include <string.h>

#include "base/log.h"
#include "bundle/library.h"
#include "config.h"
#include "jit/cpu/linker.h"

/* Two families have a "portable". */
static short_name_t arch_key(const tuner_t *run) {
    short_name_t key = {0};
    name_append(&key, "%s %s", run->arch->cpu ? run->arch->cpu->family->name : run->target->name,
                run->arch->name);
    return key;
}

static short_name_t device_key(const tuner_t *run) {
    short_name_t key = arch_key(run);
    name_append(&key, " on %.100s", run->device.name[0] ? run->device.name : "no device");
    if (run->device.threads)
        name_append(&key, ", threads=%zu", run->device.threads);
    for (char *each = key.text; *each; each++) /* a driver may name its device in any bytes */
        if (*each < ' ' || *each > '~')
            *each = '?';
    return key;
}

/* The key of the stored device that an architecture takes its winners from, or "". */
static const char *source_key(const lock_file_t *lock, const char *arch) {
    return json_text_of(lock->winner_sources, arch);
}

static const json_t *stored_device(const lock_file_t *lock, const char *key) {
    return json_object_get(json_object_get(lock->stored, "devices"), key);
}

static const json_t *source_of(const lock_file_t *lock, const tuner_t *run) {
    return stored_device(lock, source_key(lock, arch_key(run).text));
}

const json_t *locked_winners(const lock_file_t *lock, const tuner_t *run) {
    return json_object_get(source_of(lock, run), "winners");
}

json_t *recorded_winners(const lock_file_t *lock, const tuner_t *run) {
    return json_object_get(json_object_get(lock->devices, device_key(run).text), "winners");
}

/* The words before the vendor and the number are translated, so they are left out. */
static status_t linker_version(const tuner_t *run, short_name_t *out) {
    SCOPED(buffer_free) buffer_t text = {0};
    const bool from_llvm = run->arch->cpu && !run->arch->cpu->family->is_host;
    TRY(link_tool_run(LINKER, from_llvm, (const char *[]){NULL, "--version", NULL}, &text));
    const char *version = buffer_text(&text) + strcspn(buffer_text(&text), "(0123456789");
    name_append(out, "%.*s", (int)strcspn(version, "\n"), version);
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

/* A run that can time kernels tunes its own. One that cannot, or may not, takes another device's
 * winners. It prefers those made with the same settings, then measured ones, then this device's. */
static void choose_source(lock_file_t *lock, const tuner_t *run, json_t *setting) {
    const short_name_t own = device_key(run), arch = arch_key(run);
    int best_rank = -1;
    const char *key;
    json_t *each;
    json_object_foreach(json_object_get(lock->stored, "devices"), key, each) {
        const json_t *theirs = json_object_get(each, "setting");
        const bool is_own = strcmp(key, own.text) == 0;
        const bool may_serve = lock->is_enforced || (tunes_alike(setting, theirs) &&
                                                     (is_own || !is_timed(&run->device)));
        const int rank = 4 * (lock->is_enforced && agrees_with(theirs, setting)) +
                         2 * json_has_text(each, "timing", "measured") + is_own;
        if (may_serve && json_has_text(each, "arch", arch.text) && rank > best_rank) {
            json_object_set_new(lock->winner_sources, arch.text, json_string(key));
            best_rank = rank;
        }
    }
}

static status_t note_device(lock_file_t *lock, tuner_t *run, opscope_type io_type,
                            const size_t *batches, size_t batch_count) {
    short_name_t linker = {0};
    TRY(linker_version(run, &linker));
    SCOPED(buffer_free) buffer_t sizes = {0};
    for (size_t i = 0; i < batch_count; i++)
        buffer_printf(&sizes, i ? ",%zu" : "%zu", batches[i]);
    json_t *setting = json_pack("{s:s, s:o, s:o, s:s, s:s, s:s, s:s}", "generator", PACKAGE_STRING,
                                "compiler", json_from_text(run->tools->compiler.version), "linker",
                                json_from_text(linker.text), "templates", run->templates_digest.hex,
                                "runtime", library_support_digest().hex, "io_type",
                                io_type_name(io_type), "batches", buffer_text(&sizes));
    choose_source(lock, run, setting);
    const json_t *own = json_object_get(stored_device(lock, device_key(run).text), "setting");
    if (own && !lock->is_enforced && !tunes_alike(setting, own))
        log_warning("the lock file's winners for %s are of another generator, compiler, templates "
                    "or I/O type, so this run's replace them",
                    device_key(run).text);
    if (lock->is_enforced) {
        const json_t *source = source_of(lock, run);
        run->failed_selftests |=
            (unsigned)json_integer_value(json_object_get(source, "failed_gates"));
        run->device.multiprocessors =
            (unsigned)json_integer_value(json_object_get(source, "processors"));
    }
    json_t *noted =
        json_pack("{s:s, s:s, s:i, s:i, s:o, s:O, s:{}}", "arch", arch_key(run).text, "timing",
                  is_timed(&run->device) ? "measured" : "estimated", "failed_gates",
                  (int)run->failed_selftests, "processors", (int)run->device.multiprocessors,
                  "setting", setting, "bundle", lock->bundle, "winners");
    return json_object_set_new(lock->devices, device_key(run).text, noted) == 0
               ? OK
               : FAIL(SYSTEM_ERROR, "out of memory");
}

status_t lock_record_devices(lock_file_t *lock, tuner_t *runs, size_t count,
                             const lock_settings_t *asked, short_name_t *bundle_name) {
    json_t *architectures = json_array();
    lock->bundle = json_pack("{s:n, s:o}", "name", "architectures", architectures);
    for (tuner_t *run = runs; run < runs + count; run++) {
        json_array_append_new(architectures, json_string(arch_key(run).text));
        TRY(note_device(lock, run, asked->io_types[run->target->platform->target], asked->batches,
                        asked->batch_count));
    }
    const char *locked_name =
        json_text_of(json_object_get(source_of(lock, runs), "bundle"), "name");
    if (lock->is_enforced && !asked->has_bundle_name && *locked_name)
        *bundle_name = library_name_from(locked_name);
    json_object_set_new(lock->bundle, "name", json_string(bundle_name->text));
    return OK;
}

/* Devices that were locked by separate runs may go into one bundle, but none may be left out. */
static void compare_bundles(const lock_file_t *lock, const char *key, bool is_first,
                            drift_t *found) {
    const json_t *locked = json_object_get(stored_device(lock, key), "bundle"), *arch;
    json_auto_t *name = json_pack("{s:O}", "name", json_object_get(lock->bundle, "name"));
    if (is_first)
        drift_compare(found, "the bundle", locked, name);
    size_t i;
    json_array_foreach(json_object_get(locked, "architectures"), i, arch) {
        if (json_is_string(arch) && !*source_key(lock, json_string_value(arch)))
            drift_add(found, "%s: its bundle also had %s, which --target and --arch leave out", key,
                      json_string_value(arch));
    }
}

void compare_devices(const lock_file_t *lock, drift_t *found) {
    const char *unused;
    json_t *each;
    bool is_first = true;
    json_object_foreach(lock->devices, unused, each) {
        const char *arch = json_text_of(each, "arch"), *key = source_key(lock, arch);
        if (!*key) {
            drift_add(found,
                      "%s: no device in the file has winners for it; see --target and --arch",
                      arch);
            continue;
        }
        drift_compare(found, key, json_object_get(stored_device(lock, key), "setting"),
                      json_object_get(each, "setting"));
        compare_bundles(lock, key, is_first, found);
        is_first = false;
    }
}
