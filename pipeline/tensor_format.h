/* A tensor's chosen format, and the JSON in which the cache, the manifest and the report keep it.
 */
#ifndef PIPELINE_TENSOR_FORMAT_H
#define PIPELINE_TENSOR_FORMAT_H

#include "pipeline/sketch.h"
#include "probes/select/choice.h"

typedef struct {
    bool is_known, was_looked_up;
    bool was_hurried;      /* it had no error feedback, for lack of time, and so is not cached */
    bool keeps_candidates; /* the choice's `results`, which would be most of a large report */
    format_choice_t choice;
    double budgeted_error;
    sketch_t
        sketch; /* of the source; cached too, so that a report needs no pass over the weights */
} tensor_format_t;

/* `io_type` may be NULL. Gives NULL if memory ran out. */
json_t *tensor_format_to_json(const tensor_format_t *format, size_t n, size_t k,
                              const char *io_type);

/* Leaves the format unknown if `entry` is NULL or malformed. */
status_t tensor_format_from_json(const json_t *entry, tensor_format_t *format);

#endif
