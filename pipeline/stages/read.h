/* Stage 1: opens a model, and reads its tensors one at a time. */
#ifndef PIPELINE_STAGES_READ_H
#define PIPELINE_STAGES_READ_H

#include "pipeline/shapes.h"
#include "probes/select/choice.h"

/* It starts as zeros, and must not be moved. */
typedef struct {
    selection_t tensors;
    stand_in_t *stand_ins;        /* those tensors, if there are only shapes; else NULL */
    opscope_type float_type;      /* that the model computes in */
    const char *calibration_path; /* NULL if there is no calibration data */
    tensor_file_t calibration;
    digest_t calibration_digest;
} model_t;

status_t model_open(const weights_request_t *weights, const char *calibration_path, model_t *out);
status_t model_of_shapes(const shape_list_t *shapes, const format_t *format, model_t *out);
void model_close(model_t *model);

static inline bool model_has_weights(const model_t *model) {
    return !model->stand_ins;
}

/* Error feedback takes most of a calibrated run's time. */
typedef enum { FIT_IN_FULL, FIT_WITHOUT_FEEDBACK, FIT_UNCALIBRATED } fitting_t;

/* It points into itself, so it must not be moved. */
typedef struct {
    opened_layer_t layer; /* its rows are the original weights */
    bool is_stand_in;     /* if so, they are made up, and no error means anything */
    fitting_t fitting;
    calibration_t calibration;
    quant_source_t quant_source; /* both, as a quantizer takes them */
    bool is_measured;            /* until then, that has only its weights and any codes */
} source_tensor_t;

status_t stage_read(const model_t *model, const layer_t *layer, fitting_t fitting,
                    source_tensor_t *out);
/* Gathers the statistics that quantizing needs, and that keeping a checkpoint's codes does not. */
status_t source_tensor_measure(source_tensor_t *source);
void source_tensor_free(source_tensor_t *source);

/* NULL if the tensor has no calibration data. */
static inline const calibration_t *source_calibration(const source_tensor_t *source) {
    return source->calibration.x.rows ? &source->calibration : NULL;
}

#endif
