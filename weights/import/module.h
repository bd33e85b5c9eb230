/* A module is the tensors whose names share a stem, as P.qweight, P.qzeros and P.scales do. Here is
 * what the importers of checkpoints need to find them and to check their types and shapes. */
#ifndef WEIGHTS_IMPORT_MODULE_H
#define WEIGHTS_IMPORT_MODULE_H

#include "weights/import/plain.h"
#include "weights/import/tensor_names.h"

typedef struct {
    catalog_t *catalog;
    const tensor_file_t *file;
    const layout_conventions_t *conventions;
    const stored_tensor_t *anchor; /* by whose name it was found */
    size_t stem_length;            /* of that name */
} module_t;

/* The tensor called the stem and `ending`, or NULL. Taking it claims it too. */
const stored_tensor_t *module_find(const module_t *module, const char *ending);
const stored_tensor_t *module_take(const module_t *module, const char *ending);

/* The stem without its closing dot, as configs name modules. The caller frees it. */
status_t module_name(const module_t *module, char **name);

/* Whether the stem has this ending; if so, gives the module whose stem is the rest. */
bool module_shorten(const module_t *module, const char *ending, module_t *out);

/* Whether the config's quant_method is this one. */
bool module_method_is(const module_t *module, const char *method);

/* 0 for anything but a whole number from 1 to MAX_DIMENSION. */
size_t size_from_json(const json_t *value);

/* As flags, so that a tensor can be allowed several. */
typedef enum {
    TYPE_OTHER = 1 << 0,
    TYPE_FLOAT = 1 << 1, /* f16, bf16 or f32 */
    TYPE_I8 = 1 << 2,
    TYPE_U8 = 1 << 3,
    TYPE_I32 = 1 << 4,
    TYPE_I64 = 1 << 5,
    TYPE_E4M3 = 1 << 6,
    TYPE_E5M2 = 1 << 7,
    TYPE_E8M0 = 1 << 8,
    TYPE_U32 = 1 << 9,
    TYPE_FP8 = TYPE_E4M3 | TYPE_E5M2,
    TYPE_INDEX = TYPE_I32 | TYPE_I64,
    TYPE_EXPONENT = TYPE_U8 | TYPE_E8M0
} type_flag_t;

type_flag_t type_flag_of(const stored_tensor_t *tensor);

/* Of a tensor of floats or fp8. */
encoding_t tensor_encoding(const stored_tensor_t *tensor);

/* Element number `index`, of numbers of any type and of TYPE_INDEX. An exponent gives its power of
 * two, except that 2^-127, which no scale type holds, gives 0. */
float tensor_float_at(const stored_tensor_t *tensor, size_t index);
int64_t tensor_integer_at(const stored_tensor_t *tensor, size_t index);

/* Requires a tensor that exists, is not empty, has one of these types, and is little-endian and in
 * C order. `role` is its name's ending. */
status_t require_tensor(const stored_tensor_t *tensor, const char *role, unsigned types);

/* That, and a shape, in which ANY_EXTENT is left open. */
#define REQUIRE_SHAPE(piece, role, types, ...)                       \
    require_shape(piece, role, types, (const size_t[]){__VA_ARGS__}, \
                  COUNT_OF(((const size_t[]){__VA_ARGS__})))
#define ANY_EXTENT SIZE_MAX
status_t require_shape(const stored_tensor_t *tensor, const char *role, unsigned types,
                       const size_t *shape, size_t rank);

/* Fails, saying that this tensor's shape does not fit the others'. */
status_t fail_shape_mismatch(const stored_tensor_t *tensor);

#endif
