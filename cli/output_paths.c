/* Checks that output paths are writable and distinct, however they are spelled. */
#include "cli/output_paths.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static status_t try_writing(const char *name) {
    struct stat status;
    if (stat(name, &status) == 0 && S_ISDIR(status.st_mode))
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
    path_t parent, real_parent;
    path_folder(name, &parent);
    const char *slash = strrchr(name, '/');
    return realpath(parent.text, real_parent.text)
               ? path_printf(out, "%s/%s", real_parent.text, slash ? slash + 1 : name)
               : path_printf(out, "%s", name);
}

/* A model's folder or index leads to files that no option names. */
static bool may_belong_to_a_model(const char *name) {
    static const char *const extensions[] = {".safetensors", ".gguf", ".json",      ".bin",
                                             ".npy",         ".npz",  ".pt",        ".pth",
                                             ".ckpt",        ".onnx", ".onnx_data", ".data"};
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < COUNT_OF(extensions); i++)
        if (strcmp(dot, extensions[i]) == 0)
            return access(name, F_OK) == 0;
    return false;
}

static bool is_inside(const char *path, const char *folder) {
    return strncmp(path, folder, strlen(folder)) == 0 && path[strlen(folder)] == '/';
}

static status_t check_output(const path_argument_t *output, const path_argument_t *files,
                             size_t count) {
    path_t path, other_path;
    TRY(resolve(output->name, &path));
    for (const path_argument_t *other_argument = files; other_argument < files + count;
         other_argument++) {
        if (other_argument == output || !other_argument->name ||
            resolve(other_argument->name, &other_path) != OK)
            continue;
        if (strcmp(other_path.text, path.text) == 0)
            return FAIL(BAD_INPUT, "%s also names %s; give each a file of its own",
                        other_argument->option, output->name);
        if (other_argument->use == BUNDLE_FOLDER && is_inside(path.text, other_path.text))
            return FAIL(BAD_INPUT, "%s may hold only the bundle; name a file outside it",
                        other_argument->name);
    }
    if (output->use == FILE_REPLACED && may_belong_to_a_model(output->name))
        return FAIL(BAD_INPUT,
                    "%s may be part of a model, so it was left untouched; name another file",
                    output->name);
    return try_writing(output->name);
}

status_t check_output_paths(const path_argument_t *files, size_t count) {
    for (const path_argument_t *other_argument = files; other_argument < files + count;
         other_argument++)
        if (other_argument->name && other_argument->use != FILE_READ &&
            other_argument->use != BUNDLE_FOLDER)
            TRY(with_context(other_argument->option, check_output(other_argument, files, count)));
    return OK;
}
