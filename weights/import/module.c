/* Finds, checks and reads the pieces of a quantized layer. */
#include "weights/import/module.h"

#include <string.h>

#include "weights/formats/half.h"
#include "weights/formats/minifloat.h"

const stored_tensor_t *module_find(const module_t *at, const char *ending) {
    SCOPED(buffer_free) buffer_t name = {0};
    buffer_printf(&name, "%.*s%s", (int)at->stem_length, at->anchor->name, ending);
    return tensor_file_find(at->file, buffer_text(&name));
}

const stored_tensor_t *module_take(const module_t *at, const char *ending) {
    const stored_tensor_t *found = module_find(at, ending);
    catalog_claim(at->all, found);
    return found;
}

status_t module_name(const module_t *at, char **name) {
    *name = strndup(at->anchor->name, max_size(at->stem_length, 1) - 1);
    return *name ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

bool module_shorten(const module_t *at, const char *ending, module_t *out) {
    const size_t length = strlen(ending);
    *out = *at;
    out->stem_length -= min_size(length, at->stem_length);
    return length <= at->stem_length &&
           strncmp(at->anchor->name + out->stem_length, ending, length) == 0;
}

bool module_method_is(const module_t *at, const char *method) {
    return strcmp(json_text_of(at->file->quantization, "quant_method"), method) == 0;
}

size_t size_from_json(const json_t *value) {
    const json_int_t number = json_integer_value(value);
    return number > 0 && number <= MAX_DIMENSION ? (size_t)number : 0;
}

piece_type_t piece_type_of(const stored_tensor_t *piece) {
    const size_t size = piece->type.size;
    switch (piece->type.kind) {
    case DTYPE_FLOAT:
    case DTYPE_BFLOAT:
        return size <= sizeof(float) ? PIECE_FLOAT : PIECE_OTHER;
    case DTYPE_SIGNED:
        return size == 1 ? PIECE_I8 : size == 4 ? PIECE_I32 : size == 8 ? PIECE_I64 : PIECE_OTHER;
    case DTYPE_UNSIGNED:
        return size == 1 ? PIECE_U8 : PIECE_OTHER;
    default:
        return strcmp(piece->type_name, "F8_E4M3") == 0   ? PIECE_E4M3
               : strcmp(piece->type_name, "F8_E5M2") == 0 ? PIECE_E5M2
               : strcmp(piece->type_name, "F8_E8M0") == 0 ? PIECE_E8M0
                                                          : PIECE_OTHER;
    }
}

static size_t element_size(const stored_tensor_t *piece) {
    return piece->type.kind == DTYPE_UNSUPPORTED ? 1 : piece->type.size;
}

encoding_t piece_encoding(const stored_tensor_t *piece) {
    const unsigned bits = 8 * (unsigned)element_size(piece);
    const bool is_wide = bits == 32 || piece->type.kind == DTYPE_BFLOAT;
    const unsigned narrow = piece_type_of(piece) == PIECE_E4M3 ? 4 : 5;
    return (encoding_t){.bits = bits, .map = MAP_FLOAT, .exponent_bits = is_wide ? 8 : narrow};
}

float piece_number(const stored_tensor_t *piece, size_t index) {
    const piece_type_t type = piece_type_of(piece);
    if (type & PIECE_EXPONENT)
        return float_from_bits((uint32_t)piece->bytes[index] << 23);
    if (type & PIECE_FP8) {
        const encoding_t axes = piece_encoding(piece);
        const minifloat_t small = minifloat_of(&axes);
        return minifloat_decode(&small, piece->bytes[index]);
    }
    float value;
    elements_to_floats(piece->type, piece->bytes + index * piece->type.size, 1, &value, 1);
    return value;
}

int64_t piece_integer(const stored_tensor_t *piece, size_t index) {
    union {
        int32_t narrow;
        int64_t wide;
    } number;
    memcpy(&number, piece->bytes + index * piece->type.size, piece->type.size);
    return piece->type.size == sizeof number.narrow ? number.narrow : number.wide;
}

status_t misshapen(const stored_tensor_t *piece) {
    SCOPED(buffer_free) buffer_t shape = {0};
    tensor_describe_shape(piece, &shape);
    return FAIL(BAD_INPUT,
                "the shape of %s, %s, does not fit its layer; export the checkpoint again",
                piece->name, buffer_text(&shape));
}

status_t require_piece(const stored_tensor_t *piece, const char *role, unsigned types) {
    if (!piece)
        return FAIL(BAD_INPUT,
                    "its %s is missing; if this is one shard of a model, give the model's folder",
                    role);
    if (!(piece_type_of(piece) & types) || piece->type.big_endian || piece->column_major)
        return FAIL(BAD_INPUT,
                    "%s is stored as %s, which this layout does not take; save the model "
                    "dequantized",
                    piece->name, piece->type_name);
    const size_t size = saturating_product(tensor_element_count(piece), element_size(piece));
    return size && size == piece->size ? OK : misshapen(piece);
}

status_t require_shape(const stored_tensor_t *piece, const char *role, unsigned types,
                       const size_t *shape, size_t rank) {
    TRY(require_piece(piece, role, types));
    bool fits = piece->rank == rank;
    for (size_t i = 0; fits && i < rank; i++)
        fits = shape[i] == ANY_EXTENT || shape[i] == piece->shape[i];
    return fits ? OK : misshapen(piece);
}
