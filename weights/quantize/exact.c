/* Tries the ways to store a format on a matrix that may already lie on its grid. */
#include "weights/quantize/exact.h"

#include "weights/quantize/palette.h"
#include "weights/quantize/pruning.h"
#include "weights/quantize/scale_recover.h"

static status_t recover_variant(quant_source_t *from, const format_t *variant, encoded_t *out,
                                bool *found) {
    *found = false;
    bool loses = false;
    if (variant->base.sparse)
        TRY(check_pruning_is_lossy(from, &loses));
    if (loses)
        return OK;
    quant_source_t *stored;
    TRY(quant_source_stored_values(from, &variant->base, &stored));
    TRY(quant_source_create_output(from, variant, out));
    part_t *only = &out->parts[0];
    if (variant->base.map == MAP_TABLE)
        TRY(recover_palette(stored, only, found));
    else
        TRY(quantize_scale_groups(stored, recover_scale, only, found));
    if (!*found)
        return OK;
    if (only->sparse_positions)
        TRY(pruned_positions(from, only->sparse_positions));
    out->format.base = only->shape.encoding;
    weight_error_t result; /* the decoder has the last word */
    TRY(measure_weight_error(from, out, &result));
    *found = result.exact;
    return OK;
}

/* What holds a matrix holds some of its rows, and a sample fails sooner. Blocks are the exception:
 * a sample's blocks are not the matrix's. */
static status_t recover_screened(quant_source_t *from, const format_t *variant, encoded_t *out,
                                 bool *found) {
    quant_source_t *sample;
    TRY(quant_source_sample(from, &sample));
    if (sample != from && variant->base.scaling != SCALE_PER_BLOCK) {
        TRY(recover_variant(sample, variant, out, found));
        if (!*found)
            return OK;
    }
    return recover_variant(from, variant, out, found);
}

static bool is_recoverable(const format_t *subject) {
    return subject->structure == STRUCTURE_SINGLE && !is_wide_float(&subject->base);
}

status_t quantize_exactly(quant_source_t *from, const format_t *wanted, encoded_t *out,
                          bool *found) {
    *found = false;
    if (!is_recoverable(wanted))
        return OK;
    /* From the smallest way to store scales and offsets to the largest. */
    format_t variant = *wanted;
    for (int float_offsets = 0; float_offsets <= (wanted->base.offsets != 0); float_offsets++) {
        for (int wide = 0; wide <= (wanted->base.scale_type == SCALES_F16) && !*found; wide++) {
            variant.base.offsets = float_offsets ? OFFSETS_FLOAT : wanted->base.offsets;
            variant.base.scale_type = wide ? SCALES_F32 : wanted->base.scale_type;
            TRY(recover_screened(from, &variant, out, found));
        }
    }
    return OK;
}

/* Recovery gives a table its narrowest entries, which any wider ones also hold. */
status_t quantize_exactly_as(quant_source_t *from, const format_t *storage, encoded_t *out,
                             bool *found) {
    *found = false;
    if (is_recoverable(storage))
        TRY(recover_screened(from, storage, out, found));
    *found = *found && out->format.base.table_bytes <= storage->base.table_bytes;
    if (*found)
        out->format.base = out->parts[0].shape.encoding = storage->base;
    return OK;
}
