/* Checkpoints with a byte for each weight: fp8 or int8 with scales, and fp8 with none. */
#include <stdio.h>
#include <string.h>

#include "weights/import/families.h"
#include "weights/import/scaled.h"

/* The FNUZ types too, so that they are refused and not skipped. */
static bool is_any_fp8(const stored_tensor *tensor) {
    return strncmp(tensor->type_name, "F8_", strlen("F8_")) == 0 &&
           piece_type_of(tensor) != PIECE_E8M0;
}

static status import_bytes(const layer *self, encoded *out) {
    const stored_tensor piece = layer_piece(self, SCALED_CODES);
    bit_fields codes = fields_along_rows(&piece, 8);
    codes.is_turned = self->transposed;
    codes.is_signed = piece_type_of(&piece) == PIECE_I8;
    return import_scaled(self, &codes, false, out);
}

/* Stacks, convolutions and transposed layers follow the conventions of plain numbers. */
static status measure_as_plain(const module *at, layer *out) {
    stored_tensor as_bytes = *at->anchor;
    as_bytes.type = element_type_named("u8");
    layer plain;
    TRY(plain_layer(at->known, &as_bytes, true, &plain));
    memcpy((void *)plain.pieces, (const void *)out->pieces, sizeof plain.pieces);
    *out = plain;
    out->settings = (import_settings){.bits = 8, .group = out->cols, .variant = out->rows};
    return OK;
}

/* DeepSeek's own code calls it P.scale, and ComfyUI P.scale_weight. */
static const stored_tensor *take_renamed_scale(const module *at) {
    module parent;
    if (!module_shorten(at, ".weight", &parent) || !is_any_fp8(at->anchor))
        return NULL;
    const stored_tensor *scale = module_take(&parent, ".scale");
    return scale ? scale : module_take(&parent, ".scale_weight");
}

/* The same tensors, with other meanings. */
static status refuse_lookalikes(const module *at, const layer *out) {
    const piece_type codes = piece_type_of(at->anchor);
    const stored_tensor *scales = out->pieces[SCALED_SCALES];
    if (codes == PIECE_U8 && tensor_element_count(scales) == 1)
        return FAIL(BAD_INPUT, "it looks like BitNet, where only config.json tells whether the "
                               "scale divides or multiplies; give the model's folder");
    if (codes == PIECE_I8 &&
        (piece_type_of(scales) & PIECE_EXPONENT || module_find(at, "_scale_inv")))
        return FAIL(BAD_INPUT, "FP4 packed in the I8 of an FP8 checkpoint is not supported; save "
                               "the model dequantized");
    if (at->anchor->rank == 3 && module_method_is(at, "fbgemm_fp8"))
        return FAIL(BAD_INPUT,
                    "fbgemm_fp8's stacks of experts are not supported; save them dequantized");
    return OK;
}

status describe_scaled_bytes(const module *at, layer *out) {
    if (element_is_float(at->anchor->type) || at->anchor->rank < 2)
        return OK;
    const stored_tensor *renamed = NULL;
    if (!module_find(at, "_scale") && !module_find(at, "_scale_inv") &&
        !(renamed = take_renamed_scale(at)))
        return OK;
    take_scaling(at, "", out);
    if (renamed)
        out->pieces[SCALED_SCALES] = renamed;
    TRY(refuse_lookalikes(at, out));
    TRY(require_piece(at->anchor, "weight", PIECE_I8 | PIECE_FP8));
    TRY(measure_as_plain(at, out));
    TRY(describe_scaling(at, out));
    snprintf(out->origin, sizeof out->origin, "%s, scaled", at->anchor->type_name);
    out->import = import_bytes;
    return OK;
}

status describe_bare_fp8(const module *at, layer *out) {
    if (!is_any_fp8(at->anchor) || is_side_tensor(at->anchor) || measure_as_plain(at, out) != OK)
        return OK;
    TRY(require_piece(at->anchor, "weight", PIECE_FP8));
    if (at->file->quantization)
        TRY(require_piece(NULL, "scale", PIECE_FLOAT));
    out->import = import_bytes;
    return OK;
}
