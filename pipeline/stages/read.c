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

status_t model_of_shapes(const shape_list_t *shapes, const format_t *format, model_t *out) {
    /* As for a lone matrix. */
    const bool is_bf16 = format->base.bits == 16 && format->base.exponent_bits == 8;
    out->float_type = is_bf16 ? OPSCOPE_BF16 : OPSCOPE_F16;
    return stand_ins_select(shapes, format, &out->stand_ins, &out->tensors);
}

void model_close(model_t *model) {
    selection_close(&model->tensors);
    free(model->stand_ins);
    tensor_file_close(&model->calibration);
}

status_t stage_read(const model_t *model, const layer_t *layer, source_tensor_t *out) {
    TRY(layer_open(layer, &out->layer));
    out->is_stand_in = !model_has_weights(model);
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
