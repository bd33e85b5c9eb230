/* A layer is one weight matrix of a model: a tensor, a slice of a stack of experts, or the several
 * tensors in which a quantizer stored one. */
#ifndef WEIGHTS_IMPORT_LAYER_H
#define WEIGHTS_IMPORT_LAYER_H

#include "weights/files/tensor_file.h"
#include "weights/formats/encoded.h"
#include "weights/import/rescale.h"

enum { MAX_LAYER_TENSORS = 8 };

/* What an importer read from headers and configs; each importer defines `variant` and `factor`.
 * With the tensors, they determine the layer's values. */
typedef struct {
    size_t bits, group, variant;
    double factor;
} import_params_t;

/* Who defined the way that a layer is stored, and so which settings may apply to it. */
typedef enum {
    QUANT_METHOD_NONE,
    QUANT_METHOD_GGML,
    QUANT_METHOD_GPTQ, /* and AWQ */
    QUANT_METHOD_COMPRESSED_TENSORS,
    QUANT_METHOD_FP8_INT8,
    QUANT_METHOD_MXFP4,
    QUANT_METHOD_BITSANDBYTES,
    QUANT_METHOD_BITNET,
    QUANT_METHOD_LORA,
    QUANT_METHOD_MODELOPT_FP4,
    QUANT_METHOD_MLX,
    QUANT_METHOD_ONNX,
    QUANT_METHOD_COUNT
} quant_method_t;

/* A plain layer stores one number for each weight, with no codes. These are its tensors. Under
 * weight normalization, magnitudes replace the norms. */
enum { PLAIN_VALUES, PLAIN_MAGNITUDES };

typedef struct layer layer_t;

/* Gives the stored codes and scales, with no rounding, as a format that format_parse_storage()
 * accepts. Of a stack it gives the slice that `layer` is. */
typedef status_t layer_importer_t(const layer_t *layer, encoded_t *out);

struct layer {
    char *name;
    char origin[48]; /* how it is stored, as users know it: "BF16", "Q4_K", "GPTQ 4-bit" */
    size_t rows, cols;
    char *refusal; /* why it cannot be imported, or NULL; only selecting it is an error */

    layer_importer_t *import;                          /* NULL if tensors[0] holds plain numbers */
    const stored_tensor_t *tensors[MAX_LAYER_TENSORS]; /* any may be NULL but the first */
    quant_method_t quant_method;
    import_params_t params;
    bool has_multiplier;
    float multiplier; /* of every value, from a separate tensor */
    bool transposed;  /* plain numbers, stored K x N */
    /* Of a stack, which has `slices` above 0: each tensor's first dimension is that long. */
    size_t slice, slices;
};

/* Tensor number `index`; of a stack, the layer's own slice of it, with one dimension less. */
stored_tensor_t layer_tensor(const layer_t *layer, size_t index);

/* Its bytes in the file. */
size_t layer_size(const layer_t *layer);

/* Whether its values are stored as floats of 16 bits or more, and are no adapter's. */
static inline bool layer_is_float(const layer_t *layer) {
    return layer->quant_method == QUANT_METHOD_NONE && dtype_is_float(layer->tensors[0]->type);
}

/* For plain numbers. */
void layer_transpose(layer_t *layer);

/* Covers everything that the layer's values depend on. */
digest_t layer_digest(const layer_t *layer);

typedef struct {
    row_reader_t rows;
    encoded_t imported;    /* empty for plain numbers */
    stored_tensor_t plain; /* those, as a matrix */
    scaled_rows_t scaled;  /* and with their multiplier or magnitudes, if any */
} opened_layer_t;

/* `out` must not be moved. */
status_t layer_open(const layer_t *layer, opened_layer_t *out);
void opened_layer_free(opened_layer_t *opened);

/* Fails if the layer cannot be opened, or with the position of its first NaN or infinity. */
status_t layer_require_finite(const layer_t *layer);

static inline const encoded_t *opened_layer_encoded(const opened_layer_t *opened) {
    return opened->imported.part_count ? &opened->imported : NULL;
}

#endif
