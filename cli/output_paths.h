/* Checks where a run is to write, before it has cost any time. */
#ifndef CLI_OUTPUT_PATHS_H
#define CLI_OUTPUT_PATHS_H

#include "base/files.h"

/* One that is updated is read first, and so known to be of its kind. An array may replace another,
 * which a report may not. */
typedef enum { FILE_READ, FILE_UPDATED, FILE_REPLACED, FILE_ARRAY } file_use_t;

/* A path that an option gave, or NULL. */
typedef struct {
    const char *option, *name;
    file_use_t use;
} path_argument_t;

/* Each file that is written must be writable, be none of the others, and lie outside the bundle. */
status_t check_output_paths(const path_argument_t *files, size_t count, const char *bundle);

#endif
