/* What the names of tensors and settings tell. */
#ifndef WEIGHTS_IMPORT_TENSOR_NAMES_H
#define WEIGHTS_IMPORT_TENSOR_NAMES_H

#include "weights/import/layer.h"

#define STRING_LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* An ending that starts with a letter must also start one of the name's dotted components. */
bool name_ends_with(const char *name, const char *ending);
bool name_ends_with_any(const char *name, const char *const *endings);

/* Whether any of these globs matches, in either case. They may use @(a|b) and ?(a). */
bool name_matches_any(const char *name, const char *const *globs);

/* A name as PyTorch would spell it: with '.' for '/', and without what TensorFlow and Flax add at
 * its end, such as ":0" or ".value". */
typedef struct {
    char text[MAX_TENSOR_NAME_LENGTH + 1];
} dotted_name_t;

dotted_name_t to_dotted_name(const char *name);

/* The tensor whose name has `replacement` where this one has `ending`, or NULL. */
const stored_tensor_t *find_sibling(const tensor_file_t *file, const char *name, const char *ending,
                                    const char *replacement);

/* How much of a layer's name is its module's, with the separator after it: "P." of P.weight, P.lora
 * and P.weight.3. A tensor with a name of its own, as experts.up_proj has, is its own module. */
size_t module_length(const layer_t *layer);

#endif
