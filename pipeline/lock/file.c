/* Reads, merges and writes lock files. Devices and winners are sorted, and nothing in them is a
 * time or a path, so that a change shows as its own lines and no others. */
#include "pipeline/lock/file.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "pipeline/lock/drift.h"
#include "weights/formats/names.h"

enum { LOCK_VERSION = 1 };
#define LOCK_KIND "opscope-gen lock"

status_t lock_file_read(const char *name, json_t **out) {
    *out = NULL;
    if (access(name, F_OK) != 0 && errno == ENOENT)
        return OK;
    if (json_read(name, out) != OK)
        return FAIL(BAD_INPUT, "%s; mend the lock file, or give --lock another path",
                    failure_message());
    const json_int_t version = json_integer_value(json_object_get(*out, "version"));
    const bool is_ours = json_has_text(*out, "kind", LOCK_KIND) && version > 0;
    if (is_ours && version > LOCK_VERSION)
        return FAIL(BAD_INPUT, "%s is a lock file of version %lld; upgrade to read it", name,
                    version);
    if (!is_ours || !json_is_object(json_object_get(*out, "tensors")) ||
        !json_is_object(json_object_get(*out, "devices")))
        return FAIL(BAD_INPUT,
                    "%s is not a lock file (one has the kind \"" LOCK_KIND
                    "\", a whole number for its version, tensors and devices), so it was left "
                    "untouched; give --lock another path",
                    name);
    return OK;
}

/* A winner's key begins with a shape and a format. */
static json_t *key_prefixes(json_t *tensors) {
    json_t *prefixes = json_object(), *tensor;
    const char *name;
    json_object_foreach(tensors, name, tensor) {
        short_name_t key = {0};
        name_append(&key, "%s %s", json_text_of(tensor, "shape"), json_text_of(tensor, "format"));
        json_object_set_new(prefixes, key.text, json_true());
    }
    return prefixes;
}

static json_t *winners_in_use(json_t *winners, const json_t *prefixes) {
    json_auto_t *kept = json_object();
    const char *key;
    json_t *winner;
    json_object_foreach(winners, key, winner) {
        const char *space = strchr(key, ' ');
        short_name_t prefix = {0};
        name_append(&prefix, "%.*s", space ? (int)(space + 1 + strcspn(space + 1, " ") - key) : 0,
                    key);
        if (json_object_get(prefixes, prefix.text))
            json_object_set(kept, key, winner);
    }
    return json_sorted(kept);
}

static json_t *merge_devices(const json_t *stored, json_t *tensors, json_t *devices) {
    json_auto_t *all = stored ? json_deep_copy(json_object_get(stored, "devices")) : json_object();
    json_auto_t *prefixes = key_prefixes(tensors);
    json_object_update_new(all, json_deep_copy(devices));
    const char *key;
    json_t *device;
    void *next;
    json_object_foreach_safe(all, next, key, device) {
        json_object_set_new(device, "winners",
                            winners_in_use(json_object_get(device, "winners"), prefixes));
        if (!json_object_size(json_object_get(device, "winners")))
            json_object_del(all, key);
    }
    return json_sorted(all);
}

/* An entry that still holds stays as it is, with whatever a later release or a person added. */
static json_t *merge_tensors(const json_t *stored, json_t *tensors) {
    json_t *merged = json_object(), *recorded;
    const char *name;
    json_object_foreach(tensors, name, recorded) {
        json_t *before = json_object_get(json_object_get(stored, "tensors"), name);
        json_object_set(merged, name, agrees_with(before, recorded) ? before : recorded);
    }
    return merged;
}

status_t lock_file_update(const char *name, digest_t order, json_t *tensors, json_t *devices,
                          bool *has_changed) {
    SCOPED(folder_unlock) const int folder = folder_lock_parent(name);
    json_auto_t *stored = NULL; /* afresh, since a run on another device may have added to it */
    TRY(lock_file_read(name, &stored));
    json_auto_t *whole =
        json_pack("{s:s, s:i, s:s, s:o, s:o}", "kind", LOCK_KIND, "version", LOCK_VERSION, "order",
                  order.hex, "tensors", merge_tensors(stored, tensors), "devices",
                  merge_devices(stored, tensors, devices));
    json_object_update_missing(whole, stored);
    *has_changed = !json_equal(stored, whole);
    if (!*has_changed)
        return OK;
    SCOPED(buffer_free) buffer_t text = {0};
    TRY(json_append(whole, &text));
    return file_write(name, text.data, text.size);
}
