/* GPTQ, and AutoRound, which packs as it does. Codes are packed along K in a K x N matrix, and zero
 * points along N. */
#include <stdio.h>
#include <string.h>

#include "weights/import/bit_fields.h"
#include "weights/import/groups.h"
#include "weights/import/quant_methods.h"

enum { CODES, ZEROS, SCALES, G_IDX };
enum { VERSION_1, VERSION_1_ASYMMETRIC, VERSION_2, AUTO_ROUND_VERSION_1 };

static bool all_are(const float *values, size_t count, float value) {
    while (count && values[count - 1] == value)
        count--;
    return count == 0;
}

/* Version 1 stores each zero point less one. GPTQModel subtracts from whole words, so that a zero
 * point of 0 wraps and borrows from the next row's; at 3 bits it only wraps. */
static void restore_zero_points(part_t *part) {
    const unsigned bits = part->shape.encoding.bits;
    const size_t groups = groups_per_row(&part->shape);
    for (size_t group = 0; group < groups; group++) {
        unsigned carry = 0;
        for (size_t row = 0; row < part->shape.n; row++) {
            float *zero = &part->offsets[row * groups + group];
            const unsigned sum = (unsigned)*zero + 1 + carry;
            *zero = (float)(sum & ((1u << bits) - 1));
            carry = bits != 3 && (row + 1) * bits % 32 ? sum >> bits : 0;
        }
    }
}

/* AutoRound adds the one back with no wrapping, so a zero point may be past the last code. */
static status_t raise_zero_points(part_t *part) {
    for (size_t i = 0, count = scale_count(part); i < count; i++)
        if (++part->offsets[i] > UINT8_MAX)
            return FAIL(BAD_INPUT, "it has a zero point of 256, which no format holds; export it "
                                   "in the format auto_round");
    return OK;
}

static status_t import_gptq(const layer_t *layer, encoded_t *out) {
    const import_params_t *params = &layer->params;
    encoding_t encoding = grouped_integer_encoding(params->bits, params->group, layer->cols);
    encoding.offsets = OFFSETS_ZERO_POINT;
    TRY(create_grouped(layer, encoding, layer->tensors[G_IDX], out));
    part_t *part = &out->parts[0];
    const bit_fields_t codes = fields_along_columns(layer->tensors[CODES], params->bits);
    TRY(copy_codes(&codes, part));
    TRY(broadcast_scale_grid(
        &(scale_grid_t){*layer->tensors[SCALES], 1, params->group, 1, layer->rows}, &part->shape,
        part->scales));
    bit_fields_t zeros = fields_along_rows(layer->tensors[ZEROS], params->bits);
    zeros.is_transposed = true;
    copy_zero_points(&zeros, part);
    /* Nothing but the middle code is a symmetric layer of version 2, whatever its label. */
    if (params->variant == VERSION_1_ASYMMETRIC ||
        (params->variant == VERSION_1 &&
         !all_are(part->offsets, scale_count(part), (float)(1u << (params->bits - 1)))))
        restore_zero_points(part);
    if (params->variant == AUTO_ROUND_VERSION_1)
        TRY(raise_zero_points(part));
    simplify_storage(out);
    return OK;
}

/* AutoRound's own format names the kernels that it is packed for. Its labels can be trusted. */
static status_t find_auto_round_version(const json_t *config, size_t *version) {
    const char *packing = json_text_of(config, "packing_format");
    if (name_matches_any(packing, STRING_LIST("auto_round:?(auto_)gptq")))
        *version = AUTO_ROUND_VERSION_1;
    else if (name_matches_any(packing, STRING_LIST("auto_round?(:gptqmodel)")))
        *version = VERSION_2;
    else
        return FAIL(
            BAD_INPUT,
            "AutoRound's packing_format '%.60s' does not say how its zero points are stored; "
            "export it again as auto_round, auto_gptq or auto_awq",
            packing);
    return OK;
}

/* NULL if nothing describes the checkpoint. What names no format is older than version 2. */
static const char *stated_format(const module_t *module) {
    const json_t *config = module->file->quantization, *header = module->file->metadata;
    if (json_is_true(json_object_get(config, "is_marlin_format")))
        return "marlin";
    const char *const names[] = {
        module->catalog->options->gptq_format, json_text_of(config, "checkpoint_format"),
        json_text_of(config, "format"), json_text_of(header, "gptq_checkpoint_format")};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i] && *names[i])
            return names[i];
    return json_object_size(config) || json_object_get(header, "auto_gptq_version") ? "gptq" : NULL;
}

