/* Finds, checks and reads the tensors of a quantized layer. */
#include "weights/import/module.h"

#include <string.h>

#include "weights/formats/half.h"
#include "weights/formats/minifloat.h"

const stored_tensor_t *module_find(const module_t *module, const char *ending) {
    SCOPED(buffer_free) buffer_t name = {0};
    buffer_printf(&name, "%.*s%s", (int)module->stem_length, module->anchor->name, ending);
    return tensor_file_find(module->file, buffer_text(&name));
}

const stored_tensor_t *module_take(const module_t *module, const char *ending) {
    const stored_tensor_t *tensor = module_find(module, ending);
    catalog_claim(module->catalog, tensor);
    return tensor;
}

status_t module_name(const module_t *module, char **name) {
    *name = strndup(module->anchor->name, max_size(module->stem_length, 1) - 1);
    return *name ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

bool module_shorten(const module_t *module, const char *ending, module_t *out) {
    const size_t length = strlen(ending);
    *out = *module;
    out->stem_length -= min_size(length, module->stem_length);
    return length <= module->stem_length &&
           strncmp(module->anchor->name + out->stem_length, ending, length) == 0;
}

bool module_method_is(const module_t *module, const char *method) {
    return strcmp(json_text_of(module->file->quantization, "quant_method"), method) == 0;
}

size_t size_from_json(const json_t *value) {
    const json_int_t number = json_integer_value(value);
    return number > 0 && number <= MAX_DIMENSION ? (size_t)number : 0;
}

type_flag_t type_flag_of(const stored_tensor_t *tensor) {
    const size_t size = tensor->type.size;
    switch (tensor->type.kind) {
    case DTYPE_FLOAT:
    case DTYPE_BFLOAT:
        return size <= sizeof(float) ? TYPE_FLOAT : TYPE_OTHER;
    case DTYPE_SIGNED:
        return size == 1 ? TYPE_I8 : size == 4 ? TYPE_I32 : size == 8 ? TYPE_I64 : TYPE_OTHER;
    case DTYPE_UNSIGNED:
        return size == 1 ? TYPE_U8 : size == 4 ? TYPE_U32 : TYPE_OTHER;
    default:
        return strcmp(tensor->type_name, "F8_E4M3") == 0   ? TYPE_E4M3
               : strcmp(tensor->type_name, "F8_E5M2") == 0 ? TYPE_E5M2
               : strcmp(tensor->type_name, "F8_E8M0") == 0 ? TYPE_E8M0
                                                           : TYPE_OTHER;
    }
}

static size_t element_size(const stored_tensor_t *tensor) {
    return tensor->type.kind == DTYPE_UNSUPPORTED ? 1 : tensor->type.size;
}

encoding_t tensor_encoding(const stored_tensor_t *tensor) {
    const unsigned bits = 8 * (unsigned)element_size(tensor);
    const bool is_wide = bits == 32 || tensor->type.kind == DTYPE_BFLOAT;
    const unsigned narrow = type_flag_of(tensor) == TYPE_E4M3 ? 4 : 5;
    return (encoding_t){.bits = bits, .map = MAP_FLOAT, .exponent_bits = is_wide ? 8 : narrow};
}

float tensor_float_at(const stored_tensor_t *tensor, size_t index) {
    const type_flag_t type = type_flag_of(tensor);
    if (type & TYPE_EXPONENT)
        return float_from_bits((uint32_t)tensor->bytes[index] << 23);
    if (type & TYPE_FP8) {
        const encoding_t encoding = tensor_encoding(tensor);
        const minifloat_t small = minifloat_of(&encoding);
        return minifloat_decode(&small, tensor->bytes[index]);
    }
    float value;
    elements_to_floats(tensor->type, tensor->bytes + index * tensor->type.size, 1, &value, 1);
    return value;
}

int64_t tensor_integer_at(const stored_tensor_t *tensor, size_t index) {
    union {
        int32_t narrow;
        int64_t wide;
    } number;
    memcpy(&number, tensor->bytes + index * tensor->type.size, tensor->type.size);
    return tensor->type.size == sizeof number.narrow ? number.narrow : number.wide;
}

status_t fail_shape_mismatch(const stored_tensor_t *tensor) {
    SCOPED(buffer_free) buffer_t shape = {0};
    tensor_describe_shape(tensor, &shape);
    return FAIL(BAD_INPUT,
                "the shape of %s, %s, does not fit its layer; export the checkpoint again",
                tensor->name, buffer_text(&shape));
}

status_t require_tensor(const stored_tensor_t *tensor, const char *role, unsigned types) {
    if (!tensor)
        return FAIL(BAD_INPUT,
                    "its %s is missing; if this is one shard of a model, give the model's folder",
                    role);
    if (!(type_flag_of(tensor) & types) || tensor->type.big_endian || tensor->column_major)
        return FAIL(BAD_INPUT,
                    "%s is stored as %s, which this layout does not take; save the model "
                    "dequantized",
                    tensor->name, tensor->type_name);
    const size_t size = saturating_product(tensor_element_count(tensor), element_size(tensor));
    return size && size == tensor->size ? OK : fail_shape_mismatch(tensor);
}

status_t require_shape(const stored_tensor_t *tensor, const char *role, unsigned types,
                       const size_t *shape, size_t rank) {
    TRY(require_tensor(tensor, role, types));
    bool fits = tensor->rank == rank;
    for (size_t i = 0; fits && i < rank; i++)
        fits = shape[i] == ANY_EXTENT || shape[i] == tensor->shape[i];
    return fits ? OK : fail_shape_mismatch(tensor);
}
