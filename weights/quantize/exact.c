/* Tries each storage of a format on a matrix that may already lie on its grid. */
#include "weights/quantize/exact.h"

#include "weights/quantize/palette.h"
#include "weights/quantize/pruning.h"
#include "weights/quantize/scale_recover.h"
#include "weights/quantize/weight_error.h"

static status_t recover_variant(quant_source_t *source, const format_t *variant, encoded_t *out,
                                bool *is_exact) {
    *is_exact = false;
    bool is_lossy = false;
    if (variant->base.sparse)
        TRY(check_pruning_is_lossy(source, &is_lossy));
    if (is_lossy)
        return OK;
    quant_source_t *stored;
    TRY(quant_source_stored_values(source, &variant->base, &stored));
    TRY(quant_source_create_output(source, variant, out));
    part_t *part = &out->parts[0];
    if (variant->base.map == MAP_TABLE)
        TRY(recover_palette(stored, part, is_exact));
    else
        TRY(quantize_scale_groups(stored, recover_scale, part, is_exact));
    if (!*is_exact)
        return OK;
    if (part->sparse_positions)
        TRY(pruned_positions(source, part->sparse_positions));
    out->format.base = part->shape.encoding;
    weight_error_t error; /* confirm by dequantizing */
    TRY(measure_weight_error(source, out, &error));
    *is_exact = error.exact;
    return OK;
}

/* A format that is exact for a matrix is exact for a sample of its rows, and a sample fails sooner.
 * Per-block scales are the exception: a sample's blocks are not the matrix's. */
static status_t recover_sample_first(quant_source_t *source, const format_t *variant,
                                     encoded_t *out, bool *is_exact) {
    quant_source_t *sample;
    /* A shared table is learned from the values, and a few rows may not show all its entries. */
    const bool learns_table = variant->base.map == MAP_TABLE && variant->base.group;
    TRY(learns_table ? quant_source_sample(source, &sample)
                     : quant_source_small_sample(source, &sample));
    if (sample != source && variant->base.scaling != SCALE_PER_BLOCK) {
        TRY(recover_variant(sample, variant, out, is_exact));
        if (!*is_exact)
            return OK;
    }
    return recover_variant(source, variant, out, is_exact);
}

static bool is_recoverable(const format_t *format) {
    return format->structure == STRUCTURE_SINGLE && !is_wide_float(&format->base) &&
           format->base.scale_type != SCALES_TWO_LEVEL;
}

status_t quantize_exactly(quant_source_t *source, const format_t *requested, encoded_t *out,
                          bool *is_exact) {
    *is_exact = false;
    if (!is_recoverable(requested))
        return OK;
    /* From the smallest way to store scales and offsets to the largest. */
    format_t variant = *requested;
    for (int float_offsets = 0; float_offsets <= (requested->base.offsets != 0); float_offsets++) {
        for (int f32_scales = 0;
             f32_scales <= (requested->base.scale_type == SCALES_F16) && !*is_exact; f32_scales++) {
            variant.base.offsets = float_offsets ? OFFSETS_FLOAT : requested->base.offsets;
            variant.base.scale_type = f32_scales ? SCALES_F32 : requested->base.scale_type;
            TRY(recover_sample_first(source, &variant, out, is_exact));
        }
    }
    return OK;
}

/* Recovery gives a table its narrowest entries, which any wider ones also hold. */
status_t quantize_exactly_as(quant_source_t *source, const format_t *storage, encoded_t *out,
                             bool *is_exact) {
    *is_exact = false;
    if (is_recoverable(storage))
        TRY(recover_sample_first(source, storage, out, is_exact));
    *is_exact = *is_exact && out->format.base.table_bytes <= storage->base.table_bytes;
    if (*is_exact)
        out->format.base = out->parts[0].shape.encoding = storage->base;
    return OK;
}
