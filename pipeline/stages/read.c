/* Opens the weights and their calibration data. */
#include "pipeline/stages/read.h"

#include "pipeline/model_type.h"

status_t model_open(const weights_request_t *weights, const char *calibration_path, model_t *out) {
    TRY(selection_open(weights, &out->tensors));
    out->float_type = model_type_of(&out->tensors.catalog);
    out->calibration_path = calibration_path;
    if (!calibration_path)
        return OK;
    TRY(tensor_file_open(calibration_path, NULL, &out->calibration));
    out->calibration_digest = tensor_file_digest(&out->calibration);
    return OK;
}

void model_close(model_t *model) {
    selection_close(&model->tensors);
    tensor_file_close(&model->calibration);
}

status_t stage_read(const model_t *model, const layer_t *layer, source_tensor_t *out) {
    TRY(layer_open(layer, &out->layer));
    if (model->calibration_path)
        TRY(with_context(
            model->calibration_path,
            calibration_load(&model->calibration, layer->name, layer->cols, &out->calibration)));
    TRY(quant_source_open(&out->layer.rows, out->calibration.importance, &out->quant_source));
    out->quant_source.prequantized = opened_layer_encoded(&out->layer);
    return OK;
}

void source_tensor_free(source_tensor_t *source) {
    quant_source_free(&source->quant_source);
    calibration_free(&source->calibration);
    opened_layer_free(&source->layer);
    *source = (source_tensor_t){0};
}
