/* Settles each shape's storage, and makes up its codes. */
#include "pipeline/shapes.h"

#include <string.h>

#include "base/log.h"
#include "probes/select/choice.h"
#include "tuner/search/tuner.h"
#include "tuner/verify/synthetic.h"
#include "weights/formats/aliases.h"
#include "weights/formats/ggml_blocks.h"
#include "weights/quantize/outliers.h"

/* With weights, format_parse() would advise on quantizing them. */
static status_t refuse_alias(const char *name, const format_alias_t *alias) {
    if (alias->is_imported)
        return FAIL(BAD_INPUT,
                    "'%s' does not say how each tensor is stored; give one ggml type such as q4_k, "
                    "a format such as %s, or a tensor's \"storage\" from opscope-probe --json",
                    name, alias->format);
    return FAIL(BAD_INPUT, "there are no kernels for '%s'; the nearest format is %s, which %s",
                name, alias->format, alias->difference);
}

static status_t parse_storage(const char *name, format_t *out) {
    if (format_parse_storage(name, out) != OK ||
        (strstr(name, ",columns=") && out->structure != STRUCTURE_OUTLIERS) ||
        (out->structure == STRUCTURE_LOW_RANK && out->base.column_scaled))
        return FAIL(BAD_INPUT,
                    "unknown storage '%s'; write one as a report's \"storage\" does, such as "
                    "int4-g32z,scales=f32,offsets=float or int8+outliers,columns=8",
                    name);
    return OK;
}

status_t shape_format_parse(const char *name, format_t *out) {
    const ggml_type_t *type = ggml_find_type(name);
    if (type)
        return format_parse_storage(type->storage, out);
    const short_name_t lowered = lower_case(name);
    if (strchr(name, ','))
        return parse_storage(lowered.text, out);
    const format_alias_t *alias = format_alias_find(lowered.text);
    if (alias && alias->difference)
        return refuse_alias(name, alias);
    TRY(format_parse(name, out));
    if (out->structure == STRUCTURE_LOW_RANK && !out->inner_dim)
        return FAIL(BAD_INPUT, "only weights could settle the rank; give it, as in lowrank-64");
    return out->base.bits ? OK : format_parse(USUAL_SPARSE_FORMAT, out);
}

static status_t settle_storage(const format_t *format, size_t n, size_t k, format_t *out) {
    *out = *format;
    if (format->structure == STRUCTURE_OUTLIERS && !format->inner_dim)
        out->inner_dim = required_outlier_columns(&(outlier_summary_t){0}, k);
    if (format->structure == STRUCTURE_LOW_RANK) /* as for weights */
        out->inner_dim = min_size(format->inner_dim, min_size(n, k));
    if (out->inner_dim > k)
        return FAIL(BAD_INPUT, "it has too few columns for %zu of them to be outliers",
                    out->inner_dim);
    if (format->base.scale_type == SCALES_TWO_LEVEL && k % SUPER_BLOCK_K)
        log_warning("%zux%zu: no GGUF tensor of this type has that shape, since K, the second "
                    "number, is not a multiple of %d",
                    n, k, SUPER_BLOCK_K);
    return OK;
}

static const format_t *storage_of(const layer_t *layer) {
    return &((const stand_in_t *)layer)->storage;
}

static status_t make_up_codes(const layer_t *layer, encoded_t *out) {
    return synthetic_weights(storage_of(layer), layer->rows, layer->cols, out);
}

digest_t stand_in_digest(const layer_t *layer) {
    return digest_with_text(digest_with_text((digest_t){0}, layer->name),
                            format_storage_name(storage_of(layer)).text);
}

status_t stand_ins_select(const shape_list_t *shapes, const format_t *format,
                          stand_in_t **stand_ins, selection_t *out) {
    *out = (selection_t){.skipped = json_array()};
    TRY(ALLOCATE(*stand_ins, shapes->count));
    TRY(ALLOCATE(out->layers, shapes->count));
    for (size_t i = 0; i < shapes->count; i++) {
        const size_t n = shapes->items[i].rows, k = shapes->items[i].cols;
        stand_in_t *stand_in = &(*stand_ins)[i];
        stand_in->name = shape_name(n, k);
        stand_in->layer =
            (layer_t){stand_in->name.text, .rows = n, .cols = k, .import = make_up_codes};
        TRY(require_shape_within_limits(n, k));
        TRY(with_context(stand_in->name.text, settle_storage(format, n, k, &stand_in->storage)));
        out->layers[out->count++] = &stand_in->layer;
    }
    return OK;
}
