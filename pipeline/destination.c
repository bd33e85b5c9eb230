/* Names the bundle after the model, unless the options name it. */
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "pipeline/pipeline.h"

/* A folder's name is taken whole, since one such as "Qwen2.5-0.5B" has no extension. A symbolic
 * link gives its own name; only "." and ".." are resolved. */
static void model_stem(const char *path, path_t *stem) {
    struct stat info;
    path_t copy, resolved;
    if (stat(path, &info) != 0 || !S_ISDIR(info.st_mode) || path_printf(&copy, "%s", path) != OK) {
        path_stem(path, stem);
        return;
    }
    const char *last = basename(copy.text);
    if (!last[strspn(last, "./")] && realpath(path, resolved.text))
        last = strrchr(resolved.text, '/') + 1;
    path_printf(stem, "%s", last);
}

status_t pipeline_destination(const pipeline_options_t *options, destination_t *out) {
    path_t stem = {"shapes"};
    if (options->weights.path)
        model_stem(options->weights.path, &stem);
    return destination_find(stem.text, options->output, options->bundle_name, out);
}
