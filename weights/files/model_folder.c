/* Finds the model in a folder. */
#include "weights/files/model_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#define NUMBER "[0-9][0-9][0-9][0-9][0-9]"

typedef struct {
    int count;
    struct dirent **entries;
} listing_t;

static void listing_free(listing_t *listing) {
    for (int i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free((void *)listing->entries);
}

/* Appends the names that match, a comma between each two, and counts them. Hidden files are left
 * out, since macOS puts a ._NAME beside each file that it copies. */
static size_t find(const listing_t *files, const char *pattern, buffer_t *names) {
    size_t count = 0;
    for (int i = 0; i < files->count; i++) {
        const char *name = files->entries[i]->d_name;
        if (*name != '.' && fnmatch(pattern, name, FNM_EXTMATCH) == 0)
            buffer_printf(names, count++ ? ", %s" : "%s", name);
    }
    return count;
}

static status_t fail_no_model(const listing_t *files) {
    SCOPED(buffer_free) buffer_t names = {0};
    if (find(files, "*-" NUMBER "-of-" NUMBER ".@(safetensors|gguf|bin)", &names))
        return FAIL(BAD_INPUT,
                    "the index of its shards, or the first of its parts, is missing; download it "
                    "to go with %s",
                    buffer_text(&names));
    if (find(files, "snapshots", &names))
        return FAIL(BAD_INPUT,
                    "this is a model's whole cache; give one of the folders in its snapshots/");
    if (find(files, "onnx", &names))
        return FAIL(BAD_INPUT, "the folder holds no model itself; give one of the files in onnx/");
    return FAIL(BAD_INPUT, "the folder holds no safetensors, GGUF, PyTorch or ONNX file; give a "
                           "model's folder, or the path of a file");
}

status_t model_folder_find_file(const char *folder, path_t *chosen) {
    /* Of each kind, the names that transformers and peft load come first. The last kinds cannot be
     * read, and are chosen so that the refusal says how to convert them. */
    static const char *const preferences[] = {
        "model.safetensors",
        "model.safetensors.index.json",
        "*.safetensors.index.json",
        "adapter_model.safetensors",
        ("@(!(*-" NUMBER "-of-" NUMBER ").@(safetensors|gguf)|*-00001-of-" NUMBER
         ".gguf|*-of-00001.safetensors)"),
        "pytorch_model.bin",
        "pytorch_model.bin.index.json",
        "*.bin.index.json",
        "@(adapter_model|*pytorch_model?(.*)).bin",
        "model.onnx",
        "!(optimizer|scheduler|scaler|rng_state*).@(pt|pth|ckpt|onnx)",
        "tf_model.h5",
        "flax_model.msgpack",
        "saved_model.pb",
        "*.@(h5|keras|tflite)"};
    SCOPED(listing_free) listing_t files = {0};
    files.count = scandir(folder, &files.entries, NULL, versionsort);
    if (files.count < 0)
        return FAIL(BAD_INPUT, "cannot list the folder: %s", strerror(errno));
    for (size_t i = 0; i < COUNT_OF(preferences); i++) {
        SCOPED(buffer_free) buffer_t names = {0};
        const size_t count = find(&files, preferences[i], &names);
        TRY(buffer_status(&names));
        if (count > 1)
            return FAIL(BAD_INPUT, "the folder holds %zu models; give the path of one: %s", count,
                        names.data);
        if (count == 1)
            return path_printf(chosen, "%s%s%s", folder,
                               folder[strlen(folder) - 1] == '/' ? "" : "/", names.data);
    }
    return fail_no_model(&files);
}

bool stays_within_folder(const char *name) {
    return *name && *name != '/' && strncmp(name, "../", 3) != 0 && !strstr(name, "/../");
}

static status_t resolve(const char *name, path_t *real) {
    if (!realpath(name, real->text))
        return FAIL(BAD_INPUT, "cannot open %s: %s; download it to go with the model", name,
                    strerror(errno));
    return OK;
}

/* Both are real paths. */
static bool is_within(const char *name, const char *folder) {
    const size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(name, folder, length) == 0 && name[length] == '/';
}

/* The files in CACHE/MODEL/snapshots/ link to MODEL/blobs/, or through that to CACHE/blobs/. */
static bool is_cached_blob(const char *name, path_t folder) {
    char *snapshots = NULL;
    for (char *match = folder.text; (match = strstr(match, "/snapshots/")); match++)
        snapshots = match;
    for (size_t level = 0; snapshots && level < 2; level++) {
        path_t blobs;
        *snapshots = '\0';
        if (path_printf(&blobs, "%s/blobs", folder.text) == OK && is_within(name, blobs.text))
            return true;
        snapshots = strrchr(folder.text, '/');
    }
    return false;
}

status_t model_folder_resolve(const char *model, const char *name, path_t *real) {
    if (!stays_within_folder(name))
        return FAIL(BAD_INPUT, "'%.200s' is not within the model's folder; export the model again",
                    name);
    path_t folder, joined, real_folder, real_model, linked_folder;
    path_folder(model, &folder);
    TRY(path_printf(&joined, "%s/%s", folder.text, name));
    TRY(resolve(joined.text, real));
    TRY(resolve(folder.text, &real_folder));
    TRY(resolve(model, &real_model));
    path_folder(real_model.text, &linked_folder);
    if (is_within(real->text, real_folder.text) || is_within(real->text, linked_folder.text) ||
        is_cached_blob(real->text, real_folder))
        return OK;
    return FAIL(BAD_INPUT, "%s links to %s, outside the model's folder; copy it there", name,
                real->text);
}
