/* Checks a run's output paths before any time is spent. */
#ifndef CLI_OUTPUT_PATHS_H
#define CLI_OUTPUT_PATHS_H

#include "base/files.h"

typedef enum {
    FILE_READ,
    FILE_UPDATED,  /* read first, and so known to be of the right kind */
    FILE_REPLACED, /* a report, which may not replace what could be part of a model */
    FILE_ARRAY,    /* a .npy, which may replace another */
    BUNDLE_FOLDER  /* a bundle or a kernel library, in which no other file may be written */
} file_use_t;

/* A path that an option gave, or NULL. */
typedef struct {
    const char *option, *name;
    file_use_t use;
} path_argument_t;

/* Each file that is written must be writable, be none of the others, and lie outside the bundles.
 */
status_t check_output_paths(const path_argument_t *files, size_t count);

#endif
