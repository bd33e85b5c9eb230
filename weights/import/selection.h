/* Which layers of a model the user asked for, and why its other tensors were left out. */
#ifndef WEIGHTS_IMPORT_SELECTION_H
#define WEIGHTS_IMPORT_SELECTION_H

#include "weights/import/catalog.h"

typedef struct {
    const char *path;
    raw_layout_t raw;
    text_list_t names, excluded; /* globs; no names means every layer */
    bool transpose;
    import_options_t import_options;
} weights_request_t;

typedef struct {
    tensor_file_t file;
    catalog_t catalog;
    size_t count;
    const layer_t **layers; /* in the file's order */
    json_t *skipped;        /* objects with a "name" and a "reason" */
} selection_t;

/* Selecting nothing, or something that is no matrix or cannot be imported, is bad input. Only
 * tensors of a ggml type that we lack are skipped, unless a name matches nothing else. `out` must
 * not be moved. */
status_t selection_open(const weights_request_t *request, selection_t *out);
void selection_close(selection_t *selection);

/* A glob must find a layer, selected or not: a typing error should not pass for an empty wish. */
status_t selection_check_glob(const selection_t *selection, const char *glob);

/* A layer answers to its own name, and to that of the first tensor that it is stored in. */
bool layer_matches(const layer_t *layer, const char *glob);

#endif
