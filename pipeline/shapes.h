/* Stand-ins for the weights that --shape does not have. Kernels never depend on values, so a shape
 * goes through the stages as a quantized checkpoint's layer does, with made-up codes. */
#ifndef PIPELINE_SHAPES_H
#define PIPELINE_SHAPES_H

#include "weights/formats/names.h"
#include "weights/import/selection.h"

typedef struct {
    size_t count;
    raw_layout_t *items; /* each is N x K */
} shape_list_t;

/* Takes a format's name, a storage name, or a ggml type, which gives the storage that such a tensor
 * keeps. Details that a name leaves out are those that ordinary weights get. */
status_t shape_format_parse(const char *name, format_t *out);

typedef struct {
    layer_t layer;     /* stored in no tensor */
    short_name_t name; /* the layer's: "NxK" */
    format_t storage;
} stand_in_t;

/* Selects a layer for each shape. The caller frees `stand_ins`, once it has closed `out`. */
status_t stand_ins_select(const shape_list_t *shapes, const format_t *format,
                          stand_in_t **stand_ins, selection_t *out);

/* What layer_digest() is to a layer that has weights. */
digest_t stand_in_digest(const layer_t *layer);

#endif
