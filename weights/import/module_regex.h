/* The Python regular expressions by which configs name modules. */
#ifndef WEIGHTS_IMPORT_MODULE_REGEX_H
#define WEIGHTS_IMPORT_MODULE_REGEX_H

#include "base/memory.h"

typedef enum {
    REGEX_AT_START,     /* re.match(pattern, name) */
    REGEX_AT_END,       /* any suffix of the name */
    REGEX_DOTTED_SUFFIX /* the whole name, or all that follows one of its dots, as in peft */
} regex_anchor_t;

/* A pattern that is malformed, or past the limits on length or backtracking, is BAD_INPUT. */
status_t module_regex_match(const char *pattern, regex_anchor_t anchor, const char *name,
                            bool *matches);

/* Bounds the work of going through a config's list, called `name`, for each tensor. */
status_t require_list_within_limit(size_t entries, const char *name, size_t tensors);

#endif
