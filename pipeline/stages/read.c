/* Opens the weights and their calibration data. */
#include "pipeline/stages/read.h"

#include "pipeline/model_type.h"
#include "weights/files/tensor_rows.h"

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

/* Takes the file's tensor of the layer's name, or its only one. */
static status_t read_calibration(const tensor_file_t *file, const layer_t *layer, fitting_t fitting,
                                 calibration_t *out) {
    const stored_tensor_t *stored =
        file->count == 1 ? file->tensors : tensor_file_find(file, layer->name);
    if (!stored)
        return FAIL(BAD_INPUT,
                    "it has no tensor called '%s'; store each layer's inputs under the name "
                    "of its weights",
                    layer->name);
    row_reader_t tokens;
    TRY(tensor_rows(stored, &tokens));
    if (tokens.cols != layer->cols || tokens.rows == 0)
        return FAIL(BAD_INPUT,
                    "it is %zu x %zu, but the weights need one or more rows of %zu inputs",
                    tokens.rows, tokens.cols, layer->cols);
    TRY(calibration_create(tokens.cols, fitting == FIT_WITHOUT_FEEDBACK, out));
    TRY(calibration_add(out, &tokens));
    return calibration_finish(out);
}

status_t stage_read(const model_t *model, const layer_t *layer, fitting_t fitting,
                    source_tensor_t *out) {
    TRY(layer_open(layer, &out->layer));
    out->is_stand_in = !model_has_weights(model);
    out->fitting = fitting;
    if (model->calibration_path && fitting != FIT_UNCALIBRATED)
        TRY(with_context(model->calibration_path,
                         read_calibration(&model->calibration, layer, fitting, &out->calibration)));
    out->quant_source = (quant_source_t){.weights = out->layer.rows,
                                         .prequantized = opened_layer_encoded(&out->layer)};
    return OK;
}

status_t source_tensor_measure(source_tensor_t *source) {
    if (source->is_measured)
        return OK;
    TRY(calibrated_source_open(&source->layer.rows, source_calibration(source),
                               &source->quant_source));
    source->quant_source.prequantized = opened_layer_encoded(&source->layer);
    source->is_measured = true;
    return OK;
}

void source_tensor_free(source_tensor_t *source) {
    quant_source_free(&source->quant_source);
    calibration_free(&source->calibration);
    opened_layer_free(&source->layer);
    *source = (source_tensor_t){0};
}
