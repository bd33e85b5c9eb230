/* MLX. P.weight has each row's codes in 32-bit words, low bits first and with no gaps, and P.scales
 * a scale for each group. In the affine mode a weight is scale x code + P.biases. The other modes
 * are MXFP4, MXFP8 and NVFP4, whose scales are bytes. Any of them may be a stack of experts. */
#include <stdio.h>
#include <string.h>

#include "weights/formats/names.h"
#include "weights/import/fp4.h"
#include "weights/import/groups.h"
#include "weights/import/module_regex.h"
#include "weights/import/quant_methods.h"

enum { CODES = FP4_CODES, SCALES = FP4_SCALES, BIASES = FP4_TENSOR_COUNT };

/* No format has integers of one bit, so those take two. */
static status_t import_affine(const layer_t *layer, encoded_t *out) {
    const size_t bits = layer->params.bits, group = layer->params.group;
    encoding_t encoding = grouped_integer_encoding(max_size(bits, 2), group, layer->cols);
    encoding.offsets = OFFSETS_FLOAT;
    TRY(import_packed_rows(layer, bits, encoding, out));
    part_t *part = &out->parts[0];
    const scale_grid_t biases = {layer_tensor(layer, BIASES), 1, group, layer->cols / group, 1};
    TRY(broadcast_scale_grid(&biases, &part->shape, part->offsets));
    simplify_storage(out);
    return OK;
}

static status_t import_mxfp8(const layer_t *layer, encoded_t *out) {
    format_t format;
    TRY(format_parse_storage("mx-e4m3", &format));
    return import_packed_rows(layer, 8, format.base, out);
}

/* Each mode's group takes its own number of bits, so the shapes tell them apart. */
static status_t describe_float_mode(size_t group_bits, layer_t *out) {
    static const struct {
        const char *name;
        size_t bits, group;
        layer_importer_t *import;
    } modes[] = {{"NVFP4", 4, 16, import_nvfp4},
                 {"MXFP4", 4, 32, import_mxfp4},
                 {"MXFP8", 8, 32, import_mxfp8}};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        if (modes[i].bits * modes[i].group != group_bits)
            continue;
        out->params = (import_params_t){.bits = modes[i].bits, .group = modes[i].group};
        out->import = modes[i].import;
        snprintf(out->origin, sizeof out->origin, "MLX %s", modes[i].name);
        return OK;
    }
    return fail_shape_mismatch(out->tensors[SCALES]);
}

static import_params_t params_of(const json_t *settings) {
    return (import_params_t){.bits = size_from_json(json_object_get(settings, "bits")),
                             .group = size_from_json(json_object_get(settings, "group_size"))};
}

/* Some loaders rename the modules before they look them up. Then an entry that seems to be for no
 * module may be for this one, and 8 bits by 32 have the same shapes as 4 bits by 64. */
static status_t require_no_stray_entry(const module_t *module, json_t *settings) {
    const import_params_t usual = params_of(settings);
    const char *name;
    const json_t *entry;
    TRY(require_list_within_limit(json_object_size(settings), "quantization", module->file->count));
    json_object_foreach(settings, name, entry) {
        const import_params_t own = json_is_object(entry) ? params_of(entry) : usual;
        if (own.bits == usual.bits || own.bits * own.group != usual.bits * usual.group)
            continue;
        char scales[MAX_TENSOR_NAME_LENGTH + 1];
        snprintf(scales, sizeof scales, "%s.scales", name);
        if (!tensor_file_find(module->file, scales))
            return FAIL(BAD_INPUT,
                        "config.json gives %zu bits to '%.200s', which is no layer's name and may "
                        "mean this one; rename that entry as the tensors are named",
                        own.bits, name);
    }
    return OK;
}

/* The shapes give only the product of the bits and the group size. */
static status_t describe_affine(const module_t *module, size_t group_bits, layer_t *out) {
    json_t *settings = json_object_get(module->file->config, "quantization");
    if (!json_is_object(settings))
        return FAIL(BAD_INPUT, "it looks like MLX, where only config.json's \"quantization\" tells "
                               "how wide the codes are; give the model's folder");
    AUTO_FREE char *name = NULL;
    TRY(module_name(module, &name));
    const json_t *own = json_object_get(settings, name);
    if (!json_is_object(own))
        TRY(require_no_stray_entry(module, settings));
    out->params = params_of(json_is_object(own) ? own : settings);
    if (out->params.bits > 8 || out->params.bits * out->params.group != group_bits)
        return FAIL(BAD_INPUT,
                    "its shapes do not fit MLX's %zu bits in groups of %zu, which config.json "
                    "gives it; add its own bits and group_size to \"quantization\"",
                    out->params.bits, out->params.group);
    const stored_tensor_t *scales = out->tensors[SCALES];
    TRY(require_shape(out->tensors[BIASES], "biases", TYPE_FLOAT, scales->shape, scales->rank));
    snprintf(out->origin, sizeof out->origin, "MLX %zu-bit", out->params.bits);
    out->import = import_affine;
    return OK;
}

status_t describe_mlx(const module_t *module, layer_t *out) {
    const stored_tensor_t *codes = module->anchor;
    if (type_flag_of(codes) != TYPE_U32 || !module_find(module, "scales"))
        return OK;
    const stored_tensor_t *scales = out->tensors[SCALES] = module_take(module, "scales");
    const bool is_affine = type_flag_of(scales) != TYPE_U8, is_stacked = codes->rank == 3;
    if (is_affine)
        out->tensors[BIASES] = module_take(module, "biases");
    size_t shape[] = {ANY_EXTENT, ANY_EXTENT, ANY_EXTENT};
    const size_t last = 1u + is_stacked;
    TRY(require_shape(codes, "weight", TYPE_U32, shape, last + 1));
    memcpy(shape, codes->shape, last * sizeof *shape);
    TRY(require_shape(scales, "scales", TYPE_FLOAT | TYPE_U8, shape, last + 1));
    const size_t row_bits = 32 * codes->shape[last], groups = scales->shape[last];
    if (row_bits % groups)
        return fail_shape_mismatch(scales);
    TRY(is_affine ? describe_affine(module, row_bits / groups, out)
                  : describe_float_mode(row_bits / groups, out));
    out->slices = is_stacked ? codes->shape[0] : 0;
    out->rows = codes->shape[is_stacked];
    out->cols = groups * out->params.group;
    return require_group(out->params.group, out->cols);
}
