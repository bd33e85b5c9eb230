/* Files that are built into the programs; scripts/embed.sh writes the lists. */
#ifndef BASE_EMBEDDED_H
#define BASE_EMBEDDED_H

#include <stddef.h>

/* A list ends with an entry that has no name. The content is followed by a NUL. */
typedef struct {
    const char *name;
    const char *content;
    size_t size;
} embedded_file_t;

#endif
