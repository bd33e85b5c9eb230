/* Where a bundle or a library goes, and what it is called. */
#ifndef BUNDLE_DESTINATION_H
#define BUNDLE_DESTINATION_H

#include "base/files.h"
#include "base/json.h"
#include "gen/generator.h"

typedef struct {
    path_t folder;
    short_name_t name;
} destination_t;

/* The folder is STEM.opscope unless it is given, and the name the folder's stem. */
status_t destination_find(const char *stem, const char *folder, const char *name,
                          destination_t *out);

/* The report's "bundle". `first_arch` is its kernels' first architecture, or NULL if it has none.
 */
json_t *destination_to_json(const destination_t *destination, const architecture_t *first_arch);

#endif
