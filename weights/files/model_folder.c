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
    if (find(files, "*-" NUMBER "-of-" NUMBER ".@(safetensors|gguf)", &names))
        return FAIL(BAD_INPUT,
                    "the index of its shards, or the first of its parts, is missing; download it "
                    "to go with %s",
                    buffer_text(&names));
    if (find(files, "@(*model*.bin|*.pt|*.pth|*.ckpt)", &names))
        return FAIL(BAD_INPUT,
                    "its weights are PyTorch pickles, which cannot be read safely; download or "
                    "save them as safetensors in place of %s",
                    buffer_text(&names));
    if (find(files, "snapshots", &names))
        return FAIL(BAD_INPUT,
                    "this is a model's whole cache; give one of the folders in its snapshots/");
    return FAIL(BAD_INPUT, "the folder holds no safetensors or GGUF file; give a model's folder, "
                           "or the path of a file");
}

status_t model_folder_find_file(const char *folder, path_t *chosen) {
    /* The names that transformers and peft load come first. */
    static const char *const preferences[] = {
        "model.safetensors", "model.safetensors.index.json", "*.safetensors.index.json",
        "adapter_model.safetensors",
        "@(!(*-" NUMBER "-of-" NUMBER ").@(safetensors|gguf)|*-00001-of-" NUMBER
        ".gguf|*-of-00001.safetensors)"};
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
