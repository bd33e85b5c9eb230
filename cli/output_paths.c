/* Tries paths, and tells two spellings of one. */
#include "cli/output_paths.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static status_t try_writing(const char *name) {
    struct stat found;
    if (stat(name, &found) == 0 && S_ISDIR(found.st_mode))
        return FAIL(BAD_INPUT, "%s is a folder; name a file", name);
    if (file_check_writable(name) != OK)
        return FAIL(BAD_INPUT, "%s; name a file in a folder that you can write to",
                    failure_message());
    return OK;
}

/* One spelling for each file, whether or not it exists yet. */
static status_t resolve(const char *name, path_t *out) {
    if (realpath(name, out->text))
        return OK;
    path_t given, folder;
    path_folder(name, &given);
    const char *slash = strrchr(name, '/');
    return realpath(given.text, folder.text)
               ? path_printf(out, "%s/%s", folder.text, slash ? slash + 1 : name)
               : path_printf(out, "%s", name);
}

/* A model's folder or index leads to files that no option names. */
static bool may_be_of_a_model(const char *name) {
    static const char *const endings[] = {".safetensors", ".gguf", ".json", ".bin", ".npy", ".npz"};
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < COUNT_OF(endings); i++)
        if (strcmp(dot, endings[i]) == 0)
            return access(name, F_OK) == 0;
    return false;
}

static bool is_inside(const char *path, const char *folder) {
    return strncmp(path, folder, strlen(folder)) == 0 && path[strlen(folder)] == '/';
}

static status_t check_output(const path_argument_t *own, const path_argument_t *files,
                             size_t count) {
    path_t place, other;
    TRY(resolve(own->name, &place));
    for (const path_argument_t *each = files; each < files + count; each++) {
        if (each == own || !each->name || resolve(each->name, &other) != OK)
            continue;
        if (strcmp(other.text, place.text) == 0)
            return FAIL(BAD_INPUT, "%s also names %s; give each a file of its own", each->option,
                        own->name);
        if (each->use == BUNDLE_FOLDER && is_inside(place.text, other.text))
            return FAIL(BAD_INPUT, "%s may hold only the bundle; name a file outside it",
                        each->name);
    }
    if (own->use == FILE_REPLACED && may_be_of_a_model(own->name))
        return FAIL(BAD_INPUT,
                    "%s may be part of a model, so it was left untouched; name another file",
                    own->name);
    return try_writing(own->name);
}

status_t check_output_paths(const path_argument_t *files, size_t count) {
    for (const path_argument_t *each = files; each < files + count; each++)
        if (each->name && each->use != FILE_READ && each->use != BUNDLE_FOLDER)
            TRY(with_context(each->option, check_output(each, files, count)));
    return OK;
}
