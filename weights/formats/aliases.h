/* The names that other tools give to formats: llama.cpp's, bitsandbytes', OCP's and so on. */
#ifndef WEIGHTS_FORMATS_ALIASES_H
#define WEIGHTS_FORMATS_ALIASES_H

#include <stdbool.h>

typedef struct {
    const char *names;  /* globs in lower case, with '_' for '-', and '|' between them */
    const char *format; /* ours: the equivalent, or else the nearest */
    /* How ours differs, as a clause after "which". NULL if grid, group and bits are the same. */
    const char *difference;
    bool is_imported; /* of a format that differs: whether a file in it is kept exactly */
} format_alias_t;

/* `name` is in lower case, and may have '-' for '_'. NULL if it is no alias. */
const format_alias_t *format_alias_find(const char *name);

#endif
