/* Which layers of a model the user asked for, and why its other tensors were left out. */
#ifndef WEIGHTS_IMPORT_SELECTION_H
#define WEIGHTS_IMPORT_SELECTION_H

#include "weights/import/catalog.h"

typedef struct {
    const char *path;
    raw_layout raw;
    text_list names, excluded; /* globs; no names means every layer */
    bool transpose;
    import_options importing;
} weights_request;

typedef struct {
    tensor_file file;
    catalog all;
    size_t count;
    const layer **layers; /* in the file's order */
    json_t *skipped;      /* objects with a "name" and a "reason" */
} selection;

/* Selecting nothing, or something that is no matrix or cannot be imported, is bad input. `out` must
 * not be moved. */
status selection_open(const weights_request *request, selection *out);
void selection_close(selection *subject);

/* A glob must find a layer, selected or not: a typing error should not pass for an empty wish. */
status selection_check_glob(const selection *subject, const char *glob);

/* A layer answers to its own name, and to that of the first tensor that it is stored in. */
bool layer_matches(const layer *subject, const char *glob);

#endif