static status_t find_version(const json_t *config, const char *name, size_t *version) {
    if (strcmp(name, "gptq_v2") == 0)
        *version = VERSION_2;
    else if (strcmp(name, "gptq") == 0)
        *version = json_is_false(json_object_get(config, "sym")) ? VERSION_1_ASYMMETRIC : VERSION_1;
    else
        return FAIL(BAD_INPUT,
                    "it is repacked as '%s', which is not supported; save it in the format gptq or "
                    "gptq_v2",
                    name);
    return OK;
}

/* Layers of one model may differ in width, so the shapes decide, and the config only between
 * widths that fill as many words. Only AutoRound is known to pack 5 to 7 bits as the others. */
static status_t find_bit_width(const json_t *config, bool is_auto_round, layer_t *out) {
    const size_t widths[] = {size_from_json(json_object_get(config, "bits")), 4, 8, 3, 2, 5, 6, 7};
    const stored_tensor_t *g_idx = out->tensors[G_IDX];
    const size_t words = out->tensors[CODES]->shape[0];
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        const size_t bits = widths[i];
        if (bits < 2 || bits > 8 || (bits > 4 && bits < 8 && !is_auto_round))
            continue;
        out->params.bits = bits;
        out->cols = g_idx ? g_idx->shape[0] : words * 32 / bits;
        if (words_for(out->rows, bits, LOW_FIRST) == out->tensors[ZEROS]->shape[1] &&
            words_for(out->cols, bits, LOW_FIRST) == words)
            return OK;
    }
    return FAIL(BAD_INPUT, "the shapes of its qweight, qzeros and g_idx fit none of GPTQ's 2, 3, 4 "
                           "and 8 bits; export the checkpoint again at one of those");
}

static size_t stated_group(const json_t *config, const stored_tensor_t *g_idx) {
    if (!g_idx)
        return size_from_json(json_object_get(config, "group_size"));
    size_t members = 0;
    for (size_t col = 0; col < g_idx->shape[0]; col++)
        members += tensor_integer_at(g_idx, col) == 0;
    return members;
}

/* The versions differ by one in every zero point, so only a symmetric layer shows which it is. */
static status_t require_symmetric(const layer_t *layer) {
    const bit_fields_t zeros = fields_along_rows(layer->tensors[ZEROS], layer->params.bits);
    const int middle = 1 << (zeros.bits - 1);
    const int zero = uniform_field(&zeros, layer->tensors[ZEROS]->shape[0], layer->rows);
    if (zero == middle || zero == middle - 1)
        return OK;
    return FAIL(BAD_INPUT, "it is asymmetric GPTQ, and no config says whether its zero points are "
                           "stored less one; give the model's folder, or --gptq-format gptq (they "
                           "are, as is usual) or gptq_v2");
}

static bool is_reordered(const json_t *config) {
    return json_is_true(json_object_get(config, "desc_act")) &&
           !json_is_true(json_object_get(config, "static_groups")) &&
           !json_is_true(json_object_get(json_object_get(config, "meta"), "static_groups"));
}

status_t describe_gptq(const module_t *module, layer_t *out) {
    const json_t *config = module->file->quantization;
    const stored_tensor_t *zeros = out->tensors[ZEROS] = module_take(module, "qzeros");
    const stored_tensor_t *scales = out->tensors[SCALES] = module_take(module, "scales");
    const stored_tensor_t *g_idx = out->tensors[G_IDX] = module_take(module, "g_idx");
    const char *stated = stated_format(module);
    const bool is_auto_round = module_method_is(module, "auto-round");
    TRY(is_auto_round && !module->catalog->options->gptq_format
            ? find_auto_round_version(config, &out->params.variant)
            : find_version(config, stated ? stated : "gptq", &out->params.variant));
    TRY(REQUIRE_SHAPE(scales, "scales", TYPE_FLOAT, ANY_EXTENT, ANY_EXTENT));
    out->rows = scales->shape[1];
    TRY(REQUIRE_SHAPE(module->anchor, "qweight", TYPE_I32, ANY_EXTENT, out->rows));
    TRY(REQUIRE_SHAPE(zeros, "qzeros", TYPE_I32, scales->shape[0], ANY_EXTENT));
    if (g_idx)
        TRY(REQUIRE_SHAPE(g_idx, "g_idx", TYPE_INDEX, ANY_EXTENT));
    TRY(find_bit_width(config, is_auto_round, out));
    out->params.group = infer_group_size(out->cols, scales->shape[0], stated_group(config, g_idx));
    TRY(out->params.group ? require_group(out->params.group, out->cols)
                          : fail_shape_mismatch(scales));
    if (!stated)
        TRY(require_symmetric(out));
    if (!g_idx && out->params.group < out->cols && is_reordered(config))
        TRY(require_tensor(NULL, "g_idx", TYPE_INDEX));
    snprintf(out->origin, sizeof out->origin, "%s %zu-bit", is_auto_round ? "AutoRound" : "GPTQ",
             out->params.bits);
    out->import = import_gptq;
    return OK;
}
