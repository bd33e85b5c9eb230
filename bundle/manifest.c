/* Writes and checks manifests. */
#include "bundle/manifest.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/files.h"
#include "config.h"

#define MANIFEST_NAME "manifest.json"
enum { MANIFEST_VERSION = 1 };

static status_t digest_file(const char *folder, const char *name, digest_t *out) {
    path_t full;
    TRY(path_printf(&full, "%s/%s", folder, name));
    SCOPED(file_unmap) mapped_file_t content = {0};
    TRY(file_map(full.text, &content));
    *out = digest_of(content.bytes, content.size);
    return OK;
}

static status_t list_file(const char *folder, const char *name, bool is_folder, void *files) {
    digest_t content;
    if (is_folder)
        return OK;
    TRY(digest_file(folder, name, &content));
    if (json_object_set_new(files, name, json_string(content.hex)) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    return OK;
}

static json_t *signatures_of(const kernel_library_t *library) {
    json_auto_t *distinct = json_object();
    for (const library_plan_t *plan = library->plans; plan < library->plans + library->count;
         plan++)
        json_object_set_new(distinct, plan->signature.text, json_string(plan->signature.text));
    return json_values_of(distinct);
}

status_t manifest_write(const char *folder, const char *name, digest_t fingerprint, json_t *tensors,
                        const kernel_library_t *library) {
    json_auto_t *files = json_object();
    TRY(folder_walk(folder, list_file, files));
    json_auto_t *manifest =
        json_pack("{s:i, s:s, s:s, s:s, s:O, s:o, s:O}", "version", MANIFEST_VERSION, "generator",
                  PACKAGE_STRING, "name", name, "fingerprint", fingerprint.hex, "tensors", tensors,
                  "signatures", signatures_of(library), "files", files);
    SCOPED(buffer_free) buffer_t text = {0};
    TRY(json_append(manifest, &text));
    path_t full;
    TRY(path_printf(&full, "%s/" MANIFEST_NAME, folder));
    return file_replace(full.text, NULL, text.data, text.size);
}

static bool is_ours(const json_t *manifest) {
    return strncmp(json_text_of(manifest, "generator"), PACKAGE_NAME, strlen(PACKAGE_NAME)) == 0;
}

static bool is_too_new(const json_t *manifest) {
    return is_ours(manifest) &&
           json_integer_value(json_object_get(manifest, "version")) > MANIFEST_VERSION;
}

status_t manifest_read(const char *folder, json_t **manifest) {
    path_t full;
    TRY(path_printf(&full, "%s/" MANIFEST_NAME, folder));
    SCOPED(buffer_free) buffer_t text = {0};
    if (file_read(full.text, &text) != OK)
        return FAIL(BAD_INPUT, "%s is not a bundle (%s); give the folder that opscope-gen wrote",
                    folder, failure_message());
    *manifest = json_loadb(buffer_text(&text), text.size, 0, NULL);
    if (!is_ours(*manifest))
        return FAIL(BAD_INPUT,
                    "%s is damaged, or not a bundle's; delete the bundle and generate it again",
                    full.text);
    if (is_too_new(*manifest))
        return FAIL(BAD_INPUT, "%s was made by %s; upgrade to read it", folder,
                    json_text_of(*manifest, "generator"));
    return OK;
}

status_t manifest_check_files(const char *folder, const json_t *manifest, const char *prefix) {
    json_t *files = json_object_get(manifest, "files"), *listed;
    const char *name;
    json_object_foreach(files, name, listed) {
        digest_t content;
        if (strncmp(name, prefix, strlen(prefix)) != 0)
            continue;
        if (digest_file(folder, name, &content) != OK ||
            strcmp(content.hex, json_text_of(files, name)) != 0)
            return FAIL(CHECK_FAILED,
                        "%s/%s is missing or has changed; copy or generate the bundle again",
                        folder, name);
    }
    return OK;
}

static status_t require_listed(const char *folder, const char *name, bool is_folder, void *files) {
    const char *listed;
    json_t *unused;
    json_object_foreach((json_t *)files, listed, unused) {
        if ((is_folder ? strncmp(listed, name, strlen(name)) : strcmp(listed, name)) == 0)
            return OK;
    }
    if (files && strcmp(name, MANIFEST_NAME) == 0)
        return OK;
    return FAIL(BAD_INPUT,
                "%s holds %s, which is not a bundle's file, so it was left untouched; "
                "move that away or give another -o",
                folder, name);
}

static status_t require_no_loss(const char *folder, const json_t *manifest,
                                bundle_contents_t successor) {
    const bool loses_weights =
        !(successor & CONTAINS_WEIGHTS) && json_array_size(json_object_get(manifest, "tensors"));
    const bool loses_kernels =
        !(successor & CONTAINS_KERNELS) && json_array_size(json_object_get(manifest, "signatures"));
    if (loses_weights || loses_kernels)
        return FAIL(BAD_INPUT, "%s holds %s, which would be lost; delete it or give another -o",
                    folder, loses_weights ? "weights" : "kernels");
    return OK;
}

static status_t check_folder(const char *folder, bundle_contents_t successor) {
    struct stat info, working_folder;
    if (lstat(folder, &info) != 0)
        return errno == ENOENT
                   ? OK
                   : FAIL(BAD_INPUT, "cannot use %s: %s; give another -o", folder, strerror(errno));
    if (stat(folder, &info) != 0 || !S_ISDIR(info.st_mode))
        return FAIL(BAD_INPUT, "%s exists and is not a folder; give another -o", folder);
    if (stat(".", &working_folder) == 0 && working_folder.st_dev == info.st_dev &&
        working_folder.st_ino == info.st_ino)
        return FAIL(BAD_INPUT,
                    "a bundle cannot replace the working folder; give -o a folder of its own");
    json_auto_t *manifest = NULL;
    const status_t status = manifest_read(folder, &manifest);
    if (is_too_new(manifest))
        return status;
    const bool is_bundle = status == OK;
    if (is_bundle)
        TRY(require_no_loss(folder, manifest, successor));
    return folder_walk(folder, require_listed,
                       is_bundle ? json_object_get(manifest, "files") : NULL);
}

static bool is_same_state(const struct stat *a, const struct stat *b) {
    return a->st_ino == b->st_ino && a->st_ctim.tv_sec == b->st_ctim.tv_sec &&
           a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* Another run may swap the folder meanwhile, so a refusal counts only if the folder did not change.
 */
status_t require_replaceable(const char *folder, bundle_contents_t successor) {
    enum { MAX_TRIES = 16 };
    for (int tries = 1;; tries++) {
        struct stat before = {0}, after = {0};
        stat(folder, &before);
        const status_t status = check_folder(folder, successor);
        stat(folder, &after);
        if (status == OK || tries == MAX_TRIES || (after.st_ino && is_same_state(&before, &after)))
            return status;
    }
}
