/* The Python regular expressions by which configs name modules. */
#ifndef WEIGHTS_IMPORT_MODULE_REGEX_H
#define WEIGHTS_IMPORT_MODULE_REGEX_H

#include "base/memory.h"

/* Whether `name` matches `pattern` set between two POSIX expressions. A pattern that POSIX would
 * read otherwise, or that could take long, is BAD_INPUT. */
status_t pattern_matches(const char *before, const char *pattern, const char *after,
                         const char *name, bool *matches);

/* Bounds the work of going through a config's list, called `name`, for each tensor. */
status_t require_list_within_limit(size_t entries, const char *name, size_t tensors);

#endif
