/* Quantizes to a cached choice, or takes over a checkpoint's codes. */
#include "pipeline/stages/quantize.h"

status_t stage_quantize(source_tensor_t *source, const format_choice_t *choice,
                        encoded_t *quantized, bool *is_as_chosen) {
    *is_as_chosen = true;
    if (choice->kept) {
        *is_as_chosen = source->quant_source.prequantized;
    } else if (!quantized->part_count) {
        TRY(source_tensor_measure(source));
        TRY(choice_replay(&source->quant_source, choice, quantized, is_as_chosen));
    }
    if (!*is_as_chosen)
        return OK;
    quant_source_free(&source->quant_source);
    source->quant_source = (quant_source_t){0};
    if (choice->kept) {
        encoded_move(&source->layer.imported, quantized);
        source->layer.rows = encoded_rows(quantized);
    }
    return OK;
}
