/* The formats that a kernel library has plans for. With --kernels, weights must use one of them. */
#ifndef PIPELINE_AVAILABLE_FORMATS_H
#define PIPELINE_AVAILABLE_FORMATS_H

#include "probes/select/choice.h"
#include "tuner/search/tuner.h"
#include "weights/import/selection.h"

typedef struct {
    const char *folder; /* NULL if there is no library, and then any format may be chosen */
    const target_t *const *targets;
    json_t *signatures_by_shape; /* lists of signatures */
} available_formats_t;

/* Reads the library's manifest, and runs none of its code. `targets` is by opscope_target. */
status_t available_formats_read(const char *folder, const target_t *const *targets,
                                available_formats_t *out);
void available_formats_free(available_formats_t *library);

/* The layer's formats that every target has plans for, with the first target's activations. The
 * caller frees them. A library that has none is bad input. */
status_t available_formats_of_layer(const available_formats_t *library, const layer_t *layer,
                                    available_format_t **formats, size_t *count);

/* Adds to a key what the library has for a layer. */
digest_t digest_with_available_formats(const available_formats_t *library, const layer_t *layer,
                                       digest_t key);

/* Replaces `activations` if the library has this format only with others. False if it does not have
 * the format. */
bool available_activations(const available_formats_t *library, const layer_t *layer,
                           const format_t *format, const target_t *target,
                           activations_t *activations);

#endif
